//! From a claim to a volume and its PV.

use k8s_openapi::api::storage::v1::StorageClass;
use kube::runtime::events::{Event, EventType};
use volquake_csi::{CapacityRange, Code, controller::*};

use super::*;
use crate::{DRIVER_NAME, Defect};

/// Holds a claim from before `CreateVolume` until a PV stands for its result.
const FINALIZER: &str = "reference.csi.volquake.io/provisioning";

pub(super) async fn reconcile(claim: &PersistentVolumeClaim, sidecar: &Sidecar) -> Result<()> {
    if claim.annotations().get("volume.kubernetes.io/storage-provisioner").is_none_or(|name| name != DRIVER_NAME) {
        return Ok(());
    }
    let (claims, spec) = (sidecar.claims(claim), claim.spec.clone().unwrap_or_default());
    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    if !has_finalizer(claim, FINALIZER) {
        if let Some(bound) =
            spec.volume_name.as_ref().filter(|_| is_deleted(claim) && Defect::ReclaimWhileInUse.is_on())
        {
            let volume_id = handle(&sidecar.volumes().get(bound).await?).unwrap_or_default().to_owned();
            sidecar.plugin.call(DeleteVolume { volume_id }).await?;
        }
        // The patch causes the next pass.
        let wanted =
            spec.volume_name.is_none() && !is_deleted(claim) && sidecar.volumes().get_opt(&name).await?.is_none();
        return set_finalizer(&claims, claim, FINALIZER, wanted).await;
    }
    if spec.volume_name.as_ref() != Some(&name) && sidecar.volumes().get_opt(&name).await?.is_none() {
        // The cache may still show a finalizer that an earlier pass removed.
        let live = claims.get_opt(&claim.name_any()).await?;
        if live.is_none_or(|live| live.uid() != claim.uid() || !has_finalizer(&live, FINALIZER)) {
            return Ok(());
        }
        match provision(claim, &name, sidecar).await {
            Err(error) if is_deleted(claim) && made_nothing(&error) => {}
            Err(error) => {
                let failure = Event {
                    type_: EventType::Warning,
                    reason: "ProvisioningFailed".into(),
                    note: Some(format!("{error:#}")),
                    action: "Provision".into(),
                    secondary: None,
                };
                let _ = sidecar.events.publish(&failure, &claim.object_ref(&())).await;
                return Err(error);
            }
            Ok(()) => {}
        }
    }
    set_finalizer(&claims, &claims.get(&claim.name_any()).await?, FINALIZER, false).await
}

/// Whether the error proves that no volume exists, and that none ever will.
fn made_nothing(error: &anyhow::Error) -> bool {
    let refused = |status: &volquake_csi::Status| {
        matches!(status.code(), Code::InvalidArgument | Code::OutOfRange | Code::NotFound)
    };
    error.downcast_ref().is_some_and(refused)
        || matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_not_found())
}

async fn provision(claim: &PersistentVolumeClaim, name: &str, sidecar: &Sidecar) -> Result<()> {
    let spec = claim.spec.clone().unwrap_or_default();
    let class = Api::<StorageClass>::all(sidecar.client.clone())
        .get(spec.storage_class_name.as_deref().unwrap_or_default())
        .await?;
    let fs_type = class.parameters.as_ref().and_then(|parameters| parameters.get("csi.storage.k8s.io/fstype"));
    let required_bytes = storage(spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()))?;
    let request = CreateVolume {
        name: name.to_owned(),
        capacity_range: Some(CapacityRange { required_bytes, limit_bytes: 0 }),
        volume_capabilities: vec![capability(&spec.access_modes, &spec.volume_mode, fs_type)],
        parameters: Default::default(),
        content_source: source(claim, sidecar).await?,
    };
    let volume = sidecar.plugin.call(request).await?.volume.context("CreateVolume gave no volume")?;
    if Defect::LeakOnEarlyDelete.is_on() && is_deleted(&sidecar.claims(claim).get(&claim.name_any()).await?) {
        return Ok(());
    }

    // Even a deleted claim gets its PV. That is then released, and reclaimed like any other.
    let volume = serde_json::from_value(json!({
        "metadata": {"name": name, "annotations": {reclaimer::PROVISIONED_BY: DRIVER_NAME}, "finalizers": [reclaimer::FINALIZER]},
        "spec": {
            "accessModes": spec.access_modes,
            "capacity": {"storage": volume.capacity_bytes.to_string()},
            "claimRef": claim.object_ref(&()),
            "csi": {"driver": DRIVER_NAME, "volumeHandle": volume.volume_id, "fsType": fs_type},
            "mountOptions": class.mount_options,
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": spec.storage_class_name,
            "volumeMode": spec.volume_mode,
        },
    }))?;
    sidecar.volumes().create(&Default::default(), &volume).await?;
    Ok(())
}

async fn source(claim: &PersistentVolumeClaim, sidecar: &Sidecar) -> Result<Option<ContentSource>> {
    let Some(source) = claim.spec.as_ref().and_then(|spec| spec.data_source.as_ref()) else { return Ok(None) };
    if source.kind == "VolumeSnapshot" {
        let id = snapshotter::handle_of(&claim.namespace().unwrap_or_default(), &source.name, sidecar).await?;
        return Ok(Some(ContentSource { snapshot: Some(Id { id }), volume: None }));
    }
    let bound = sidecar
        .claims(claim)
        .get(&source.name)
        .await?
        .spec
        .and_then(|spec| spec.volume_name)
        .context("its source is not bound")?;
    let id = handle(&sidecar.volumes().get(&bound).await?).context("its source belongs to another driver")?.to_owned();
    Ok(Some(ContentSource { snapshot: None, volume: Some(Id { id }) }))
}
