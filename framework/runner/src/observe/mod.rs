//! Everything that writes to a history without being told to by a step.

mod api;
mod convert;
mod machines;

pub(crate) use api::{Tracker, watch_cluster, watch_namespace, watch_static_pvs};
pub(crate) use convert::driver_pod;
pub(crate) use machines::{watch_crashes, watch_mounts};
use tokio_util::sync::CancellationToken;

/// The background tasks of one scenario.
#[derive(Clone, Default)]
pub(crate) struct Tasks(CancellationToken);

impl Tasks {
    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        let stopped = self.0.clone();
        tokio::spawn(async move { drop(stopped.run_until_cancelled(task).await) });
    }

    pub(crate) fn stop(&self) {
        self.0.cancel();
    }
}
