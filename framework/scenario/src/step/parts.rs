//! What steps take as arguments.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;
use volquake_history::{Access, Code, Method, Policy, Site, Supply};

use super::Role;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct NewClaim {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub block: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fs: Option<Filesystem>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// The volume to clone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clone_of: Option<String>,
    /// The snapshot to restore.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restore: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub class: Supply,
    /// The static PV that it asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pv: Option<String>,
    /// It comes with the mark of a completed binding, as a restored claim does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_bound: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub withhold: Option<Withheld>,
}

/// What is not made until a `submit` step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Withheld {
    Claim,
    Class,
}

/// A PV of the static class, for a new folder on node `a`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct NewPv {
    pub name: String,
    /// By default it is a `local` volume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_path: bool,
    /// By default it is retained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recycle: bool,
    /// The claim that a user has reserved it for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved_for: Option<String>,
    /// The claim that a controller had begun to bind it to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound_to: Option<String>,
    /// Only this group may use the folder, and the PV's annotation gives it to pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct NewPod {
    pub name: String,
    pub volume: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Role,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub_path: bool,
    /// A StatefulSet runs the pod, on `node` first and on the other of `a` and `b` if it must.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stateful_set: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Go on to the next step without waiting for the pod to write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub background: bool,
    /// It also mounts the scenario's Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fs_group: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fs_group_change: GroupChange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum GroupChange {
    #[default]
    Always,
    OnRootMismatch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Import {
    pub volume: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Site,
    /// Keep the claim's UID and the binding annotations, as a plain `kubectl get -o yaml` does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_is: bool,
    /// Leave the PV out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Trap {
    pub call: Method,
    pub action: Action,
    /// How many calls it catches. With none, it catches all until it is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub times: Option<usize>,
}

/// What the proxy does with a call that a trap has caught.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Keep it from the driver until the trap is released.
    Hold,
    /// Keep the driver's answer from the caller until the trap is released.
    HoldReply,
    /// Answer with this code, and never tell the driver.
    Fail(Code),
    Delay(
        #[serde(with = "humantime_serde")]
        #[schemars(with = "String")]
        Duration,
    ),
    /// Send it again after the driver has answered.
    Repeat,
    /// Send it twice at once.
    Overlap,
    /// Let the driver do the work, and tell the caller `DeadlineExceeded`.
    DropReply,
    /// Let the driver do the work, and kill it before its answer gets out.
    KillPlugin,
    /// Cancel it, and tell the caller `DeadlineExceeded`, if the driver takes longer than this.
    TimeOut(
        #[serde(with = "humantime_serde")]
        #[schemars(with = "String")]
        Duration,
    ),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// The pod has more writes acknowledged.
    Writes(String),
    /// The pod has read its volume, as each does first.
    Read(String),
    /// Kubernetes has said why the pod must wait, or the pod writes.
    Decided(String),
    /// The restarted kubelet has dealt with the pod's volume.
    Reconciled(String),
    /// The pod is gone from the API, and from its node.
    CleanedUp(String),
    Bound(String),
    Lost(String),
    Available(String),
    Scrubbing(String),
    /// This many static pairs are bound, and no binding is half done.
    Matched(usize),
    /// The claim or the PV has an event.
    Explained(String),
    /// The PV, claim or pod has had this many warnings since the last fault began.
    Warned {
        about: String,
        times: usize,
    },
    /// For what Kubernetes does, or must not do, only after a fixed time.
    Elapsed(
        #[serde(with = "humantime_serde")]
        #[schemars(with = "String")]
        Duration,
    ),
    Unstaged(String),
    Released(String),
    Reclaimed(String),
    Expanded(String),
    SnapshotReady(String),
    Ready(Role),
    NotReady(Role),
    /// The trap on this method has caught a call.
    Trapped(Method),
    /// A call of this method has been answered since the last fault began.
    Answered(Method),
    /// The same, where the fault should have made the call fail.
    Hindered(Method),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Link {
    Api,
    Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Filesystem {
    Ext4,
    Xfs,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Component {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    /// Whichever binds, attaches and protects.
    StorageController,
}

/// What the storage controller watches, by the API's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Watch {
    Pods,
    Nodes,
    #[serde(rename = "claims")]
    PersistentVolumeClaims,
    #[serde(rename = "volumes")]
    PersistentVolumes,
    #[serde(rename = "attachments")]
    VolumeAttachments,
}

/// Something in the way of the storage controller's own work.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    /// No folder of the `host-path` class can be made.
    #[strum(to_string = "the provisioner fails")]
    Provisioner,
    #[strum(to_string = "the scrubber of {0} fails")]
    ScrubberFails(String),
    #[strum(to_string = "the scrubber of {0} hangs")]
    ScrubberHangs(String),
}

/// The driver's controller plugin, or its node plugin on a node.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Plugin {
    Controller,
    A,
    B,
}

impl Role {
    pub fn site(self) -> Site {
        if self == Role::Second { Site::Second } else { Site::First }
    }
}

impl Plugin {
    pub fn node(self) -> Option<Role> {
        match self {
            Plugin::Controller => None,
            Plugin::A => Some(Role::A),
            Plugin::B => Some(Role::B),
        }
    }
}
