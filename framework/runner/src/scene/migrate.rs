//! Moving a volume's PV and claim, as an administrator does with `kubectl get -o yaml` and `kubectl apply`.

use anyhow::{Context, Result};
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use volquake_cluster::install::apply;
use volquake_history::*;
use volquake_scenario::Import;

use super::Scene;
use crate::{BIND_COMPLETED, BOUND_BY_CONTROLLER};

const BINDING_ANNOTATIONS: [&str; 3] = [BIND_COMPLETED, BOUND_BY_CONTROLLER, "volume.kubernetes.io/selected-node"];

/// What is left of an object's metadata in another cluster. Finalizers of sidecars that attached it there are not.
pub(super) fn portable(metadata: &ObjectMeta) -> ObjectMeta {
    let ObjectMeta { name, annotations, labels, finalizers, .. } = metadata.clone();
    let finalizers =
        finalizers.map(|all| all.into_iter().filter(|finalizer| finalizer.contains("kubernetes.io/")).collect());
    ObjectMeta { name, annotations, labels, finalizers, ..ObjectMeta::default() }
}

impl Scene<'_> {
    pub(super) async fn export(&self, name: &str) -> Result<()> {
        self.wait(Goal::Bound(name.into())).await?;
        let site = self.volume(name)?.site;
        let claim = self.api::<PersistentVolumeClaim>(site).await?.get(name).await?;
        let bound =
            claim.spec.as_ref().and_then(|spec| spec.volume_name.as_deref()).context("the claim is not bound")?;
        let volume = self.global_api::<PersistentVolume>(site).await?.get(bound).await?;
        self.update_volume(name, |state| state.exported = Some((volume, claim)));
        Ok(())
    }

    /// The PV goes first, and the controllers have done with it what they will before its claim arrives.
    pub(super) async fn import(
        &self,
        Import { volume: name, cluster: site, as_is, claim_only }: &Import,
    ) -> Result<()> {
        let state = self.volume(name)?;
        let (mut volume, mut claim) = state.exported.context("the volume was not exported")?;
        (volume.metadata, volume.status, claim.metadata, claim.status) =
            (portable(&volume.metadata), None, portable(&claim.metadata), None);
        if !as_is {
            let spec = volume.spec.get_or_insert_default();
            spec.persistent_volume_reclaim_policy = Some("Retain".into());
            spec.claim_ref.iter_mut().for_each(|claim| (claim.uid, claim.resource_version) = (None, None));
            for annotations in [volume.annotations_mut(), claim.annotations_mut()] {
                annotations.retain(|key, _| !BINDING_ANNOTATIONS.contains(&key.as_str()));
            }
        }
        if self.stands_in(*site) {
            // The first cluster still has a PV of that name.
            let renamed = Some(format!("{}-{site}", volume.name_any()));
            (volume.metadata.name, claim.spec.get_or_insert_default().volume_name) = (renamed.clone(), renamed);
            volume
                .spec
                .iter_mut()
                .flat_map(|spec| &mut spec.claim_ref)
                .for_each(|claim| claim.namespace = Some(self.namespace_in(*site)));
        }
        let post = self.enter(*site).await?;
        self.survey().await?;
        apply(&post.cluster.client, &post.classes.class_for(&self.namespace, &state.spec), "").await?;
        self.update_volume(name, |state| state.site = *site);
        if *claim_only {
            return self.create_claim(*site, &claim).await;
        }
        let made = self.global_api::<PersistentVolume>(*site).await?.create(&Default::default(), &volume).await?;
        let uid = made.uid().unwrap_or_default();
        self.wait(Goal::PvJudged(uid.clone())).await?;
        if self
            .recorder
            .read(|facts| facts.pvs[&uid].first(|pv| pv.phase == "Released" && pv.policy == Policy::Delete).is_some())
        {
            self.wait(Goal::PvGone(uid)).await?;
        }
        self.create_claim(*site, &claim).await?;
        self.owe_reclaim(name, None).await
    }
}
