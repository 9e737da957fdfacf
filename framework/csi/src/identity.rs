//! The Identity service.

use prost::Message;

use crate::*;

service!("csi.v1.Identity" {
    GetPluginInfo -> PluginInfo,
    GetPluginCapabilities -> PluginCapabilities,
    Probe -> Empty,
});

pub const CONTROLLER_SERVICE: i32 = 1;
pub const ONLINE_EXPANSION: i32 = 1;

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginInfo {}

#[derive(Clone, PartialEq, Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub vendor_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginCapabilities {}

#[derive(Clone, PartialEq, Message)]
pub struct PluginCapabilities {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<PluginCapability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PluginCapability {
    #[prost(message, optional, tag = "1")]
    pub service: Option<Kind>,
    #[prost(message, optional, tag = "2")]
    pub volume_expansion: Option<Kind>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Probe {}
