//! The kubelet's plugin registration service.

use prost::Message;

use crate::*;

service!("pluginregistration.Registration" {
    GetInfo -> Info,
    NotifyRegistrationStatus -> Empty,
});

#[derive(Clone, PartialEq, Message)]
pub struct GetInfo {}

#[derive(Clone, PartialEq, Message)]
pub struct Info {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, repeated, tag = "4")]
    pub supported_versions: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NotifyRegistrationStatus {
    #[prost(bool, tag = "1")]
    pub plugin_registered: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}
