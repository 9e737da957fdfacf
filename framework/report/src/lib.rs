//! Progress, JUnit and JSON reports.

mod folder;
mod gate;
mod junit;
mod model;
mod terminal;
mod text;

pub use folder::{HISTORY_FILE, ReportFolder, remove_case};
pub use gate::Gate;
pub use model::*;
pub use terminal::{Progress, Terminal};
pub use text::printable;
