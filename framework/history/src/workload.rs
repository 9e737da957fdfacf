//! What pods wrote and read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::At;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Access {
    #[default]
    ReadWriteOnce,
    ReadWriteOncePod,
    ReadWriteMany,
}

/// A volume of the scenario. It keeps its name when it moves to another cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub name: String,
    pub access: Access,
    pub block: bool,
    pub origin: Option<Origin>,
    #[serde(default)]
    pub supply: Supply,
}

/// Where a claim's PV comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Supply {
    #[default]
    Driver,
    /// The scenario makes PVs itself.
    Static,
    /// The storage controller makes a folder on its own machine, where no pod runs.
    HostPath,
}

/// The files in a pod's volume, and how many of them its group cannot use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ownership {
    pub group: u32,
    pub files: u64,
    pub strays: u64,
}

/// The source of a clone or of a restored snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub volume: String,
    /// When the copy was asked for. It must hold every write acknowledged by then.
    pub asked: At,
}

/// One run of a pod's container, with its volume open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: usize,
    /// The pod's UID.
    pub pod: String,
    /// The scenario's name for the pod.
    pub name: String,
    pub node: String,
    pub volume: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// `fsync` returned success.
    Acked,
    /// The volume had no room.
    Full,
    Failed(String),
    /// No answer came.
    Unknown,
}

/// One record written to one slot. Only an acknowledged write must survive; any other may or may not have landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    pub session: usize,
    /// The record's number, unique in the scenario and rising with time.
    pub record: u64,
    pub slot: u32,
    pub began: At,
    pub outcome: Outcome,
}

/// What a read of every slot found. Slots that are not listed held no record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Pairs of slot and record number.
    pub records: Vec<(u32, u64)>,
    /// Slots with a record that fails its checksum.
    pub torn: Vec<u32>,
    /// Slots with a sound record of another scenario.
    pub foreign: Vec<u32>,
}

/// A read that bypassed the page cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub session: usize,
    pub began: At,
    /// The highest record number given out when the read ended.
    pub last_record: u64,
    pub result: Result<Contents, String>,
}
