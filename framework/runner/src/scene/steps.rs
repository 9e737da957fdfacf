//! From a step to the action that performs it.

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use volquake_agent::workload::Op;
use volquake_cluster::Undo;
use volquake_history::*;
use volquake_scenario::{BYSTANDER, Capability, Step, Wait};

use super::{Halt, Scene};
use crate::rig::safety;

impl Scene<'_> {
    pub(super) fn perform<'s>(&'s self, steps: &'s [Step]) -> BoxFuture<'s, Result<()>> {
        async move {
            for step in steps {
                if let Step::IfCapable { needs, steps } = step {
                    match Step::conditions(needs, steps).find_map(self.lacks) {
                        Some(lack) => _ = self.recorder.record(Event::LeftOut(lack)),
                        None => self.perform(steps).await?,
                    }
                } else {
                    self.announce(&step.to_string());
                    let named = |error: anyhow::Error| {
                        if error.is::<Halt>() { error } else { error.context(format!("at the step `{step}`")) }
                    };
                    self.step(step).await.map_err(named)?;
                }
            }
            Ok(())
        }
        .boxed()
    }

    pub(super) fn announce(&self, text: &str) {
        self.recorder.record(Event::Step(text.to_owned()));
        let begun = self.state.lock().steps_begun;
        (self.on_step)(text, begun);
    }

    async fn step(&self, step: &Step) -> Result<()> {
        use Step::*;
        if !matches!(step, Claim(_) | Pv(_) | StartPod(_)) {
            self.await_bystander().await?;
        }
        self.check_consent(step).await?;
        match step {
            Claim(claim) => self.claim(claim).await,
            DeleteClaim(volume) => self.delete_claim(volume).await,
            ForceDeleteClaim(volume) => self.force_delete_claim(volume).await,
            DeletePv(name) => self.delete_pv(name, false).await,
            ForceDeletePv(name) => self.delete_pv(name, true).await,
            Pv(pv) => self.make_pv(pv).await,
            Submit(volume) => self.submit(volume).await,
            Export(volume) => self.export(volume).await,
            Import(import) => self.import(import).await,
            Snapshot { name, volume } => self.snapshot(name, volume).await,
            Expand(volume) => self.expand(volume).await,
            Verify(volume) => {
                self.refuse_if_in_use(volume)?;
                self.verify(volume, true).await
            }

            StartPod(pod) => self.start_pod(pod).await,
            StopPod(pod) => self.stop_pod(pod).await,
            DeletePod(pod) => self.delete_pod(pod, false).await.map(drop),
            ForceDeletePod(pod) => self.delete_pod(pod, true).await.map(drop),
            KillPod(pod) => self.kill_pod(pod).await,
            Fill(pod) => self.fill(pod).await,
            Free(pod) => self.free(pod).await,
            HoldOpen(pod) => self.hold_open(pod).await,
            Close(pod) => self.close(pod).await,

            Populate { pod, files } => self.workloads.ask(pod, Op::Populate(*files)).await,
            Audit(pod) => self.audit(pod).await,
            Flood(pod) => self.flood(pod).await,
            Calm(pod) => self.calm(pod).await,
            SwapSubPath(pv) => self.swap_sub_path(pv).await,
            RestoreSubPath(pv) => self.restore_sub_path(pv).await,
            KillController { after_writes, times } => self.kill_at_writes(*after_writes, *times).await,
            SpareController => self.spare_controller().await,
            LagController { watch, by } => self.lag(*watch, *by).await,
            CatchUp(watch) => self.catch_up(*watch).await,
            StartRival | StopRival => self.set_rival(*step == StartRival).await,
            Obstruct(obstacle) | Clear(obstacle) => self.set_obstacle(obstacle, matches!(step, Obstruct(_))).await,
            KillProcess(component) => self.kill_process(*component).await,
            KillPlugin(plugin) => self.restart_plugin(*plugin, FaultKind::KillPlugin).await,
            RollPlugin(plugin) => self.restart_plugin(*plugin, FaultKind::RollPlugin).await,
            BackendFault(hook) => self.backend_fault(*hook).await,
            HealBackend(hook) => self.heal_backend(*hook).await,
            Trap(trap) => self.set_trap(trap).await,
            Release(method) => self.release_trap(*method).await,
            Wait(wait) => self.wait_for(wait).await,
            _ => self.node_step(step, step.node().context("the step names no node")?).await,
        }
    }

    /// Someone else's pods and volumes may have come since the run began.
    async fn check_consent(&self, step: &Step) -> Result<()> {
        let post = self.rig.first();
        let heals = self.state.lock().cures.iter().any(|(cure, _)| cure == step);
        if let Some(role) =
            step.disrupts().or(step.needs().contains(&Capability::Proxy).then(Default::default)).filter(|_| !heals)
        {
            let post = self.enter(role.site()).await?;
            safety::check_node(&post.cluster, &post.lines, self.node(role).await?.name()).await?;
        }
        if step.needs().contains(&Capability::ControllerFaults)
            && let Some(reason) = safety::sharers(&post.cluster, &post.classes.provisioner).await?
        {
            anyhow::bail!(reason);
        }
        Ok(())
    }

    /// The bystander starts beside the first steps, and must be writing before anything happens to it.
    pub(super) async fn await_bystander(&self) -> Result<()> {
        if !std::mem::replace(&mut self.state.lock().bystander_writes, true) {
            self.await_writes(BYSTANDER, At(0)).await?;
        }
        Ok(())
    }

    /// Records a fault before it is injected. `cure` is the step that the end of the scenario then owes, with what
    /// the lab must do instead if the scenario never gets there.
    pub(super) async fn begin_fault(
        &self,
        kind: FaultKind,
        target: &str,
        cure: Option<(Step, Option<Undo>)>,
    ) -> Result<At> {
        if let Some((_, Some(undo))) = &cure {
            self.rig.journal(undo, true).await?;
        }
        self.state.lock().cures.extend(cure);
        Ok(self.recorder.record(Event::Fault(Fault { kind, target: target.to_owned() })))
    }

    /// Records that a fault is over. `cure` is no longer owed.
    pub(super) async fn end_fault(&self, kind: FaultKind, target: &str, cure: Option<&Step>) -> Result<()> {
        let fault = Fault { kind, target: target.to_owned() };
        if self.recorder.read(|facts| facts.active_faults().any(|active| *active == fault)) {
            self.recorder.record(Event::Healed(fault));
        }
        let settled = Vec::from_iter(self.state.lock().cures.extract_if(.., |(owed, _)| Some(&*owed) == cure));
        for undo in settled.into_iter().filter_map(|(_, undo)| undo) {
            self.rig.journal(&undo, false).await?;
        }
        Ok(())
    }

    /// When the newest fault that passes `test` began.
    pub(super) fn last_fault(&self, test: impl Fn(&Fault) -> bool) -> At {
        self.recorder.read(|facts| facts.faults.iter().rfind(|span| test(&span.fault)).map_or(At(0), |span| span.began))
    }

    /// Of the newest PV, or else claim, or else pod, that the scenario calls so.
    pub(super) fn uid_of(&self, name: &str) -> Result<String> {
        let uid = self.recorder.read(|facts| {
            let claim = facts.claims_of(name).max_by_key(|claim| claim.first_seen()).map(|claim| &claim.latest().uid);
            (facts
                .pv_named(&self.pv_name(name))
                .map(|pv| &pv.uid)
                .or(claim)
                .or(facts.pod_named(name).map(|pod| &pod.uid)))
            .cloned()
        });
        uid.with_context(|| format!("{name} does not exist yet"))
    }

    async fn wait_for(&self, wait: &Wait) -> Result<()> {
        let goal = match wait.clone() {
            Wait::Writes(pod) => return self.await_writes(&pod, self.recorder.now()).await,
            Wait::Read(pod) => Goal::Read { pod },
            Wait::Decided(pod) => Goal::Decided { pod },
            Wait::Reconciled(pod) => Goal::Reconciled {
                pod,
                after: self.last_fault(|fault| matches!(fault.kind, FaultKind::StopKubelet | FaultKind::KillKubelet)),
            },
            Wait::CleanedUp(name) => {
                let deleted = |facts: &Facts| {
                    Vec::from_iter(facts.pods.values().map(Timeline::latest).filter(|pod| pod.name == name).cloned())
                };
                let pods = self.recorder.read(deleted);
                // A StatefulSet's new pod stays. If there is no other, the step waits for its eviction.
                let all_live = pods.iter().all(|pod| pod.life == Life::Live);
                for pod in pods.into_iter().filter(|pod| all_live || pod.life != Life::Live) {
                    self.wait(Goal::PodGone(pod.uid.clone())).await?;
                    self.wait(Goal::CleanedUp(pod.uid)).await?;
                }
                return Ok(());
            }
            Wait::Bound(volume) => Goal::Bound(volume),
            Wait::Lost(volume) => Goal::Lost(volume),
            Wait::Available(pv) => Goal::Available(self.pv_name(&pv)),
            Wait::Scrubbing(pv) => Goal::Scrubbing(self.pv_name(&pv)),
            Wait::Matched(pairs) => Goal::Matched(pairs),
            Wait::Explained(name) => Goal::Explained { uid: self.uid_of(&name)?, name },
            Wait::Warned { about: name, times } => {
                Goal::Warned { uid: self.uid_of(&name)?, name, after: self.last_fault(|_| true), times }
            }
            Wait::Elapsed(time) => return self.let_pass(time).await,
            Wait::Unstaged(volume) => self.refuse_if_in_use(&volume).map(|()| Goal::Unstaged(volume))?,
            Wait::Released(volume) => Goal::Released(volume),
            Wait::Reclaimed(volume) => Goal::Reclaimed(volume),
            Wait::Expanded(volume) => Goal::Expanded { bytes: self.volume(&volume)?.bytes, volume },
            Wait::SnapshotReady(snapshot) => Goal::SnapshotReady(snapshot),
            Wait::Ready(node) => Goal::NodeReady(self.node(node).await?.name().into()),
            Wait::NotReady(node) => Goal::NodeNotReady(self.node(node).await?.name().into()),
            Wait::Trapped(method) => self.trapped(method),
            Wait::Hindered(method) => return self.await_hindrance(method).await,
            Wait::Answered(method) => Goal::Answered { method, after: self.last_fault(|_| true) },
        };
        self.wait(goal).await
    }
}
