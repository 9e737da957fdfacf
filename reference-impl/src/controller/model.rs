//! The objects that the controller reads, cut down to what it decides by.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Taint;
use kube::core::{Selector, SelectorExt};
use sha2::{Digest, Sha256};

/// `namespace/name` for an object in a namespace.
pub type Name = Arc<str>;

pub const HOST_PATH_PROVISIONER: &str = "kubernetes.io/host-path";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The value of that taint when it is ours, and so ours to remove.
pub const FENCED: &str = "fenced";
/// As Kubernetes does, the controller removes only what is below this folder of its own machine.
pub const REMOVABLE: &str = "/tmp/";
/// The start of a scrubber pod's name, which ends with its PV's. Kubernetes uses the same.
pub const SCRUBBER: &str = "default/recycler-for-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::EnumCount, strum::EnumIter)]
pub enum Kind {
    Volume,
    Claim,
    Pod,
    Node,
    Attachment,
    Class,
    Driver,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub Kind, pub Name);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub name: Name,
    pub uid: Name,
    pub version: u64,
    pub deleted: bool,
    pub finalizers: Vec<Name>,
}

/// It is for people. A step reads it only to avoid writing it again.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString)]
pub enum Phase {
    #[default]
    Pending,
    Available,
    Bound,
    Released,
    Failed,
    Lost,
}

pub const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"];

/// What a volume offers or a claim asks for. Equal offers sort together, the smallest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub class: Name,
    pub attributes_class: Name,
    pub block: bool,
    /// A bit for each of [`ACCESS_MODES`].
    pub modes: u8,
    pub bytes: u64,
}

/// A PV's reference to a claim. With a UID it means that very claim, and without one it is a reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    pub claim: Name,
    pub uid: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString)]
pub enum Policy {
    #[default]
    Retain,
    Delete,
    Recycle,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    Csi {
        driver: Name,
        handle: Name,
    },
    HostPath(Name),
    #[default]
    Other,
}

/// The scrubbers since a PV was released.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Scrubs {
    pub asked: u32,
    pub failed: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub meta: Meta,
    pub shape: Shape,
    pub labels: BTreeMap<String, String>,
    pub source: Source,
    pub policy: Policy,
    pub provisioner: Option<Name>,
    pub pointer: Option<Pointer>,
    /// Whether the pointer is a controller's work, and not a user's.
    pub by_controller: bool,
    /// Whether its claim is known to have been in this cluster. The mark names the PV's UID, so a copy lacks it.
    pub native: bool,
    pub scrubs: Scrubs,
    pub phase: Phase,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub meta: Meta,
    pub shape: Shape,
    /// Whether it names no class at all, which differs from naming the empty one.
    pub wants_default_class: bool,
    pub selector: Option<Selector>,
    pub volume: Option<Name>,
    pub was_bound: bool,
    /// Whether the scheduler has chosen a node for its volume.
    pub has_node: bool,
    /// The provisioner that was asked for a volume.
    pub provisioner: Option<Name>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Run {
    #[default]
    Going,
    Succeeded,
    /// It failed, or was deleted and has no container left.
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub meta: Meta,
    pub node: Option<Name>,
    pub claims: Vec<Name>,
    pub run: Run,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub ready: bool,
    pub taints: Vec<Taint>,
    /// The volumes that it was told are attached. Each has the kubelet's name for it, under its attachment's name.
    pub told: BTreeMap<Name, String>,
    /// The attachments whose volumes its kubelet has mounted, or is about to.
    pub in_use: Vec<Name>,
}

