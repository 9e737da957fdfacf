//! The snapshot API and a controller for it, for clusters of ours whose driver brings none.
//!
//! It does the part that a driver's `csi-snapshotter` sidecar expects of the cluster: it gives each VolumeSnapshot of
//! a claim a VolumeSnapshotContent, copies the status back, and deletes the content with the snapshot.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
    runtime::{Controller, controller::Action, reflector::ObjectRef},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Cluster, install};

pub const GROUP: &str = "snapshot.storage.k8s.io";
const PREFIX: &str = "snapshot.storage.kubernetes.io";
const KINDS: [(&str, &str); 3] =
    [("VolumeSnapshot", "Namespaced"), ("VolumeSnapshotContent", "Cluster"), ("VolumeSnapshotClass", "Cluster")];

pub fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", kind))
}

pub async fn is_served(client: &Client) -> bool {
    client.list_api_group_resources(&format!("{GROUP}/v1")).await.is_ok()
}

/// On a cluster of ours, adds the CRDs and the controller unless the driver's manifests bring them. With no control plane
/// to run on, the controller is among the tasks that it returns.
pub async fn supply(cluster: &Cluster, manifests: &install::Manifests) -> Result<JoinSet<Result<()>>> {
    let mut tasks = JoinSet::new();
    if cluster.consent.is_some() {
        return Ok(tasks);
    }
    for (kind, scope) in KINDS {
        let plural = resource(kind).plural;
        let name = format!("{plural}.{GROUP}");
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}},
            "spec": {"group": GROUP, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }]},
        });
        if manifests.of_kind("CustomResourceDefinition").all(|theirs| theirs["metadata"]["name"] != name.as_str()) {
            install::apply(&cluster.client, &definition, "").await?;
        }
    }
    let containers =
        manifests.objects.iter().filter_map(|object| object.pointer("/spec/template/spec/containers")?.as_array());
    if containers.flatten().all(|container| !container["image"].to_string().contains("snapshot-controller")) {
        match &cluster.control_plane {
            Some(plane) => plane.run_controller("snapshot-controller", &["internal", "snapshot-controller"]).await?,
            None => drop(tasks.spawn(control_with(cluster.client.clone()))),
        }
    }
    Ok(tasks)
}

/// The snapshot controller as a program.
pub async fn control() -> Result<()> {
    control_with(Client::try_default().await?).await
}

/// It never ends.
async fn control_with(client: Client) -> Result<()> {
    let served = || async {
        anyhow::ensure!(is_served(&client).await);
        Ok(())
    };
    crate::poll_until("the snapshot API", Duration::from_secs(300), served).await?;
    let (snapshot, content) = (resource("VolumeSnapshot"), resource("VolumeSnapshotContent"));
    let owner = |content: DynamicObject| {
        let reference = &content.data["spec"]["volumeSnapshotRef"];
        Some(
            ObjectRef::new_with(reference["name"].as_str()?, resource("VolumeSnapshot"))
                .within(reference["namespace"].as_str()?),
        )
    };
    let step = |snapshot: Arc<DynamicObject>, client: Arc<Client>| async move {
        Ok::<_, std::convert::Infallible>(match reconcile(&snapshot, &client).await {
            Ok(()) => Action::await_change(),
            Err(error) => {
                tracing::warn!("snapshot {}: {error:#}", snapshot.name_any());
                Action::requeue(Duration::from_millis(500))
            }
        })
    };
    Controller::new_with(Api::all_with(client.clone(), &snapshot), Default::default(), snapshot)
        .watches_with(Api::all_with(client.clone(), &content), content, Default::default(), owner)
        .trigger_backoff(crate::Steady)
        .run(step, |_, _, _| Action::await_change(), Arc::new(client))
        .for_each(|_| async {})
        .await;
    Ok(())
}

async fn reconcile(snapshot: &DynamicObject, client: &Client) -> Result<()> {
    let namespace = snapshot.namespace().unwrap_or_default();
    let snapshots = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource("VolumeSnapshot"));
    let contents = Api::<DynamicObject>::all_with(client.clone(), &resource("VolumeSnapshotContent"));
    let (name, content_name) = (snapshot.name_any(), format!("snapcontent-{}", snapshot.uid().unwrap_or_default()));
    let set_finalizers = |list: Value| Patch::Merge(json!({"metadata": {"finalizers": list}}));
    let options = Default::default();
    match (contents.get_opt(&content_name).await?, snapshot.metadata.deletion_timestamp.is_some()) {
        (None, true) => drop(snapshots.patch(&name, &options, &set_finalizers(json!([]))).await?),
        (Some(_), true) => {
            let mark = json!({"metadata": {"annotations": {format!("{PREFIX}/volumesnapshot-being-deleted"): "yes"}}});
            contents.patch(&content_name, &options, &Patch::Merge(mark)).await?;
            contents.delete(&content_name, &Default::default()).await?;
        }
        (None, false) => {
            let finalizer = format!("{PREFIX}/volumesnapshot-bound-protection");
            snapshots.patch(&name, &options, &set_finalizers(json!([finalizer]))).await?;
            contents.create(&Default::default(), &new_content(snapshot, &content_name, client).await?).await?;
        }
        (Some(content), false) => {
            let seen = &content.data["status"];
            let status = json!({"status": {
                "boundVolumeSnapshotContentName": content_name,
                "readyToUse": seen["readyToUse"].as_bool().unwrap_or(false),
                "restoreSize": seen["restoreSize"].as_i64().map(|bytes| bytes.to_string()),
                "error": seen["error"],
            }});
            snapshots.patch_status(&name, &options, &Patch::Merge(status)).await?;
        }
    }
    Ok(())
}

async fn new_content(snapshot: &DynamicObject, name: &str, client: &Client) -> Result<DynamicObject> {
    let (spec, namespace) = (&snapshot.data["spec"], snapshot.namespace().unwrap_or_default());
    let claim = spec["source"]["persistentVolumeClaimName"].as_str().context("its source is not a claim")?;
    let claim = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &namespace).get(claim).await?;
    let volume = claim.spec.and_then(|spec| spec.volume_name).context("its claim is not bound")?;
    let volume = Api::<PersistentVolume>::all(client.clone()).get(&volume).await?.spec.unwrap_or_default();
    let csi = volume.csi.context("its volume is not a CSI volume")?;
    let class_name = spec["volumeSnapshotClassName"].as_str().context("it names no class")?;
    let class =
        Api::<DynamicObject>::all_with(client.clone(), &resource("VolumeSnapshotClass")).get(class_name).await?;
    let secret = ["name", "namespace"].into_iter().filter_map(|part| {
        let value = class.data["parameters"].get(format!("csi.storage.k8s.io/snapshotter-secret-{part}"))?;
        Some((format!("{PREFIX}/deletion-secret-{part}"), value.clone()))
    });
    Ok(serde_json::from_value(json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "VolumeSnapshotContent",
        "metadata": {
            "name": name,
            "annotations": Value::Object(secret.collect()),
            "finalizers": [format!("{PREFIX}/volumesnapshotcontent-bound-protection")],
        },
        "spec": {
            "driver": csi.driver,
            "deletionPolicy": class.data["deletionPolicy"],
            "source": {"volumeHandle": csi.volume_handle},
            "sourceVolumeMode": volume.volume_mode,
            "volumeSnapshotClassName": class_name,
            "volumeSnapshotRef": {
                "apiVersion": format!("{GROUP}/v1"),
                "kind": "VolumeSnapshot",
                "namespace": namespace,
                "name": snapshot.name_any(),
                "uid": snapshot.uid(),
            },
        },
    }))?)
}
