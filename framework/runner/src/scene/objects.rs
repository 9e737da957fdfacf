//! The Kubernetes objects that scenarios make.

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::{Namespace, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};
use volquake_agent::workload::{CONTROL_VOLUME, SCRATCH};
use volquake_cluster::snapshots;
use volquake_history::{Access, Supply};
use volquake_scenario::{DriverDefinition, Filesystem, NewClaim, NewPod, Scenario, Step};

use volquake_cluster::{
    ignore_missing,
    install::{TEST_LABEL, on_nodes},
};

use crate::{BIND_COMPLETED, POD_LABEL};

/// Room for the workload's 16 MiB, and the least that `mkfs.xfs` accepts.
const LEAST_BYTES: u64 = 64 << 20;
const LEAST_XFS_BYTES: u64 = 320 << 20;
pub(super) const USER: u32 = 65_532;
pub(super) const SUB_PATH: &str = "inner";
pub(super) const SECRET: &str = "shared";

pub(crate) fn new_namespace_name() -> String {
    format!("volquake-{:08x}", rand::random::<u32>())
}

/// Starts the removal of a test's namespace and classes. Its volumes must be gone, since cleanup knows them by class.
pub(crate) async fn remove_namespace(client: &Client, name: &str) -> Result<()> {
    let ours = ListParams::default().labels(&format!("{TEST_LABEL}={name}"));
    Api::<StorageClass>::all(client.clone()).delete_collection(&Default::default(), &ours).await?;
    let snapshot_classes = Api::<DynamicObject>::all_with(client.clone(), &snapshots::resource("VolumeSnapshotClass"));
    ignore_missing(snapshot_classes.delete(name, &Default::default()).await)?;
    ignore_missing(Api::<Namespace>::all(client.clone()).delete(name, &Default::default()).await)
}

pub(crate) fn size(spec: &NewClaim, definition: &DriverDefinition) -> u64 {
    let least = if spec.fs == Some(Filesystem::Xfs) { LEAST_XFS_BYTES } else { LEAST_BYTES };
    least.max(definition.min_bytes).min(definition.max_bytes.unwrap_or(u64::MAX))
}

/// A claim that is provisioned at once, for `node`, as if a pod had been scheduled there.
pub(crate) fn claim(
    spec: &NewClaim,
    bytes: u64,
    class: &Value,
    node: &str,
    definition: &DriverDefinition,
) -> Result<PersistentVolumeClaim> {
    let required = &definition.required_access_modes;
    let modes = if spec.access == Access::ReadWriteOnce && spec.class == Supply::Driver && !required.is_empty() {
        json!(required)
    } else {
        json!([spec.access])
    };
    let source = match (&spec.clone_of, &spec.restore) {
        (Some(volume), _) => json!({"kind": "PersistentVolumeClaim", "name": volume}),
        (_, Some(snapshot)) => json!({"apiGroup": snapshots::GROUP, "kind": "VolumeSnapshot", "name": snapshot}),
        _ => Value::Null,
    };
    let mut annotations = json!({});
    // With a node chosen, Kubernetes would look at no static PV.
    if spec.class == Supply::Driver {
        annotations["volume.kubernetes.io/selected-node"] = node.into();
    }
    if spec.was_bound {
        annotations[BIND_COMPLETED] = "yes".into();
    }
    Ok(serde_json::from_value(json!({
        "metadata": {"name": spec.name, "annotations": annotations},
        "spec": {
            "accessModes": modes,
            "dataSource": source,
            "resources": {"requests": {"storage": bytes.to_string()}},
            "storageClassName": class["metadata"]["name"],
            "volumeMode": if spec.block { "Block" } else { "Filesystem" },
        },
    }))?)
}

pub(super) fn is_in_set(scenario: &Scenario, pod: &str) -> bool {
    let starts_set =
        |step: &Step| matches!(step, Step::StartPod(NewPod { name, stateful_set: true, .. }) if name == pod);
    scenario.all_steps().into_iter().any(starts_set)
}

/// The name in the API of the pod that the scenario calls so.
pub(crate) fn object_name(scenario: &Scenario, pod: &str) -> String {
    if is_in_set(scenario, pod) { format!("{pod}-0") } else { pod.into() }
}

pub(super) struct PodSettings<'a> {
    pub namespace: &'a str,
    pub image: &'a str,
    pub nonce: u64,
    pub block: bool,
    pub root: bool,
    pub floods: bool,
    /// The first is preferred.
    pub nodes: &'a [&'a str],
}

/// A pod, or a StatefulSet of one.
pub(super) fn workload(pod: &NewPod, settings: &PodSettings) -> Value {
    let required = on_nodes(settings.nodes);
    let mut arguments = vec!["internal".to_owned(), "workload".to_owned(), format!("--nonce={}", settings.nonce)];
    let (mut mounts, mut devices) = (vec![json!({"name": CONTROL_VOLUME, "mountPath": "/control"})], Vec::new());
    if settings.block {
        arguments.push("--block".into());
        devices.push(json!({"name": "data", "devicePath": "/data"}));
    } else {
        mounts.push(json!({"name": "data", "mountPath": "/data", "readOnly": pod.read_only, "subPath": pod.sub_path.then_some(SUB_PATH)}));
    }
    let mut security = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    if !settings.root {
        security = json!({"seccompProfile": security["seccompProfile"], "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER});
    }
    if let Some(group) = pod.fs_group {
        (security["fsGroup"], security["fsGroupChangePolicy"]) = (group.into(), json!(pod.fs_group_change));
    }
    let mut volumes = vec![
        json!({"name": CONTROL_VOLUME, "emptyDir": {"medium": "Memory"}}),
        json!({"name": "data", "persistentVolumeClaim": {"claimName": pod.volume, "readOnly": pod.read_only}}),
    ];
    if pod.secret {
        volumes.push(json!({"name": SECRET, "secret": {"secretName": SECRET}}));
        mounts.push(json!({"name": SECRET, "mountPath": "/secret"}));
    }
    if settings.floods {
        volumes.push(json!({"name": "scratch", "emptyDir": {}}));
        mounts.push(json!({"name": "scratch", "mountPath": SCRATCH}));
    }
    let labels = json!({TEST_LABEL: settings.namespace, POD_LABEL: pod.name});
    let spec = json!({
        "affinity": {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": required,
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": required["nodeSelectorTerms"][0]}],
        }},
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": security,
        "tolerations": [{"effect": "PreferNoSchedule", "operator": "Exists"}],
        "containers": [{
            "name": "workload",
            "image": settings.image,
            "args": arguments,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": mounts,
            "volumeDevices": devices,
        }],
        "volumes": volumes,
    });
    let metadata = json!({"name": pod.name, "labels": labels});
    match pod.stateful_set {
        true => json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {
            "serviceName": pod.name,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        }}),
        false => json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
    }
}
