//! The traps that a scenario has set.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use volquake_agent::proxy::Summary;
use volquake_history::{Facts, Method};
use volquake_scenario::{Action, BYSTANDER, Trap};

use crate::recorder::Recorder;

/// How long a call may wait for the watches to show whose it is.
const IDENTIFY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Traps(Mutex<BTreeMap<Method, (Trap, CancellationToken)>>);

/// The scenario's volume that a call is about.
fn volume_of(facts: &Facts, call: &Summary) -> Option<String> {
    let by_handle = facts.volumes.values().find(|volume| volume.has_handle(&call.subject)).map(|volume| volume.name());
    let by_name = || {
        facts.claims.iter().find(|(uid, _)| call.subject.contains(*uid)).map(|(_, claim)| claim.latest().name.as_str())
    };
    let by_snapshot = || facts.snapshots.iter().find(|(uid, _)| call.subject.contains(*uid)).map(|_| "");
    let made_here = || facts.calls.iter().any(|made| made.created() == Some(&call.subject)).then_some("");
    by_handle.or_else(by_name).or_else(by_snapshot).or_else(made_here).map(String::from)
}

impl Traps {
    pub(crate) fn set(&self, trap: Trap) {
        self.0.lock().insert(trap.call, (trap, CancellationToken::new()));
    }

    /// Gives back a catch that came to nothing.
    pub(super) fn refund(&self, method: Method) {
        self.0
            .lock()
            .get_mut(&method)
            .and_then(|(trap, _)| trap.times.as_mut())
            .into_iter()
            .for_each(|times| *times += 1);
    }

    /// Lets go of the calls that the trap holds, and removes it.
    pub(crate) fn release(&self, method: Method) {
        self.0.lock().remove(&method).iter().for_each(|(_, released)| released.cancel());
    }

    pub(crate) fn release_all(&self) {
        std::mem::take(&mut *self.0.lock()).values().for_each(|(_, released)| released.cancel());
    }

    /// What to do with the call, and the signal of the trap's release. A trap spares the bystander, and any volume
    /// that is not the scenario's.
    pub(super) async fn catch(&self, call: &Summary, recorder: &Recorder) -> Option<(Action, CancellationToken)> {
        self.0.lock().get(&call.method)?;
        tokio::time::timeout(IDENTIFY, recorder.until(|facts| volume_of(facts, call).is_some())).await.ok()?;
        recorder.read(|facts| volume_of(facts, call)).filter(|volume| volume != BYSTANDER)?;
        let mut traps = self.0.lock();
        let (trap, released) = traps.get_mut(&call.method)?;
        if let Some(times) = &mut trap.times {
            *times = times.checked_sub(1)?;
        }
        Some((trap.action, released.clone()))
    }
}
