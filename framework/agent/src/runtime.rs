//! The node's container runtime, by the one CRI call that a kubelet needs to start.

use std::path::Path;

use anyhow::Result;
use volquake_csi::{Client, Rpc};

#[derive(prost::Message)]
struct Version {}

impl Rpc for Version {
    const PATH: &'static str = "/runtime.v1.RuntimeService/Version";
    type Reply = ();
}

/// containerd listens a moment before it serves CRI, and a kubelet that asks in between exits.
pub async fn ping(socket: &Path) -> Result<()> {
    Ok(Client::new(socket).call(Version {}).await?)
}
