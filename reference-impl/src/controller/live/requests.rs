//! From the model to the bodies of requests.

use serde_json::{Value, json};

use super::{convert::*, *};

pub fn split(name: &str) -> (Option<&str>, &str) {
    name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name))
}

fn claim_ref(pointer: &Pointer) -> Value {
    let (namespace, name) = split(&pointer.claim);
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name,
        "uid": pointer.uid.as_deref(), "resourceVersion": null,
    })
}

/// In the largest binary unit that divides it.
fn capacity(shape: &Shape) -> Value {
    let units = ["", "Ki", "Mi", "Gi", "Ti"];
    let unit = (shape.bytes.trailing_zeros() as usize / 10).min(units.len() - 1);
    json!({"storage": format!("{}{}", shape.bytes >> (10 * unit), units[unit])})
}

fn attributes_class(shape: &Shape) -> Option<&str> {
    Some(&*shape.attributes_class).filter(|class| !class.is_empty())
}

/// A merge patch.
pub fn patch(object: &Object, edit: &Edit) -> Value {
    let (meta, yes) = (object.meta(), |on: &bool| on.then_some("yes"));
    match edit {
        Edit::Point { to, by_controller } => {
            let native = to.as_ref().and_then(|to| to.uid.as_ref()).map(|_| &*meta.uid);
            json!({
                "metadata": {"annotations": {BOUND_BY_CONTROLLER: yes(by_controller), NATIVE: native, SCRUBS: null}},
                "spec": {"claimRef": to.as_ref().map(claim_ref)},
            })
        }
        Edit::Scrubs(scrubs) => json!({"metadata": {"annotations": {SCRUBS: json!(scrubs).to_string()}}}),
        Edit::Phase(phase) => json!({"status": {"phase": phase.to_string()}}),
        Edit::Bind { volume, by_controller } => json!({
            "metadata": {"annotations": {BIND_COMPLETED: "yes", BOUND_BY_CONTROLLER: yes(by_controller)}},
            "spec": {"volumeName": &**volume},
        }),
        Edit::Granted(shape) => json!({"status": {
            "phase": "Bound",
            "accessModes": shape.mode_names(),
            "capacity": capacity(shape),
            "currentVolumeAttributesClassName": attributes_class(shape),
        }}),
        Edit::Class(class) => json!({"spec": {"storageClassName": &**class}}),
        Edit::AskProvisioner(name) => {
            json!({"metadata": {"annotations": {PROVISIONER: &**name, "volume.beta.kubernetes.io/storage-provisioner": &**name}}})
        }
        Edit::Finalizer(name, present) => {
            let others = meta.finalizers.iter().map(|other| &**other).filter(|other| other != name);
            json!({"metadata": {"finalizers": Vec::from_iter(others.chain(present.then_some(*name)))}})
        }
        Edit::Tell(volumes) => {
            let attached = volumes.iter().map(|name| json!({"name": name, "devicePath": ""}));
            json!({"status": {"volumesAttached": Value::from_iter(attached)}})
        }
        Edit::OutOfService(on) => {
            let others =
                Node::of(object).into_iter().flat_map(|node| &node.taints).filter(|taint| taint.key != OUT_OF_SERVICE);
            let ours = on.then(|| json!({"key": OUT_OF_SERVICE, "value": FENCED, "effect": "NoExecute"}));
            json!({"spec": {"taints": Value::from_iter(others.map(|taint| json!(taint)).chain(ours))}})
        }
    }
}

pub fn volume(Volume { meta, shape, source, policy, provisioner, pointer, .. }: &Volume) -> Value {
    json!({
        "metadata": {
            "name": &*meta.name,
            "annotations": {PROVISIONED_BY: provisioner.as_deref()},
            "finalizers": Vec::from_iter(meta.finalizers.iter().map(|name| &**name)),
        },
        "spec": {
            "accessModes": shape.mode_names(),
            "capacity": capacity(shape),
            "claimRef": pointer.as_ref().map(claim_ref),
            "hostPath": if let Source::HostPath(path) = source { json!({"path": &**path}) } else { Value::Null },
            "persistentVolumeReclaimPolicy": policy.to_string(),
            "storageClassName": &*shape.class,
        },
    })
}

pub fn attachment(name: &str, volume: &str, driver: &str, node: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}})
}

/// The template's first volume becomes the PV's folder.
pub fn scrubber(template: &Value, name: &str, path: &str) -> Value {
    let mut pod = template.clone();
    pod["metadata"] = json!({"name": split(name).1, "labels": template["metadata"]["labels"]});
    pod["spec"]["volumes"][0] = json!({"name": template["spec"]["volumes"][0]["name"], "hostPath": {"path": path}});
    pod
}

/// An event about an object that has no namespace is in `default`.
pub fn event(name: &str, Key(kind, about): &Key, uid: Option<&str>, note: &Note, count: u32) -> Value {
    let ((namespace, about), resource, now) = (split(about), kind.resource(), k8s_openapi::jiff::Timestamp::now());
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {"apiVersion": resource.api_version, "kind": resource.kind, "namespace": namespace, "name": about, "uid": uid},
        "type": if note.warning { "Warning" } else { "Normal" },
        "reason": note.reason,
        "message": note.message,
        "source": {"component": COMPONENT},
        "lastTimestamp": now.to_string(),
        "count": count,
    })
}
