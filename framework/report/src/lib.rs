//! Reports, and the gate that turns them into an exit code.

mod compare;
mod folder;
mod gate;
mod html;
mod junit;
mod markdown;
mod merge;
mod model;
mod rounds;
mod summary;
mod terminal;
mod text;
mod waiver;

pub use compare::{Change, Comparison, Tolerance, Weight};
pub use folder::{HISTORY_FILE, HTML_FILE, LOG_FOLDER, REPORT_FILE, REPORT_FILES, ReportFolder, remove_case};
pub use gate::Gate;
pub use markdown::scenario_list;
pub use merge::{Share, merge};
pub use model::*;
pub use rounds::{Rounds, Standing, round_name};
pub use summary::{Summary, WaiverStatus};
pub use terminal::{Progress, Terminal};
pub use text::{counted, printable};
pub use waiver::{Waiver, WaiverFile, WaiverUse};
