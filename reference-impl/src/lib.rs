//! A correct storage stack, small enough to read, with real bugs that can be switched on.
//!
//! It is the suite's subject and its proof, not a place for real data. Each bug is a [`Defect`], read at the places
//! that a search for `is_on()` finds.

mod command;
mod controller;
mod defect;
pub mod deploy;
mod device;
mod plugin;
mod sidecar;
mod store;
mod tree;

pub use command::Command;
pub use defect::{Catch, Defect};

pub const DRIVER_NAME: &str = "reference.csi.volquake.io";
