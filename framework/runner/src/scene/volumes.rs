//! Steps on claims, PVs and snapshots.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use volquake_cluster::{Undo, ignore_missing, install::apply, snapshots};
use volquake_history::*;
use volquake_scenario::{BYSTANDER, NewClaim, Role, Withheld};

use super::{Scene, objects};

#[derive(Clone)]
pub(super) struct VolumeState {
    pub spec: NewClaim,
    /// The size that its claim asks for.
    pub bytes: u64,
    pub sub_path: bool,
    /// The cluster that it was made in, or last imported into.
    pub site: Site,
    pub exported: Option<(PersistentVolume, PersistentVolumeClaim)>,
    /// While it is retained with no PV, one that would have it deleted.
    pub reclaimer: Option<PersistentVolume>,
}

/// A retained volume with no PV can be deleted only by giving it one again.
fn reclaimer(mut pv: PersistentVolume) -> Option<PersistentVolume> {
    (pv.metadata, pv.status) = (super::migrate::portable(&pv.metadata), None);
    let policy = pv.spec.as_mut()?.persistent_volume_reclaim_policy.replace("Delete".into())?;
    (policy == "Retain").then_some(pv)
}

impl Scene<'_> {
    pub(super) fn volume(&self, name: &str) -> Result<VolumeState> {
        self.state.lock().volumes.get(name).cloned().with_context(|| format!("there is no volume {name}"))
    }

    pub(super) fn update_volume(&self, name: &str, change: impl FnOnce(&mut VolumeState)) {
        self.state.lock().volumes.get_mut(name).map(change);
    }

    pub(super) async fn claim(&self, spec: &NewClaim) -> Result<()> {
        let origin = match (&spec.clone_of, &spec.restore) {
            (Some(source), _) => {
                self.wait(Goal::Bound(source.clone())).await?;
                Some(Origin { volume: source.clone(), asked: self.recorder.now() })
            }
            (_, Some(snapshot)) => {
                self.wait(Goal::SnapshotReady(snapshot.clone())).await?;
                self.state.lock().snapshots.get(snapshot).cloned()
            }
            _ => None,
        };
        let source = origin.as_ref().map(|origin| self.volume(&origin.volume)).transpose()?;
        let spec = &NewClaim { fs: source.as_ref().map_or(spec.fs, |source| source.spec.fs), ..spec.clone() };
        let bytes = source.as_ref().map_or(objects::size(spec, self.definition()), |source| source.bytes);
        let sub_path = source.as_ref().is_some_and(|source| source.sub_path);
        source.inspect(|source| self.workloads.inherit_slots(&spec.name, &source.spec.name));
        let state =
            VolumeState { spec: spec.clone(), bytes, sub_path, site: Site::First, exported: None, reclaimer: None };
        let shared = spec.access == Access::ReadWriteOnce
            && spec.class == Supply::Driver
            && self.definition().required_access_modes.contains("ReadWriteMany");
        let access = if shared { Access::ReadWriteMany } else { spec.access };
        if shared && spec.name != BYSTANDER {
            let reason = "RequiredAccessModes makes every volume ReadWriteMany".into();
            self.recorder.record(Event::LeftOut(Lack { capability: "read-write-once".into(), reason }));
        }
        self.state.lock().volumes.insert(spec.name.clone(), state);
        self.recorder.record(Event::Volume(Volume {
            name: spec.name.clone(),
            access,
            block: spec.block,
            origin,
            supply: spec.class,
        }));

        self.make_parts(&spec.name, |part| spec.withhold != Some(part)).await
    }

    pub(super) async fn submit(&self, name: &str) -> Result<()> {
        let withheld = self.volume(name)?.spec.withhold;
        self.make_parts(name, |part| withheld == Some(part)).await
    }

    async fn make_parts(&self, name: &str, wanted: impl Fn(Withheld) -> bool) -> Result<()> {
        let (post, VolumeState { spec, bytes, .. }) = (self.enter(Site::First).await?, self.volume(name)?);
        let class = post.classes.class_for(&self.namespace, &spec);
        if wanted(Withheld::Class) {
            apply(&post.cluster.client, &class, "").await?;
        }
        if wanted(Withheld::Claim) {
            let mut claim = objects::claim(&spec, bytes, &class, self.node(Role::A).await?.name(), self.definition())?;
            claim.spec.get_or_insert_default().volume_name = spec.pv.map(|pv| self.pv_name(&pv));
            self.create_claim(Site::First, &claim).await?;
        }
        Ok(())
    }

    /// Returns once the history shows it, so that later waits do not take it for gone.
    pub(super) async fn create_claim(&self, site: Site, claim: &PersistentVolumeClaim) -> Result<()> {
        let made = self.api::<PersistentVolumeClaim>(site).await?.create(&Default::default(), claim).await?;
        self.wait(Goal::Seen(made.uid().unwrap_or_default())).await
    }

    /// Deletes the claim in the volume's present cluster, and does not wait for it to go.
    pub(super) async fn delete_claim(&self, name: &str) -> Result<()> {
        self.delete_claim_in(self.volume(name)?.site, name).await
    }

    pub(super) async fn delete_claim_in(&self, site: Site, name: &str) -> Result<()> {
        let live = |claim: &&Claim| claim.site == site && claim.life == Life::Live;
        let Some(uid) = self
            .recorder
            .read(|facts| facts.claims_of(name).map(Timeline::latest).find(live).map(|claim| claim.uid.clone()))
        else {
            return Ok(());
        };
        self.recorder.record(Event::Order(Order::DeleteClaim(uid)));
        ignore_missing(self.api::<PersistentVolumeClaim>(site).await?.delete(name, &Default::default()).await)
    }

    /// The volume's PVs that exist now.
    pub(super) fn live_pvs(&self, name: &str) -> Vec<Pv> {
        self.recorder.read(|facts| {
            let pvs = facts.volumes.get(name).into_iter().flat_map(|volume| facts.pvs_of(volume));
            pvs.map(Timeline::latest).filter(|pv| pv.life != Life::Gone).cloned().collect()
        })
    }

    /// Without `force`, a PV that is not bound is gone on return.
    pub(super) async fn delete_pv(&self, name: &str, force: bool) -> Result<()> {
        let site = self.volume(name).map_or(Site::First, |volume| volume.site);
        let api = self.global_api::<PersistentVolume>(site).await?;
        let own = self.recorder.read(|facts| facts.pv_named(&self.pv_name(name)).cloned());
        for pv in self.live_pvs(name).into_iter().filter(|pv| pv.site == site).chain(own) {
            self.owe_reclaim(name, api.get_opt(&pv.name).await?.and_then(reclaimer)).await?;
            ignore_missing(api.delete(&pv.name, &Default::default()).await)?;
            if force {
                self.unprotect(&api, &pv.name, pv.uid, "kubernetes.io/pv-protection").await?;
            } else if pv.phase != "Bound" {
                self.wait(Goal::PvGone(pv.uid)).await?;
            }
        }
        Ok(())
    }

    /// Saves the PV that the volume needs in order to be deleted, also for a clean-up, or with none forgets it.
    pub(super) async fn owe_reclaim(&self, name: &str, pv: Option<PersistentVolume>) -> Result<()> {
        let Ok(state) = self.volume(name) else { return Ok(()) };
        for (pv, owed) in [(&state.reclaimer, false), (&pv, true)] {
            if let Some(pv) = pv.as_ref().filter(|_| state.spec.class == Supply::Driver) {
                self.rig.journal(&Undo::Reclaim(serde_json::to_string(pv)?), owed).await?;
            }
        }
        self.update_volume(name, |volume| volume.reclaimer = pv);
        Ok(())
    }

    pub(super) async fn force_delete_claim(&self, name: &str) -> Result<()> {
        let site = self.volume(name)?.site;
        let api = self.api::<PersistentVolumeClaim>(site).await?;
        let uid = api.get(name).await?.uid().unwrap_or_default();
        self.delete_claim(name).await?;
        self.unprotect(&api, name, uid, "kubernetes.io/pvc-protection").await
    }

    async fn unprotect<K>(&self, api: &Api<K>, name: &str, uid: String, finalizer: &str) -> Result<()>
    where
        K: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        self.recorder.record(Event::Order(Order::Unprotect(uid)));
        let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [finalizer]}}));
        ignore_missing(api.patch(name, &Default::default(), &patch).await)
    }

    pub(super) async fn snapshot(&self, name: &str, volume: &str) -> Result<()> {
        self.wait(Goal::Bound(volume.into())).await?;
        let post = self.enter(Site::First).await?;
        apply(
            &post.cluster.client,
            &post.classes.snapshot_class(&self.namespace).context("the driver has no snapshot class")?,
            "",
        )
        .await?;
        let snapshot = json!({
            "apiVersion": format!("{}/v1", snapshots::GROUP),
            "kind": "VolumeSnapshot",
            "metadata": {"name": name},
            "spec": {"source": {"persistentVolumeClaimName": volume}, "volumeSnapshotClassName": self.namespace},
        });
        self.state.lock().snapshots.insert(name.into(), Origin { volume: volume.into(), asked: self.recorder.now() });
        apply(&post.cluster.client, &snapshot, &self.namespace).await
    }

    /// Asks for twice the size, or for the most that the driver supports.
    pub(super) async fn expand(&self, name: &str) -> Result<()> {
        self.wait(Goal::Bound(name.into())).await?;
        let volume = self.volume(name)?;
        let has = self
            .recorder
            .read(|facts| facts.claims_of(name).map(|claim| claim.latest().bytes).max())
            .unwrap_or(0)
            .max(volume.bytes);
        let bytes = (2 * has).min(self.definition().max_bytes.unwrap_or(u64::MAX));
        anyhow::ensure!(bytes > has, "the volume already has the largest size that the driver supports");
        self.update_volume(name, |volume| volume.bytes = bytes);
        let patch = Patch::Merge(json!({"spec": {"resources": {"requests": {"storage": bytes.to_string()}}}}));
        self.api::<PersistentVolumeClaim>(volume.site).await?.patch(name, &Default::default(), &patch).await?;
        Ok(())
    }
}