/// While it exists, the volume may be attached, whatever its status says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub meta: Meta,
    pub volume: Name,
    pub node: Name,
    pub attached: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Class {
    pub meta: Meta,
    pub provisioner: Name,
    pub policy: Policy,
    pub delayed: bool,
    /// For a default class, when it was made. The newest counts.
    pub default_since: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Driver {
    pub meta: Meta,
    pub attaches: bool,
}

/// An object of one kind.
pub trait Typed {
    const KIND: Kind;
    fn of(object: &Object) -> Option<&Self>;
    fn key(&self) -> Key;
}

macro_rules! objects {
    ($($kind:ident),*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object {
            $($kind($kind)),*
        }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self { $(Object::$kind(object) => &object.meta),* }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Object::$kind(object) => &mut object.meta),* }
            }

            pub fn key(&self) -> Key {
                match self { $(Object::$kind(object) => object.key()),* }
            }
        }

        $(impl From<$kind> for Object {
            fn from(object: $kind) -> Self {
                Object::$kind(object)
            }
        }

        impl Typed for $kind {
            const KIND: Kind = Kind::$kind;

            fn of(object: &Object) -> Option<&Self> {
                if let Object::$kind(object) = object { Some(object) } else { None }
            }

            fn key(&self) -> Key {
                Key(Kind::$kind, self.meta.name.clone())
            }
        })*
    };
}

objects!(Volume, Claim, Pod, Node, Attachment, Class, Driver);

impl Meta {
    pub fn has(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| &**present == finalizer)
    }
}

impl Shape {
    /// Whether a volume of this shape can serve the claim, whatever their classes.
    pub fn holds(&self, wanted: &Shape) -> bool {
        self.bytes >= wanted.bytes && self.block == wanted.block && self.modes & wanted.modes == wanted.modes
    }

    pub fn mode_names(&self) -> Vec<&'static str> {
        (0..ACCESS_MODES.len()).filter(|bit| self.modes >> bit & 1 == 1).map(|bit| ACCESS_MODES[bit]).collect()
    }
}

impl Volume {
    pub fn is_free(&self) -> bool {
        self.pointer.is_none() && !self.meta.deleted
    }

    pub fn belongs_to(&self, claim: &Claim) -> bool {
        self.pointer.as_ref().is_some_and(|pointer| pointer.uid.as_ref() == Some(&claim.meta.uid))
    }

    /// Whether it points at another claim than the one with this UID.
    pub fn denies(&self, uid: &Name) -> bool {
        self.pointer.as_ref().is_some_and(|pointer| pointer.uid.as_ref() != Some(uid))
    }

    pub fn fits(&self, claim: &Claim) -> bool {
        let (offered, wanted) = (&self.shape, &claim.shape);
        offered.holds(wanted)
            && (&offered.class, &offered.attributes_class) == (&wanted.class, &wanted.attributes_class)
            && !self.meta.deleted
    }

    pub fn matches(&self, claim: &Claim) -> bool {
        self.fits(claim) && claim.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels))
    }

    /// The folder that this controller makes for it.
    pub fn own_folder(&self) -> Option<&Name> {
        match &self.source {
            Source::HostPath(path) if self.provisioner.as_deref() == Some(HOST_PATH_PROVISIONER) => Some(path),
            _ => None,
        }
    }
}

impl Claim {
    pub fn is_waiting(&self) -> bool {
        self.volume.is_none() && !self.was_bound && !self.meta.deleted
    }
}

impl Node {
    pub fn out_of_service(&self) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == OUT_OF_SERVICE)
    }

    /// Whether a detach could pull the volume from under a mount.
    pub fn holds(&self, attachment: &Name) -> bool {
        self.in_use.contains(attachment) && self.out_of_service().is_none()
    }

    pub fn has_let_go(&self, attachment: &Name) -> bool {
        !self.holds(attachment) && !self.told.contains_key(attachment)
    }
}

/// The kubelet looks for an attachment under this name.
pub fn attachment_name(driver: &str, handle: &str, node: &str) -> Name {
    format!("csi-{}", hex::encode(Sha256::digest([handle, driver, node].concat()))).into()
}

const KUBELET_PREFIX: &str = "kubernetes.io/csi/";

/// How a Node's status names a volume.
pub fn kubelet_name(driver: &str, handle: &str) -> String {
    format!("{KUBELET_PREFIX}{driver}^{handle}")
}

pub fn attachment_for(kubelet_name: &str, node: &str) -> Name {
    let parts = kubelet_name.strip_prefix(KUBELET_PREFIX).and_then(|rest| rest.split_once('^'));
    parts.map_or(kubelet_name.into(), |(driver, handle)| attachment_name(driver, handle, node))
}
