//! What a scenario observed, and the rules that judge it. Nothing here touches a cluster or opens a file.
//!
//! [`Entry`] values are folded into [`Facts`]. The runner waits on those facts through a [`Goal`], and
//! [`judge`] turns them into a verdict, during the run or later from the saved history.

mod api;
mod csi;
mod event;
mod facts;
mod finding;
mod goal;
mod hazard;
mod log;
mod measure;
mod residue;
mod rules;
mod time;
mod verdict;
mod workload;

pub use api::*;
pub use csi::*;
pub use event::*;
pub use facts::*;
pub use finding::*;
pub use goal::*;
pub use hazard::*;
pub use log::*;
pub use measure::*;
pub use rules::lost_records;
pub use time::*;
pub use verdict::*;
pub use workload::*;
