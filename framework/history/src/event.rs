//! The lines of a history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::*;

/// The version of the history format that this release writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub t: At,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Begin(Begin),
    Step(String),
    /// Steps that did not run, for want of a capability.
    LeftOut(Lack),
    Volume(Volume),
    Order(Order),
    Fault(Fault),
    Healed(Fault),

    Claim(Claim),
    Pv(Pv),
    Pod(Pod),
    DriverPod(DriverPod),
    Attachment(Attachment),
    Node(Node),
    Snapshot(Snapshot),
    Scrubber(Scrubber),
    Warning(Warning),
    /// An event of type Normal about a claim or a PV.
    Notice(Warning),
    /// The named watch listed its objects again, so states in between may be missing.
    WatchGap(String),

    Mounts {
        node: String,
        mounts: Vec<Mount>,
    },
    Survey {
        node: String,
        survey: Survey,
    },
    Inventory(Inventory),
    /// The folders that the storage controller has provisioned.
    Folders(Vec<String>),
    Ownership {
        session: usize,
        found: Ownership,
    },
    /// A read-only filesystem check. `errors` holds its output if it found any.
    FsCheck {
        session: usize,
        errors: Option<String>,
    },

    /// The size of the named volume as its pod sees it.
    Size {
        volume: String,
        bytes: u64,
    },
    Session(Session),
    Write(Write),
    Read(Read),

    Call(Call),
    Reply(Reply),
    /// A trap has caught a call of this method.
    Trapped(Method),
    /// A plugin on the named node has begun to listen.
    PluginUp(String),
    /// Calls to the driver on the named node may have missed the proxy.
    CallGap(String),

    /// The runner stopped waiting for this goal.
    Deadline(Goal),
    /// A machine or a process went down by itself. What follows proves nothing.
    Crash(String),
    /// The harness could not go on.
    Trouble(String),
    End,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Begin {
    pub format: u32,
    pub scenario: String,
    pub tags: Vec<String>,
    pub known: Option<Hazard>,
    /// Whether the driver has an attach step.
    pub attaches: bool,
    /// Whether another storage controller stands in for Kubernetes' own.
    #[serde(default)]
    pub other_controller: bool,
}

/// A capability that the driver or the provider lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lack {
    pub capability: String,
    pub reason: String,
}

/// A request of the scenario that permits what would otherwise be a breach. It is recorded before it is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// Delete the pod with this UID, gracefully.
    DeletePod(String),
    ForceDeletePod(String),
    /// Delete the claim with this UID.
    DeleteClaim(String),
    /// Take the protection off the claim or the PV with this UID.
    Unprotect(String),
    /// Give the named volume the Delete policy.
    Dispose(String),
    /// Fill the named volume, so that it may refuse writes.
    Fill(String),
    Free(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FaultKind {
    StopKubelet,
    KillKubelet,
    PowerOff,
    CutApi,
    CutStorage,
    Freeze,
    OutOfService,
    DeleteNode,
    KillPod,
    KillControlPlane,
    KillPlugin,
    RollPlugin,
    HoldOpen,
    Backend,
    Trap,
    KillController,
    LagController,
    RivalController,
    Obstacle,
    SwapSubPath,
    Flood,
}

/// A fault that only the backend's owner can inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Hook {
    FailReads,
    LagStatus,
}

/// A fault, recorded before it is injected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// The node, or else the pod, process, hook or call, that it hits.
    pub target: String,
}

/// A volume mount that a node's kubelet can see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    pub source: String,
    pub fs: String,
}

/// What a node holds besides mounts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The UIDs that have a directory under the kubelet's `pods`.
    pub pod_dirs: Vec<String>,
    pub devices: Vec<String>,
}

/// The volumes that the backend listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub began: At,
    pub volumes: Vec<Asset>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Asset {
    pub handle: String,
    pub name: String,
}
