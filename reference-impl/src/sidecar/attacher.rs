//! From a VolumeAttachment to an attachment in the store. The plugin's id for a node is its name.

use k8s_openapi::api::core::v1::Node;
use volquake_csi::controller::{ControllerPublishVolume, ControllerUnpublishVolume};

use super::*;
use crate::{DRIVER_NAME, Defect};

const FINALIZER: &str = "reference.csi.volquake.io/attached";
/// Lets a detach go ahead when the PV is gone.
const HANDLE: &str = "reference.csi.volquake.io/handle";

pub(super) async fn reconcile(attachment: &VolumeAttachment, sidecar: &Sidecar) -> Result<()> {
    let (api, name, node_id) = (
        Api::<VolumeAttachment>::all(sidecar.client.clone()),
        attachment.name_any(),
        attachment.spec.node_name.clone(),
    );
    let attached = attachment.status.as_ref().is_some_and(|status| status.attached);
    if attachment.spec.attacher != DRIVER_NAME || attached && !is_deleted(attachment) {
        return Ok(());
    }
    if is_deleted(attachment) {
        if let Some(volume_id) =
            attachment.annotations().get(HANDLE).cloned().filter(|_| has_finalizer(attachment, FINALIZER))
        {
            if Defect::DetachFailsWithoutNode.is_on() {
                Api::<Node>::all(sidecar.client.clone()).get(&node_id).await?;
            }
            sidecar.plugin.call(ControllerUnpublishVolume { volume_id, node_id }).await?;
        }
        return set_finalizer(&api, attachment, FINALIZER, false).await;
    }

    let volume =
        sidecar.volumes().get(attachment.spec.source.persistent_volume_name.as_deref().unwrap_or_default()).await?;
    let volume_id = handle(&volume).context("its PV belongs to another driver")?.to_owned();
    if !has_finalizer(attachment, FINALIZER) {
        let finalizers = [attachment.finalizers(), &[FINALIZER.to_owned()]].concat();
        let metadata = json!({"resourceVersion": attachment.resource_version(), "finalizers": finalizers, "annotations": {HANDLE: volume_id}});
        api.patch(&name, &Default::default(), &Patch::Merge(json!({"metadata": metadata}))).await?;
        return Ok(());
    }
    let spec = volume.spec.unwrap_or_default();
    let volume_capability =
        Some(capability(&spec.access_modes, &spec.volume_mode, spec.csi.as_ref().and_then(|csi| csi.fs_type.as_ref())));
    let published = sidecar
        .plugin
        .call(ControllerPublishVolume { volume_id, node_id, volume_capability, ..Default::default() })
        .await?;
    let status = json!({"status": {"attached": true, "attachmentMetadata": published.publish_context}});
    api.patch_status(&name, &Default::default(), &Patch::Merge(status)).await?;
    Ok(())
}
