//! From Kubernetes objects to the model.

use k8s_openapi::{
    api::{core::v1 as core, storage::v1 as storage},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use super::*;

pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub const NATIVE: &str = "reference.volquake.io/native";
pub const SCRUBS: &str = "reference.volquake.io/scrubs";
/// It overrides the field of the same meaning.
const OLD_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

fn full_name(namespace: &Option<String>, name: &str) -> Name {
    namespace.as_ref().map_or(name.into(), |namespace| format!("{namespace}/{name}").into())
}

fn meta(metadata: &ObjectMeta) -> Meta {
    Meta {
        name: full_name(&metadata.namespace, metadata.name.as_deref().unwrap_or_default()),
        uid: metadata.uid.as_deref().unwrap_or_default().into(),
        version: metadata.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0),
        deleted: metadata.deletion_timestamp.is_some(),
        finalizers: metadata.finalizers.iter().flatten().map(|name| name.as_str().into()).collect(),
    }
}

fn note<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn parsed<T: std::str::FromStr + Default>(text: Option<&str>) -> T {
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

fn given(text: Option<String>) -> Option<Name> {
    text.filter(|text| !text.is_empty()).map(Name::from)
}

/// The API server writes a size with a fraction of a byte, such as 1.1Gi, in thousandths.
fn bytes(resources: Option<BTreeMap<String, Quantity>>) -> u64 {
    let Quantity(text) = resources.and_then(|mut all| all.remove("storage")).unwrap_or_default();
    let size = |text: &str| parse_size::parse_size(text).unwrap_or(u64::MAX - 1);
    text.strip_suffix('m').map_or_else(|| size(&text), |thousandths| size(thousandths).div_ceil(1000))
}

/// A PV and a claim have these fields under the same names.
macro_rules! shape {
    ($metadata:expr, $spec:expr, $resources:expr) => {
        Shape {
            class: note($metadata, OLD_CLASS).or($spec.storage_class_name.as_deref()).unwrap_or_default().into(),
            attributes_class: $spec.volume_attributes_class_name.as_deref().unwrap_or_default().into(),
            block: $spec.volume_mode.as_deref() == Some("Block"),
            modes: ($spec.access_modes.iter().flatten())
                .filter_map(|mode| ACCESS_MODES.iter().position(|known| known == mode))
                .fold(0, |modes, bit| modes | 1 << bit),
            bytes: bytes($resources),
        }
    };
}

impl From<core::PersistentVolume> for Object {
    fn from(core::PersistentVolume { metadata, spec, status }: core::PersistentVolume) -> Self {
        let spec = spec.unwrap_or_default();
        Object::Volume(Volume {
            meta: meta(&metadata),
            shape: shape!(&metadata, spec, spec.capacity),
            source: match (spec.csi, spec.host_path) {
                (Some(csi), _) => Source::Csi { driver: csi.driver.into(), handle: csi.volume_handle.into() },
                (_, Some(folder)) => Source::HostPath(folder.path.into()),
                _ => Source::Other,
            },
            policy: parsed(spec.persistent_volume_reclaim_policy.as_deref()),
            provisioner: note(&metadata, PROVISIONED_BY).map(Name::from),
            pointer: spec.claim_ref.map(|to| Pointer {
                claim: full_name(&to.namespace, &to.name.unwrap_or_default()),
                uid: given(to.uid),
            }),
            by_controller: note(&metadata, BOUND_BY_CONTROLLER).is_some(),
            native: note(&metadata, NATIVE) == metadata.uid.as_deref(),
            scrubs: note(&metadata, SCRUBS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
            phase: parsed(status.and_then(|status| status.phase).as_deref()),
            labels: metadata.labels.unwrap_or_default(),
        })
    }
}

impl From<core::PersistentVolumeClaim> for Object {
    fn from(core::PersistentVolumeClaim { metadata, spec, status }: core::PersistentVolumeClaim) -> Self {
        let spec = spec.unwrap_or_default();
        Object::Claim(Claim {
            meta: meta(&metadata),
            shape: shape!(&metadata, spec, spec.resources.and_then(|resources| resources.requests)),
            wants_default_class: spec.storage_class_name.is_none() && note(&metadata, OLD_CLASS).is_none(),
            selector: spec.selector.and_then(|selector| selector.try_into().ok()),
            volume: given(spec.volume_name),
            was_bound: note(&metadata, BIND_COMPLETED).is_some(),
            has_node: note(&metadata, "volume.kubernetes.io/selected-node").is_some(),
            provisioner: note(&metadata, PROVISIONER).map(Name::from),
            phase: parsed(status.and_then(|status| status.phase).as_deref()),
        })
    }
}

impl From<core::Pod> for Object {
    fn from(core::Pod { metadata, spec, status }: core::Pod) -> Self {
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let claim = |volume: core::Volume| {
            let ephemeral = volume.ephemeral.and(metadata.name.as_ref()).map(|pod| format!("{pod}-{}", volume.name));
            let name = volume.persistent_volume_claim.map(|source| source.claim_name).or(ephemeral)?;
            Some(full_name(&metadata.namespace, &name))
        };
        let containers =
            [status.init_container_statuses, status.container_statuses, status.ephemeral_container_statuses];
        let mut states = containers.into_iter().flatten().flatten().filter_map(|container| container.state);
        Object::Pod(Pod {
            meta: meta(&metadata),
            node: given(spec.node_name),
            claims: spec.volumes.into_iter().flatten().filter_map(claim).collect(),
            run: match status.phase.as_deref() {
                Some("Succeeded") => Run::Succeeded,
                Some("Failed") => Run::Stopped,
                _ if metadata.deletion_timestamp.is_some() && states.all(|state| state.running.is_none()) => {
                    Run::Stopped
                }
                _ => Run::Going,
            },
        })
    }
}

impl From<core::Node> for Object {
    fn from(core::Node { metadata, spec, status }: core::Node) -> Self {
        let (meta, status) = (meta(&metadata), status.unwrap_or_default());
        let told = status.volumes_attached.into_iter().flatten();
        Object::Node(Node {
            ready: status.conditions.iter().flatten().any(|state| state.type_ == "Ready" && state.status == "True"),
            taints: spec.and_then(|spec| spec.taints).unwrap_or_default(),
            told: told.map(|volume| (attachment_for(&volume.name, &meta.name), volume.name)).collect(),
            in_use: status.volumes_in_use.iter().flatten().map(|volume| attachment_for(volume, &meta.name)).collect(),
            meta,
        })
    }
}

impl From<storage::VolumeAttachment> for Object {
    fn from(storage::VolumeAttachment { metadata, spec, status }: storage::VolumeAttachment) -> Self {
        Object::Attachment(Attachment {
            meta: meta(&metadata),
            volume: spec.source.persistent_volume_name.unwrap_or_default().into(),
            node: spec.node_name.into(),
            attached: status.is_some_and(|status| status.attached),
        })
    }
}

impl From<storage::StorageClass> for Object {
    fn from(class: storage::StorageClass) -> Self {
        let is_default = note(&class.metadata, "storageclass.kubernetes.io/is-default-class") == Some("true");
        Object::Class(Class {
            meta: meta(&class.metadata),
            provisioner: class.provisioner.into(),
            policy: parsed(class.reclaim_policy.as_deref()),
            delayed: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            default_since: class.metadata.creation_timestamp.filter(|_| is_default).map(|made| made.0.as_second()),
        })
    }
}

impl From<storage::CSIDriver> for Object {
    fn from(driver: storage::CSIDriver) -> Self {
        Object::Driver(Driver { meta: meta(&driver.metadata), attaches: driver.spec.attach_required != Some(false) })
    }
}
