//! Runs scenarios on clusters and records their histories.
//!
//! A [`Rig`] is a lab with the driver installed. A scene is one scenario on a rig: it performs the steps while
//! observers write what they see to the history. [`run`] hands scenarios to as many rigs as it may use.

mod boots;
mod calls;
mod nudge;
mod observe;
mod recorder;
mod redact;
mod rig;
mod scene;
mod schedule;
mod subject;
mod workload;

pub use rig::Rig;
pub use schedule::{Booted, Job, Next, Outcome, Settings, follow, lacks, run};
pub use subject::Subject;

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// On a test pod, with the scenario's name for it.
const POD_LABEL: &str = "volquake.io/pod";
/// A field selector for pods.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
