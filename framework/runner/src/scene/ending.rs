//! How every scenario ends: heal, recover, read everything back, remove everything.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::try_join_all};
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{
    Api,
    api::{DynamicObject, Patch},
};
use serde_json::json;
use volquake_cluster::{ignore_missing, snapshots};
use volquake_history::*;
use volquake_scenario::VERIFIER;

use super::{Scene, objects};

/// How many volumes are read back or removed side by side.
const AT_ONCE: usize = 16;

impl Scene<'_> {
    pub(super) async fn end(&self) -> Result<()> {
        self.await_bystander().await?;
        let mut cures = Vec::from_iter(self.state.lock().cures.iter().map(|(cure, _)| cure.clone()));
        // A node comes back before anything else can be done to it, and is let back in last.
        cures.reverse();
        cures.sort_by_key(|cure| match cure {
            volquake_scenario::Step::PowerOn(_) | volquake_scenario::Step::Thaw(_) => 0,
            volquake_scenario::Step::RestoreNode(_) => 2,
            volquake_scenario::Step::Untaint(_) => 3,
            _ => 1,
        });
        self.perform(&cures).await?;
        self.announce("recover");
        self.recover().await?;

        self.announce("read back, and remove");
        let volumes = Vec::from_iter(self.state.lock().volumes.keys().cloned());
        let each = || futures::stream::iter(&volumes).map(Ok);
        each().try_for_each_concurrent(AT_ONCE, |volume| self.read_back(volume)).await?;
        self.remove_snapshots().await?;
        self.delete_static_pvs().await?;
        each().try_for_each_concurrent(AT_ONCE, |volume| self.dispose(volume)).await?;
        self.wait(Goal::Empty).await?;
        self.confirm_hazard().await?;
        self.remove_folders().await?;
        let sites = self.state.lock().sites.clone();
        for site in sites {
            let post = self.enter(site).await?;
            self.wait(Goal::DriverReady(post.pod_count)).await?;
            objects::remove_namespace(&post.cluster.client, &self.namespace_in(site)).await?;
        }
        Ok(())
    }

    /// Every node is Ready again, and every pod that Kubernetes still counts on is writing.
    async fn recover(&self) -> Result<()> {
        let healed = self.recorder.read(|facts| facts.faults.iter().filter_map(|span| span.healed).max());
        let Some(healed) = healed else { return Ok(()) };
        for node in self.rig.posts().flat_map(|post| &post.nodes) {
            if self.recorder.read(|facts| facts.mounts.contains_key(node)) {
                self.wait(Goal::NodeReady(node.clone())).await?;
            }
        }
        let writers: Vec<String> = self.recorder.read(|facts| {
            let counted_on = |session: &&SessionFacts| {
                let pod = facts.pods[&session.session.pod].latest();
                // A filesystem that has had an I/O error stays read-only. Whether the error was lawful is for `in-use` to say.
                let broken = session.writes.iter().any(|(_, write)| matches!(write.outcome, Outcome::Failed(_)))
                    && !facts.node_suffered(&session.session.node, &[FaultKind::PowerOff], session.opened, facts.now);
                let excused = broken || facts.ordered(&Order::DeletePod(pod.uid.clone()), facts.now);
                pod.life == Life::Live
                    && !excused
                    && !pod.read_only
                    && !pod.name.starts_with(VERIFIER)
                    && !facts.use_ended(session, facts.now)
            };
            facts.sessions.iter().filter(counted_on).map(|session| session.session.name.clone()).collect()
        });
        try_join_all(writers.iter().map(|pod| self.await_writes(pod, healed))).await.map(drop)
    }

    /// Stops the volume's pods. If it has a claim and should hold records, a new pod then reads it.
    async fn read_back(&self, name: &str) -> Result<()> {
        let pods = Vec::from_iter(
            self.state.lock().pods.values().filter(|pod| pod.volume == name).map(|pod| pod.name.clone()),
        );
        try_join_all(pods.iter().map(|pod| self.stop_pod(pod))).await?;
        let site = self.volume(name)?.site;
        let readable = self.recorder.read(|facts| {
            let volume = &facts.volumes[name];
            let kept = |claim: &Claim| {
                claim.site == site
                    && claim.phase != "Lost"
                    && claim.life == Life::Live
                    && !facts.ordered(&Order::DeleteClaim(claim.uid.clone()), facts.now)
            };
            let used = volume.spec.origin.is_some() || facts.sessions_on(name).next().is_some();
            used && facts.claims_of(name).any(|claim| kept(claim.latest())) && facts.destruction(volume).is_none()
        });
        if readable { self.verify(name, false).await } else { Ok(()) }
    }

    async fn remove_snapshots(&self) -> Result<()> {
        let names = Vec::from_iter(self.state.lock().snapshots.keys().cloned());
        let api = Api::<DynamicObject>::namespaced_with(
            self.rig.first().cluster.client.clone(),
            &self.namespace,
            &snapshots::resource("VolumeSnapshot"),
        );
        for name in names {
            self.wait(Goal::SnapshotReady(name.clone())).await?;
            api.delete(&name, &Default::default()).await?;
        }
        Ok(())
    }

    /// Has Kubernetes and the driver delete the volume, whatever its policy was.
    async fn dispose(&self, name: &str) -> Result<()> {
        let state = self.volume(name)?;
        if state.spec.class == Supply::Static {
            return self.delete_claim(name).await;
        }
        // Neither cluster knows that the other's PV is the same volume.
        if self.live_pvs(name).len() > 1 {
            self.wait(Goal::Unstaged(name.into())).await?;
        }
        if state.spec.policy == Policy::Retain && state.reclaimer.is_none() && self.live_pvs(name).is_empty() {
            self.wait(Goal::Provisioned(name.into())).await?;
        }
        self.recorder.record(Event::Order(Order::Dispose(name.into())));
        let pvs = self.live_pvs(name);
        for pv in pvs.iter().filter(|pv| pv.policy == Policy::Retain) {
            let patch = Patch::Merge(json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
            ignore_missing(
                self.global_api::<PersistentVolume>(pv.site).await?.patch(&pv.name, &Default::default(), &patch).await,
            )?;
        }
        if let Some(pv) = state.reclaimer.filter(|_| pvs.is_empty()) {
            let made = self.global_api::<PersistentVolume>(state.site).await?.create(&Default::default(), &pv).await?;
            self.wait(Goal::PvJudged(made.metadata.uid.unwrap_or_default())).await?;
        }
        self.owe_reclaim(name, None).await?;
        let sites = self.state.lock().sites.clone();
        for site in sites {
            self.delete_claim_in(site, name).await?;
        }
        Ok(())
    }
}
