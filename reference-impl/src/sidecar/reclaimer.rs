//! Deleting the volumes that Kubernetes has released under the Delete policy.

use volquake_csi::controller::{DeleteVolume, ListVolumes};

use super::*;
use crate::{DRIVER_NAME, Defect};

pub(super) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Keeps a PV that was deleted before its claim until its volume is gone too.
pub(super) const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

fn is_due(volume: &PersistentVolume) -> bool {
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    phase(volume) == "Released" && (policy == Some("Delete") || Defect::IgnoreRetain.is_on())
}

fn phase(volume: &PersistentVolume) -> &str {
    volume.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

pub(super) async fn reconcile(cached: &PersistentVolume, sidecar: &Sidecar) -> Result<()> {
    let ours = cached.annotations().get(PROVISIONED_BY).is_some_and(|name| name == DRIVER_NAME);
    if !ours || !(is_due(cached) || is_deleted(cached)) {
        return Ok(());
    }
    // A live read precedes anything destructive.
    let (volumes, name) = (sidecar.volumes(), cached.name_any());
    let Some(volume) = volumes.get_opt(&name).await? else { return Ok(()) };
    if is_due(&volume) && (has_finalizer(&volume, FINALIZER) || !is_deleted(&volume)) {
        let attachments = Api::<VolumeAttachment>::all(sidecar.client.clone()).list(&Default::default()).await?;
        if attachments.iter().any(|attachment| attachment.spec.source.persistent_volume_name.as_ref() == Some(&name)) {
            return Ok(());
        }
        sidecar.plugin.call(DeleteVolume { volume_id: handle(&volume).unwrap_or_default().to_owned() }).await?;
        if let Some(deleted) =
            volumes.delete(&name, &Default::default()).await?.left().filter(|deleted| has_finalizer(deleted, FINALIZER))
        {
            set_finalizer(&volumes, &deleted, FINALIZER, false).await?;
        }
    } else if is_deleted(&volume) && phase(&volume) != "Bound" {
        set_finalizer(&volumes, &volume, FINALIZER, false).await?;
    }
    Ok(())
}

/// A volume with no PV may be retained, or belong to another cluster, so the correct driver does nothing here.
pub(super) async fn at_start(sidecar: &Sidecar) -> Result<()> {
    if Defect::CollectRetained.is_on() {
        let volumes = sidecar.volumes().list(&Default::default()).await?;
        for listed in
            sidecar.plugin.call(ListVolumes::default()).await?.entries.into_iter().filter_map(|entry| entry.volume)
        {
            if volumes.iter().all(|volume| handle(volume) != Some(&listed.volume_id)) {
                sidecar.plugin.call(DeleteVolume { volume_id: listed.volume_id }).await?;
            }
        }
    }
    Ok(())
}
