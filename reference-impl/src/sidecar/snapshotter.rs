//! From a VolumeSnapshotContent to a snapshot in the store.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use volquake_csi::controller::{CreateSnapshot, DeleteSnapshot};

use super::*;
use crate::DRIVER_NAME;

/// The snapshot controller adds it, and the driver removes it.
const FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";

pub(super) fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("snapshot.storage.k8s.io", "v1", kind))
}

fn contents(sidecar: &Sidecar) -> Api<DynamicObject> {
    Api::all_with(sidecar.client.clone(), &resource("VolumeSnapshotContent"))
}

pub(super) async fn reconcile(content: &DynamicObject, sidecar: &Sidecar) -> Result<()> {
    let spec = &content.data["spec"];
    if spec["driver"] != DRIVER_NAME {
        return Ok(());
    }
    match (content.data["status"]["snapshotHandle"].as_str(), spec["source"]["volumeHandle"].as_str()) {
        // A deleted content is completed too, since an earlier call may have made its snapshot.
        (None, Some(volume)) => {
            let name = format!("snapshot-{}", spec["volumeSnapshotRef"]["uid"].as_str().unwrap_or_default());
            let made = match sidecar.plugin.call(CreateSnapshot { name, source_volume_id: volume.to_owned() }).await {
                Err(status) if status.code() == volquake_csi::Code::NotFound && is_deleted(content) => {
                    return set_finalizer(&contents(sidecar), content, FINALIZER, false).await;
                }
                made => made?.snapshot.context("CreateSnapshot gave no snapshot")?,
            };
            let status = json!({"status": {"snapshotHandle": made.snapshot_id, "readyToUse": made.ready_to_use, "restoreSize": made.size_bytes}});
            contents(sidecar).patch_status(&content.name_any(), &Default::default(), &Patch::Merge(status)).await?;
        }
        (handle, _) if is_deleted(content) && has_finalizer(content, FINALIZER) => {
            if let Some(id) = handle.filter(|_| spec["deletionPolicy"] == "Delete") {
                sidecar.plugin.call(DeleteSnapshot { snapshot_id: id.to_owned() }).await?;
            }
            set_finalizer(&contents(sidecar), content, FINALIZER, false).await?;
        }
        _ => {}
    }
    Ok(())
}

/// The store's id for a VolumeSnapshot that is ready.
pub(super) async fn handle_of(namespace: &str, name: &str, sidecar: &Sidecar) -> Result<String> {
    let snapshot =
        Api::<DynamicObject>::namespaced_with(sidecar.client.clone(), namespace, &resource("VolumeSnapshot"))
            .get(name)
            .await?;
    let status = &snapshot.data["status"];
    let content = status["boundVolumeSnapshotContentName"]
        .as_str()
        .filter(|_| status["readyToUse"] == true)
        .context("its snapshot is not ready")?;
    let content = contents(sidecar).get(content).await?;
    Ok(content.data["status"]["snapshotHandle"].as_str().context("its snapshot has no handle")?.to_owned())
}
