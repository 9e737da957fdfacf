//! Messages that several services share.

use prost::Message;

pub type Map = std::collections::BTreeMap<String, String>;

/// Values of [`Kind`] in [`VolumeCapability::access_mode`].
pub mod access_mode {
    pub const MULTI_NODE_READER_ONLY: i32 = 3;
    pub const MULTI_NODE_MULTI_WRITER: i32 = 5;
    pub const SINGLE_NODE_SINGLE_WRITER: i32 = 6;
    pub const SINGLE_NODE_MULTI_WRITER: i32 = 7;
}

#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

/// Any message whose one field is an enumeration.
#[derive(Clone, PartialEq, Message)]
pub struct Kind {
    #[prost(int32, tag = "1")]
    pub value: i32,
}

/// The reply to `ControllerGetCapabilities` and `NodeGetCapabilities`.
#[derive(Clone, PartialEq, Message)]
pub struct Capabilities {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<Capability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Capability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<Kind>,
}

#[derive(Clone, PartialEq, Message)]
pub struct VolumeCapability {
    #[prost(message, optional, tag = "1")]
    pub block: Option<Empty>,
    #[prost(message, optional, tag = "2")]
    pub mount: Option<MountVolume>,
    #[prost(message, optional, tag = "3")]
    pub access_mode: Option<Kind>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MountVolume {
    #[prost(string, tag = "1")]
    pub fs_type: String,
    #[prost(string, repeated, tag = "2")]
    pub mount_flags: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CapacityRange {
    #[prost(int64, tag = "1")]
    pub required_bytes: i64,
    #[prost(int64, tag = "2")]
    pub limit_bytes: i64,
}

impl Capabilities {
    pub fn of(values: &[i32]) -> Self {
        Capabilities { capabilities: values.iter().map(|&value| Capability { rpc: Some(Kind { value }) }).collect() }
    }
}
