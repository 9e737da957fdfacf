//! The vocabulary of scenarios. A step only acts or waits: the rules do all the judging.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use strum::Display;
use volquake_history::{Access, Code, Method, Policy, Site};

use crate::Capability;

/// The name of the volume, and of its pod, that rides along in every scenario.
pub const BYSTANDER: &str = "bystander";

/// A node, by its part in the scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    #[default]
    #[serde(alias = "A")]
    A,
    #[serde(alias = "B")]
    B,
    /// The node of the second cluster.
    Second,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Step {
    Claim(NewClaim),
    DeleteClaim(String),
    DeletePv(String),
    Export(String),
    Import(Import),
    Snapshot {
        name: String,
        volume: String,
    },
    Expand(String),
    Verify(String),

    StartPod(NewPod),
    StopPod(String),
    DeletePod(String),
    ForceDeletePod(String),
    KillPod(String),
    Fill(String),
    Free(String),
    HoldOpen(String),
    Close(String),

    StopKubelet(Role),
    KillKubelet(Role),
    StartKubelet(Role),
    RestartKubelet(Role),
    SyncDisk(Role),
    PowerOff(Role),
    PowerOn(Role),
    Freeze(Role),
    Thaw(Role),
    Cut {
        node: Role,
        from: Link,
    },
    Reconnect {
        node: Role,
        to: Link,
    },
    TaintOutOfService(Role),
    Untaint(Role),
    DeleteNode(Role),
    RestoreNode(Role),
    KillProcess(Component),

    KillPlugin(Plugin),
    RollPlugin(Plugin),
    BackendFault(Hook),
    HealBackend(Hook),
    Trap(Trap),
    Release(Method),

    Wait(Wait),
    /// Steps that are left out, and reported as such, unless the capabilities are there.
    IfCapable {
        needs: Vec<Capability>,
        steps: Vec<Step>,
    },
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Import {
    pub volume: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Site,
    /// Keep the claim's UID and the binding annotations, as a plain `kubectl get -o yaml` does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_is: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Trap {
    pub call: Method,
    pub action: Action,
    /// How many calls it catches. With none, it catches all until it is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub times: Option<usize>,
}

/// What the proxy does with a call that a trap has caught.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Keep it from the driver until the trap is released.
    Hold,
    /// Keep the driver's answer from the caller until the trap is released.
    HoldReply,
    /// Answer with this code, and never tell the driver.
    Fail(Code),
    Delay(#[serde(with = "humantime_serde")] Duration),
    /// Send it again after the driver has answered.
    Repeat,
    /// Send it twice at once.
    Overlap,
    /// Let the driver do the work, and tell the caller `DeadlineExceeded`.
    DropReply,
    /// Let the driver do the work, and kill it before its answer gets out.
    KillPlugin,
    /// Cancel it, and tell the caller `DeadlineExceeded`, if the driver takes longer than this.
    TimeOut(#[serde(with = "humantime_serde")] Duration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// The pod has more writes acknowledged.
    Writes(String),
    /// Kubernetes has said why the pod must wait, or the pod writes.
    Decided(String),
    /// The restarted kubelet has dealt with the pod's volume.
    Reconciled(String),
    /// The pod is gone from the API, and from its node.
    CleanedUp(String),
    Bound(String),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Link {
    Api,
    Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Filesystem {
    Ext4,
    Xfs,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Component {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
}

/// The driver's controller plugin, or its node plugin on a node.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Plugin {
    Controller,
    A,
    B,
}

/// A fault that only the backend's owner can inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Hook {
    FailReads,
    LagStatus,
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

impl Hook {
    pub fn capability(self) -> Capability {
        match self {
            Hook::FailReads => Capability::FailReadsHook,
            Hook::LagStatus => Capability::LagStatusHook,
        }
    }
}

impl Step {
    /// The node that the step names.
    pub fn node(&self) -> Option<Role> {
        use Step::*;
        match self {
            StopKubelet(node)
            | KillKubelet(node)
            | StartKubelet(node)
            | RestartKubelet(node)
            | SyncDisk(node)
            | PowerOff(node)
            | PowerOn(node)
            | Freeze(node)
            | Thaw(node)
            | Cut { node, .. }
            | Reconnect { node, .. }
            | TaintOutOfService(node)
            | Untaint(node)
            | DeleteNode(node)
            | RestoreNode(node)
            | StartPod(NewPod { node, .. })
            | Wait(self::Wait::Ready(node) | self::Wait::NotReady(node)) => Some(*node),
            KillPlugin(plugin) | RollPlugin(plugin) => plugin.node(),
            _ => None,
        }
    }

    /// The node that the step does something to, beyond running a pod there.
    pub fn disrupts(&self) -> Option<Role> {
        self.node().filter(|_| !matches!(self, Step::StartPod(_) | Step::Wait(_)))
    }

    /// What the step cannot run without.
    pub fn needs(&self) -> Vec<Capability> {
        use Capability as C;
        let for_call = |method: &Method| match method {
            Method::ControllerPublishVolume | Method::ControllerUnpublishVolume => {
                vec![C::Proxy, C::ControllerFaults, C::Attach]
            }
            Method::NodeStageVolume | Method::NodeUnstageVolume => vec![C::Proxy, C::Stage],
            _ if method.is_node_call() => vec![C::Proxy],
            _ => vec![C::Proxy, C::ControllerFaults],
        };
        let when = |condition: bool, capability| condition.then_some(capability);
        let mut needs = match self {
            Step::Claim(claim) => [
                when(claim.block, C::Block),
                when(claim.access == Access::ReadWriteMany, C::Rwx),
                when(claim.access == Access::ReadWriteOncePod, C::ReadWriteOncePod),
                when(claim.fs == Some(Filesystem::Ext4), C::Ext4),
                when(claim.fs == Some(Filesystem::Xfs), C::Xfs),
                when(claim.clone_of.is_some(), C::Clones),
            ]
            .into_iter()
            .flatten()
            .collect(),
            Step::Import(Import { cluster: Site::Second, .. }) => vec![C::SecondCluster],
            Step::Snapshot { .. } => vec![C::Snapshots],
            Step::Expand(_) => vec![C::Expansion],
            Step::StartPod(NewPod { stateful_set: true, .. }) => vec![C::TwoNodes],
            Step::PowerOff(_) => vec![C::Power],
            Step::Freeze(_) => vec![C::Freeze],
            Step::DeleteNode(_) => vec![C::DeleteNode],
            Step::KillProcess(_) => vec![C::ControlPlane],
            Step::Cut { .. } => vec![C::Firewall],
            Step::KillPlugin(Plugin::Controller) | Step::RollPlugin(Plugin::Controller) => {
                vec![C::Proxy, C::ControllerFaults]
            }
            Step::KillPlugin(_) | Step::RollPlugin(_) | Step::Wait(Wait::Reconciled(_)) => vec![C::Proxy],
            Step::BackendFault(hook) => vec![hook.capability(), C::ControllerFaults, C::Disrupt],
            Step::Trap(Trap { call, .. }) | Step::Wait(Wait::Answered(call) | Wait::Hindered(call)) => for_call(call),
            _ => Vec::new(),
        };
        needs.extend(when(self.disrupts().is_some() || needs.contains(&C::Proxy), C::Disrupt));
        needs.extend(when(self.node() == Some(Role::B), C::TwoNodes));
        needs.extend(when(self.node() == Some(Role::Second), C::SecondCluster));
        needs
    }
}

/// The step as one line of YAML.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let json = serde_json::to_string(self).map_err(|_| fmt::Error)?;
        f.write_str(&json[1..json.len() - 1].replace('"', "").replace(':', ": ").replace(',', ", "))
    }
}
