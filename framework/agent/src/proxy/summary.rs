//! What the history keeps of a call.

use serde::{Deserialize, Serialize};
use volquake_csi::{controller::*, node::*};
use volquake_history::Method;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub method: Method,
    pub subject: String,
    /// The driver's own id for the node, in a controller call.
    pub node_id: Option<String>,
    pub path: Option<String>,
    pub staged: bool,
    pub digest: u32,
}

pub(super) fn method(path: &str) -> Option<Method> {
    path.strip_prefix("/csi.v1.")?.split_once('/')?.1.parse().ok()
}

/// The message in an uncompressed gRPC body, which starts with a flag byte and a 4-byte length.
fn message<M: prost::Message + Default>(body: &[u8]) -> Option<M> {
    M::decode(body.strip_prefix(&[0])?.get(4..)?).ok()
}

pub(super) fn of_request(method: Method, body: &[u8]) -> Option<Summary> {
    macro_rules! summarise {
        ($type:ty, |$request:ident| { $($field:ident: $value:expr),* }) => {{
            let $request: $type = message(body)?;
            // Encoding again drops the secrets, and puts maps in order.
            let digest = crc32fast::hash(&prost::Message::encode_to_vec(&$request));
            let blank = Summary { method, subject: String::new(), node_id: None, path: None, staged: false, digest };
            Summary { $($field: $value,)* ..blank }
        }};
    }
    Some(match method {
        Method::CreateVolume => summarise!(CreateVolume, |r| { subject: r.name }),
        Method::DeleteVolume => summarise!(DeleteVolume, |r| { subject: r.volume_id }),
        Method::ControllerPublishVolume => {
            summarise!(ControllerPublishVolume, |r| { subject: r.volume_id, node_id: Some(r.node_id) })
        }
        Method::ControllerUnpublishVolume => {
            summarise!(ControllerUnpublishVolume, |r| { subject: r.volume_id, node_id: Some(r.node_id) })
        }
        Method::ControllerExpandVolume => summarise!(ControllerExpandVolume, |r| { subject: r.volume_id }),
        Method::CreateSnapshot => summarise!(CreateSnapshot, |r| { subject: r.name }),
        Method::DeleteSnapshot => summarise!(DeleteSnapshot, |r| { subject: r.snapshot_id }),
        Method::NodeStageVolume => {
            summarise!(NodeStageVolume, |r| { subject: r.volume_id, path: Some(r.staging_target_path) })
        }
        Method::NodeUnstageVolume => {
            summarise!(NodeUnstageVolume, |r| { subject: r.volume_id, path: Some(r.staging_target_path) })
        }
        Method::NodePublishVolume => summarise!(NodePublishVolume, |r| {
            subject: r.volume_id, path: Some(r.target_path), staged: !r.staging_target_path.is_empty()
        }),
        Method::NodeUnpublishVolume => {
            summarise!(NodeUnpublishVolume, |r| { subject: r.volume_id, path: Some(r.target_path) })
        }
        Method::NodeExpandVolume => {
            summarise!(NodeExpandVolume, |r| { subject: r.volume_id, path: Some(r.volume_path) })
        }
    })
}

/// The id of what a successful `CreateVolume` or `CreateSnapshot` made.
pub(super) fn created(method: Method, reply: &[u8]) -> Option<String> {
    match method {
        Method::CreateVolume => Some(message::<OneVolume>(reply)?.volume?.volume_id),
        Method::CreateSnapshot => Some(message::<OneSnapshot>(reply)?.snapshot?.snapshot_id),
        _ => None,
    }
}
