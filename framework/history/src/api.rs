//! Kubernetes objects, cut down to the fields that rules read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

/// Where an object is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Life {
    #[default]
    Live,
    Terminating,
    Gone,
}

/// Which cluster of the scenario an object is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Site {
    #[default]
    First,
    Second,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
pub enum Policy {
    #[default]
    #[serde(alias = "delete")]
    Delete,
    #[serde(alias = "retain")]
    Retain,
    #[serde(alias = "recycle")]
    Recycle,
}

/// A PersistentVolumeClaim. Its name is the scenario's name for the volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub uid: String,
    pub name: String,
    pub site: Site,
    pub life: Life,
    pub phase: String,
    pub pv: Option<String>,
    pub bytes: u64,
    /// Whether it bears the mark of a completed binding.
    #[serde(default)]
    pub was_bound: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClaimRef {
    pub name: String,
    pub uid: Option<String>,
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pv {
    pub uid: String,
    pub name: String,
    pub site: Site,
    pub life: Life,
    pub phase: String,
    /// The driver's id for the volume, or its folder.
    pub handle: String,
    #[serde(default)]
    pub host_path: bool,
    pub policy: Policy,
    pub claim: Option<ClaimRef>,
}

/// A workload pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub uid: String,
    /// The scenario's name for it, which a StatefulSet's successive pods share.
    pub name: String,
    pub site: Site,
    pub life: Life,
    pub node: Option<String>,
    pub volume: String,
    pub read_only: bool,
}

/// A pod of the driver under test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriverPod {
    pub uid: String,
    pub name: String,
    pub life: Life,
    pub node: Option<String>,
    pub ready: bool,
    pub restarts: u32,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub uid: String,
    pub life: Life,
    pub pv: String,
    pub node: String,
    pub attached: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub life: Life,
    pub ready: bool,
    #[serde(default)]
    pub out_of_service: bool,
}

/// The pod that empties a volume under the Recycle policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scrubber {
    pub uid: String,
    pub life: Life,
    pub pv: String,
    pub running: bool,
}

/// A VolumeSnapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub uid: String,
    pub name: String,
    pub life: Life,
    pub ready: bool,
}

/// A Kubernetes event. It is recorded each time that it recurs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// The UID of the object that it is about.
    pub object: String,
    pub reason: String,
    pub message: String,
    #[serde(default)]
    pub count: u32,
}
