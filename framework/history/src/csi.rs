//! CSI calls as the proxy records them. Secrets, parameters and contexts are never part of a record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// The calls that change a volume's state.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, Serialize, Deserialize, JsonSchema,
)]
pub enum Method {
    CreateVolume,
    DeleteVolume,
    ControllerPublishVolume,
    ControllerUnpublishVolume,
    ControllerExpandVolume,
    CreateSnapshot,
    DeleteSnapshot,
    NodeStageVolume,
    NodeUnstageVolume,
    NodePublishVolume,
    NodeUnpublishVolume,
    NodeExpandVolume,
}

impl Method {
    /// The call that undoes this one, or that this one undoes.
    pub fn opposite(self) -> Option<Method> {
        use Method::*;
        [
            (CreateVolume, DeleteVolume),
            (CreateSnapshot, DeleteSnapshot),
            (ControllerPublishVolume, ControllerUnpublishVolume),
            (NodeStageVolume, NodeUnstageVolume),
            (NodePublishVolume, NodeUnpublishVolume),
        ]
        .into_iter()
        .find_map(|(a, b)| (a == self).then_some(b).or((b == self).then_some(a)))
    }

    pub fn is_node_call(self) -> bool {
        use Method::*;
        matches!(self, NodeStageVolume | NodeUnstageVolume | NodePublishVolume | NodeUnpublishVolume | NodeExpandVolume)
    }
}

/// A gRPC status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, strum::FromRepr, Serialize, Deserialize, JsonSchema)]
#[repr(i32)]
pub enum Code {
    Ok,
    Cancelled,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}

impl Code {
    /// Whether the answer means "ask again", and says nothing of the outcome.
    pub fn is_transient(self) -> bool {
        matches!(self, Code::Cancelled | Code::DeadlineExceeded | Code::Aborted | Code::Unavailable)
    }
}

/// A call, recorded before the driver receives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: usize,
    pub method: Method,
    /// The volume's handle, or the name of what `CreateVolume` and `CreateSnapshot` make, or the snapshot's id.
    pub subject: String,
    /// The node that the call acts on.
    pub node: Option<String>,
    /// The staging or target path.
    pub path: Option<String>,
    /// Whether a `NodePublishVolume` names a staging path.
    pub staged: bool,
    /// Equal for calls with equal arguments.
    pub digest: u32,
}

/// The answer to a call, recorded before the caller receives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub call: usize,
    pub code: Code,
    pub message: String,
    /// The id of the volume or snapshot that the call made.
    pub created: Option<String>,
    /// Whether the proxy answered in the driver's place.
    pub injected: bool,
}
