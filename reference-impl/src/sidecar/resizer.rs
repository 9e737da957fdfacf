//! Growing a volume to its claim's request. The kubelet then has the node finish.

use volquake_csi::{CapacityRange, controller::ControllerExpandVolume};

use super::*;

pub(super) async fn reconcile(claim: &PersistentVolumeClaim, sidecar: &Sidecar) -> Result<()> {
    let (Some(spec), Some(status)) = (&claim.spec, &claim.status) else { return Ok(()) };
    let (Some(name), Ok(has)) = (&spec.volume_name, storage(status.capacity.as_ref())) else { return Ok(()) };
    let required_bytes = storage(spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()))?;
    let handed_over = status.conditions.iter().flatten().any(|condition| condition.type_ == "FileSystemResizePending");
    if required_bytes <= has || handed_over {
        return Ok(());
    }
    let Some(volume_id) = handle(&sidecar.volumes().get(name).await?).map(String::from) else { return Ok(()) };
    let capacity_range = Some(CapacityRange { required_bytes, limit_bytes: 0 });
    let grown =
        sidecar.plugin.call(ControllerExpandVolume { volume_id, capacity_range, volume_capability: None }).await?;

    let size = json!({"storage": grown.capacity_bytes.to_string()});
    sidecar.volumes().patch(name, &Default::default(), &Patch::Merge(json!({"spec": {"capacity": size}}))).await?;
    let patch = json!({"metadata": {"resourceVersion": claim.resource_version()}, "status": {
        "allocatedResources": size,
        "allocatedResourceStatuses": {"storage": "NodeResizePending"},
        "conditions": [{"type": "FileSystemResizePending", "status": "True"}],
    }});
    sidecar.claims(claim).patch_status(&claim.name_any(), &Default::default(), &Patch::Merge(patch)).await?;
    Ok(())
}
