//! Asking a plugin what it is.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use volquake_csi::{Capabilities, Client, Status, controller, identity, node};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// Whether it answers `CreateVolume`.
    pub provisions: bool,
    /// Whether it answers `ControllerPublishVolume`.
    pub publishes: bool,
    /// Whether it answers `NodeStageVolume`.
    pub stages: bool,
}

pub(crate) async fn describe(socket: &Path) -> Result<Description> {
    let folder = fs_err::File::open(socket.parent().unwrap_or(socket))?.into_file();
    let plugin = Client::new(&crate::server::short_path(&folder, socket.file_name().unwrap_or_default()));
    let info = plugin.call(identity::GetPluginInfo {}).await?;
    // A socket need not serve both services.
    let of_controller = plugin.call(controller::ControllerGetCapabilities {}).await;
    let of_node = plugin.call(node::NodeGetCapabilities {}).await;
    let has = |answer: &Result<Capabilities, Status>, wanted| {
        answer.as_ref().is_ok_and(|all| {
            all.capabilities.iter().any(|capability| capability.rpc.as_ref().is_some_and(|rpc| rpc.value == wanted))
        })
    };
    Ok(Description {
        name: info.name,
        version: info.vendor_version,
        provisions: has(&of_controller, controller::CREATE_DELETE_VOLUME),
        publishes: has(&of_controller, controller::PUBLISH_UNPUBLISH_VOLUME),
        stages: has(&of_node, node::STAGE_UNSTAGE_VOLUME),
    })
}
