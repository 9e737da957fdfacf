//! The vocabulary of scenarios. A step only acts or waits: the rules do all the judging.

mod needs;
mod parts;

use std::{fmt, time::Duration};

pub use parts::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;
use volquake_history::{Hook, Method};

use crate::Capability;

/// The name of the volume, and of its pod, that rides along in every scenario.
pub const BYSTANDER: &str = "bystander";
/// The start of the names of pods that read a volume back and write nothing.
pub const VERIFIER: &str = "verify-";

/// A node, by its part in the scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Step {
    Claim(NewClaim),
    DeleteClaim(String),
    /// A volume's PV, or one that a `pv` step made.
    DeletePv(String),
    /// These two also take the protection off.
    ForceDeleteClaim(String),
    ForceDeletePv(String),
    Pv(NewPv),
    /// Makes what the volume's `claim` step withheld.
    Submit(String),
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
    Populate {
        pod: String,
        files: u32,
    },
    Audit(String),
    Flood(String),
    Calm(String),
    SwapSubPath(String),
    RestoreSubPath(String),

    StopKubelet(Role),
    KillKubelet(Role),
    StartKubelet(Role),
    RestartKubelet(Role),
    SyncDisk(Role),
    PowerOff(Role),
    ShutDown(Role),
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
    KillController {
        #[serde(rename = "after-writes")]
        after_writes: usize,
        times: usize,
    },
    SpareController,
    LagController {
        watch: Watch,
        /// With none, the watch stalls.
        #[serde(default, with = "humantime_serde", skip_serializing_if = "is_default")]
        #[schemars(with = "Option<String>")]
        by: Option<Duration>,
    },
    CatchUp(Watch),
    StartRival,
    StopRival,
    Obstruct(Obstacle),
    Clear(Obstacle),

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
    /// Reading a file replaces it with that many copies of its steps, in which `$n` is the copy's number.
    Each {
        count: usize,
        steps: Vec<Step>,
    },
}

/// The step as one line of YAML.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let json = serde_json::to_string(self).map_err(|_| fmt::Error)?;
        f.write_str(&json[1..json.len() - 1].replace('"', "").replace(':', ": ").replace(',', ", "))
    }
}
