//! Faults that hit the control plane, and above all the storage controller.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use volquake_cluster::{ControlPlane, tap::Order};
use volquake_history::{Event, Fault, FaultKind};
use volquake_scenario::{Component, Step, Watch};

use super::Scene;

const STORAGE: Component = Component::StorageController;

/// Kills the controller at its writes.
pub(super) struct Killer {
    spared: CancellationToken,
    task: JoinHandle<Result<()>>,
}

impl Drop for Killer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<'a> Scene<'a> {
    pub(super) fn control_plane(&self) -> Result<&'a Arc<dyn ControlPlane>> {
        self.rig.first().cluster.control_plane.as_ref().context("the control plane is out of reach")
    }

    /// How long a fault may take to have any effect.
    fn effect_limit(&self) -> Duration {
        self.definition().timeouts.claim_provision * self.rig.first().cluster.slowness
    }

    pub(super) async fn kill_process(&self, component: Component) -> Result<()> {
        let kind = if component == STORAGE { FaultKind::KillController } else { FaultKind::KillControlPlane };
        self.begin_fault(kind, &component.to_string(), None).await?;
        self.control_plane()?.kill(component).await?;
        self.control_plane()?.revive(component).await?;
        self.end_fault(kind, &component.to_string(), None).await
    }

    pub(super) async fn kill_at_writes(&self, writes: usize, times: usize) -> Result<()> {
        let (control, recorder, spared) =
            (self.control_plane()?.clone(), self.recorder.clone(), CancellationToken::new());
        let (mut order, stop) = (control.order(Order::StopAfter(writes)).await?, spared.clone());
        let task = tokio::spawn(async move {
            let fault = Fault { kind: FaultKind::KillController, target: STORAGE.to_string() };
            for kill in 1..=times {
                // The first kill is owed. When a later one is called off, the tap may just have stopped the controller,
                // so that is killed once more all the same.
                let called_off = tokio::select! {
                    stopped = order.receive::<()>() => stopped.map(|()| false)?,
                    () = stop.cancelled(), if kill > 1 => true,
                };
                let last = called_off || kill == times;
                recorder.record(Event::Fault(fault.clone()));
                control.kill(STORAGE).await?;
                order = control.order(Order::StopAfter(if last { usize::MAX } else { writes })).await?;
                control.revive(STORAGE).await?;
                recorder.record(Event::Healed(fault.clone()));
                if last {
                    break;
                }
            }
            Ok(())
        });
        let mut state = self.state.lock();
        state.cures.push((Step::SpareController, None));
        state.killer = Some(Killer { spared, task });
        Ok(())
    }

    pub(super) async fn spare_controller(&self) -> Result<()> {
        let mut killer = self.state.lock().killer.take().context("the controller is not being killed")?;
        killer.spared.cancel();
        let ended = tokio::time::timeout(self.effect_limit(), &mut killer.task).await;
        ended.context("the controller made too few writes to be killed")???;
        self.end_fault(FaultKind::KillController, &STORAGE.to_string(), Some(&Step::SpareController)).await
    }

    pub(super) async fn lag(&self, watch: Watch, by: Option<Duration>) -> Result<()> {
        self.begin_fault(FaultKind::LagController, &watch.to_string(), Some((Step::CatchUp(watch), None))).await?;
        let order = self.control_plane()?.order(Order::Lag { resource: watch.to_string(), by }).await?;
        self.state.lock().lags.insert(watch, order);
        Ok(())
    }

    /// A lag that never held a change back is a fault that did not take effect, so this waits for one.
    pub(super) async fn catch_up(&self, watch: Watch) -> Result<()> {
        let mut order = self.state.lock().lags.remove(&watch).context("that watch does not lag")?;
        let held = tokio::time::timeout(self.effect_limit(), order.receive::<()>()).await;
        held.with_context(|| format!("no change of {watch} was held back"))??;
        drop(order);
        self.end_fault(FaultKind::LagController, &watch.to_string(), Some(&Step::CatchUp(watch))).await
    }

    pub(super) async fn set_rival(&self, running: bool) -> Result<()> {
        let (kind, target) = (FaultKind::RivalController, &STORAGE.to_string());
        if running {
            self.begin_fault(kind, target, Some((Step::StopRival, None))).await?;
        }
        self.control_plane()?.set_rival(running).await?;
        if running { Ok(()) } else { self.end_fault(kind, target, Some(&Step::StopRival)).await }
    }
}
