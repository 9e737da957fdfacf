//! Steps on pods.

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1 as core};
use kube::api::{DeleteParams, Preconditions};
use serde_json::json;
use volquake_agent::{Request, workload::Op};
use volquake_cluster::{ignore_missing, install::apply};
use volquake_history::*;
use volquake_scenario::{Capability, NewPod, Role, Step, VERIFIER};

use super::{
    Scene,
    objects::{self, PodSettings},
};
use crate::workload::WRITES;

impl Scene<'_> {
    pub(super) async fn start_pod(&self, pod: &NewPod) -> Result<()> {
        self.update_volume(&pod.volume, |volume| volume.sub_path = pod.sub_path);
        let claim = self.volume(&pod.volume)?.spec;
        let block = claim.block;
        let mut nodes = vec![self.node(pod.node).await?.name()];
        if pod.stateful_set {
            nodes.push(self.node(if pod.node == Role::A { Role::B } else { Role::A }).await?.name());
        }
        // The scheduler backs off from a pod whose claim is still being provisioned.
        let trapped = self.recorder.read(|facts| facts.active_faults().any(|fault| fault.kind == FaultKind::Trap));
        if !pod.background || !(trapped || claim.withhold.is_some() || claim.class == Supply::Static) {
            self.wait(Goal::Bound(pod.volume.clone())).await?;
        }
        let root = self.needs_root(block);
        let settings = PodSettings {
            namespace: &self.namespace,
            image: &self.rig.image,
            nonce: self.nonce,
            block,
            root,
            floods: self.scenario.all_steps().contains(&&Step::Flood(pod.name.clone())),
            nodes: &nodes,
        };
        let (object, site) = (objects::workload(pod, &settings), pod.node.site());
        if pod.secret && !self.state.lock().pods.values().any(|other| other.secret) {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": objects::SECRET}, "stringData": {"key": "value"}});
            apply(&self.enter(site).await?.cluster.client, &secret, &self.namespace_in(site)).await?;
        }
        self.state.lock().pods.insert(pod.name.clone(), pod.clone());
        if pod.stateful_set {
            self.api::<StatefulSet>(site).await?.create(&Default::default(), &serde_json::from_value(object)?).await?;
        } else {
            let made = self
                .api::<core::Pod>(site)
                .await?
                .create(&Default::default(), &serde_json::from_value(object)?)
                .await?;
            self.wait(Goal::Seen(made.metadata.uid.unwrap_or_default())).await?;
        }
        match pod {
            NewPod { background: true, .. } => Ok(()),
            _ if pod.read_only || pod.name.starts_with(VERIFIER) => {
                self.wait(Goal::Read { pod: pod.name.clone() }).await
            }
            _ => self.await_writes(&pod.name, At(0)).await,
        }
    }

    pub(super) async fn await_writes(&self, pod: &str, after: At) -> Result<()> {
        self.workloads.awaited.lock().insert(pod.to_owned());
        let written = self.wait(Goal::Writing { pod: pod.to_owned(), after, count: WRITES }).await;
        self.workloads.awaited.lock().remove(pod);
        written
    }

    pub(super) fn pod(&self, name: &str) -> Result<Pod> {
        self.recorder
            .read(|facts| facts.pod_named(name).cloned())
            .with_context(|| format!("pod {name} does not exist yet"))
    }

    /// Returns the pod's UID. A StatefulSet then makes a new pod.
    pub(super) async fn delete_pod(&self, name: &str, force: bool) -> Result<String> {
        let Pod { uid, site, life, .. } = self.pod(name)?;
        if life != Life::Gone {
            self.recorder.record(Event::Order(if force {
                Order::ForceDeletePod(uid.clone())
            } else {
                Order::DeletePod(uid.clone())
            }));
            let preconditions = Some(Preconditions { uid: Some(uid.clone()), resource_version: None });
            let options =
                DeleteParams { grace_period_seconds: force.then_some(0), preconditions, ..Default::default() };
            let name = objects::object_name(self.scenario, name);
            ignore_missing(self.api::<core::Pod>(site).await?.delete(&name, &options).await)?;
        }
        Ok(uid)
    }

    /// Deletes the pod for good, with its StatefulSet if it has one, and waits until it is gone.
    pub(super) async fn stop_pod(&self, name: &str) -> Result<()> {
        let in_set = objects::is_in_set(self.scenario, name);
        if in_set {
            let pod = self.pod(name)?;
            self.recorder.record(Event::Order(Order::DeletePod(pod.uid)));
            ignore_missing(self.api::<StatefulSet>(pod.site).await?.delete(name, &DeleteParams::background()).await)?;
        }
        let uid = if in_set { self.pod(name)?.uid } else { self.delete_pod(name, false).await? };
        self.wait(Goal::PodGone(uid)).await
    }

    /// The pod, and the node that it runs on.
    fn placed(&self, name: &str) -> Result<(Pod, volquake_agent::Agent)> {
        let pod = self.pod(name)?;
        let node = self.rig.posts().find_map(|post| post.cluster.node(pod.node.as_ref()?));
        Ok((pod, node.with_context(|| format!("pod {name} is on no node"))?.agent()))
    }

    pub(super) async fn kill_pod(&self, name: &str) -> Result<()> {
        let (pod, agent) = self.placed(name)?;
        self.begin_fault(FaultKind::KillPod, name, None).await?;
        agent.ask::<()>(Request::KillWorkload(pod.uid)).await?;
        self.end_fault(FaultKind::KillPod, name, None).await
    }

    pub(super) async fn hold_open(&self, name: &str) -> Result<()> {
        let (pod, agent) = self.placed(name)?;
        let target = |facts: &Facts| {
            facts.current_mounts().find(|(_, mount)| mount.is_target_of(&pod.uid)).map(|(_, mount)| mount.path.clone())
        };
        let path = self.recorder.read(target).context("the pod's volume is not mounted")?;
        self.begin_fault(FaultKind::HoldOpen, name, Some((Step::Close(name.into()), None))).await?;
        let ((), wire) = agent.open(Request::HoldOpen(path.into())).await?;
        self.state.lock().held_open.insert(name.into(), wire);
        Ok(())
    }

    pub(super) async fn close(&self, name: &str) -> Result<()> {
        self.state.lock().held_open.remove(name);
        self.end_fault(FaultKind::HoldOpen, name, Some(&Step::Close(name.into()))).await
    }

    pub(super) async fn fill(&self, name: &str) -> Result<()> {
        let volume = self.pod(name)?.volume;
        let bytes =
            self.recorder.read(|facts| facts.claims_of(&volume).map(|claim| claim.latest().bytes).max()).unwrap_or(0);
        self.recorder.record(Event::Order(Order::Fill(volume.clone())));
        if !self.workloads.ask::<bool>(name, Op::Fill(2 * bytes)).await? {
            let reason =
                format!("volume {volume} has more than twice its size free, or no fallocate, so it was not filled");
            self.recorder.record(Event::LeftOut(Lack { capability: "size-limit".into(), reason }));
        }
        Ok(())
    }

    pub(super) async fn free(&self, name: &str) -> Result<()> {
        self.recorder.record(Event::Order(Order::Free(self.pod(name)?.volume)));
        self.workloads.ask(name, Op::Free).await
    }

    pub(super) async fn audit(&self, name: &str) -> Result<()> {
        let group = self.state.lock().pods.get(name).and_then(|pod| pod.fs_group).unwrap_or(objects::USER);
        let found = self.workloads.ask(name, Op::Audit(group)).await?;
        let session = self.recorder.read(|facts| facts.sessions.iter().rposition(|open| open.session.name == name));
        self.recorder.record(Event::Ownership { session: session.context("the pod has not started")?, found });
        Ok(())
    }

    pub(super) async fn flood(&self, name: &str) -> Result<()> {
        self.begin_fault(FaultKind::Flood, name, Some((Step::Calm(name.into()), None))).await?;
        self.workloads.ask(name, Op::Flood(true)).await
    }

    pub(super) async fn calm(&self, name: &str) -> Result<()> {
        if self.pod(name)?.life == Life::Live {
            self.workloads.ask::<()>(name, Op::Flood(false)).await?;
        }
        self.end_fault(FaultKind::Flood, name, Some(&Step::Calm(name.into()))).await
    }

    /// A scenario that waits for the unstage of a running pod's volume is wrong, and Kubernetes would get the blame.
    pub(super) fn refuse_if_in_use(&self, volume: &str) -> Result<()> {
        use FaultKind::{CutApi, DeleteNode, Freeze, OutOfService, PowerOff};
        let user = self.recorder.read(|facts| {
            let stays = |pod: &&Pod| {
                let evicts = |node: &String| {
                    facts.node_suffered(node, &[PowerOff, Freeze, CutApi, OutOfService, DeleteNode], At(0), facts.now)
                };
                let deleted = [Order::DeletePod, Order::ForceDeletePod]
                    .map(|order| facts.ordered(&order(pod.uid.clone()), facts.now));
                pod.life == Life::Live && !deleted.contains(&true) && !pod.node.as_ref().is_some_and(evicts)
            };
            let mut pods = facts.sessions_on(volume).filter_map(|session| facts.pods.get(&session.session.pod));
            pods.find_map(|pod| Some(pod.latest()).filter(stays)).map(|pod| pod.name.clone())
        });
        user.map_or(Ok(()), |pod| Err(anyhow::anyhow!("pod {pod} still uses the volume; stop it in an earlier step")))
    }

    /// Waits for a full unstage, then reads the volume in a new pod. With `stop`, that pod is gone on return.
    pub(super) async fn verify(&self, name: &str, stop: bool) -> Result<()> {
        // A detach takes two of the kubelet's reports. It is worth them if the driver hears of it, or if calls were
        // missed, so that nothing else proves the unstage.
        let detach =
            self.rig.lacks(Capability::Attach).is_none() || self.recorder.read(|facts| !facts.call_gaps.is_empty());
        self.wait(if detach { Goal::Unstaged(name.into()) } else { Goal::Unmounted(name.into()) }).await?;
        let volume = self.volume(name)?;
        let last =
            self.recorder.read(|facts| facts.sessions_on(name).next_back().map(|last| last.session.node.clone()));
        let node = match volume.site {
            Site::Second => Role::Second,
            Site::First if last.is_some() && last.as_ref() == self.rig.first().nodes.get(1) => Role::B,
            Site::First => Role::A,
        };
        let number = {
            let mut state = self.state.lock();
            state.verifiers += 1;
            state.verifiers
        };
        let pod = NewPod {
            name: format!("{VERIFIER}{number}"),
            volume: name.into(),
            node,
            sub_path: volume.sub_path,
            ..NewPod::default()
        };
        self.start_pod(&pod).await?;
        if stop { self.stop_pod(&pod.name).await } else { self.delete_pod(&pod.name, false).await.map(drop) }
    }
}
