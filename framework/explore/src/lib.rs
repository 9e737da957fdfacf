//! Generates scenarios from a seed, and shrinks those that fail. Nothing here touches a cluster or opens a file.
//!
//! A plan is a list of [`Move`]s: an operation on a volume, and a fault at some point of it. Any list of moves makes a
//! valid scenario that honest storage survives, so a plan can be shrunk by leaving moves out.

mod faults;
mod generate;
mod moves;
mod operations;
mod script;
mod search;
mod shrink;

pub use generate::{Coverage, Generator};
pub use moves::*;
pub use script::Plan;
pub use search::{Discovery, Search, Tally, Trial};
