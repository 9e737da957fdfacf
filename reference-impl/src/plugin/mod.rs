//! The CSI plugin. Every call is idempotent, and none depends on what an earlier process knew.

mod controller;
mod filesystem;
mod locks;
mod mounts;
mod node;
mod sweep;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use futures::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use volquake_csi::{identity::*, registration::*, *};

use crate::{DRIVER_NAME, store};

#[derive(clap::Args)]
pub struct Options {
    /// The socket to serve, as unix://PATH
    #[arg(long)]
    endpoint: String,
    /// Serve the Controller service
    #[arg(long)]
    controller: bool,
    /// Serve the Node service, under this name
    #[arg(long)]
    node: Option<String>,
    /// Whether volumes are attached by the controller. If not, a node takes a lease when it stages
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    attach: bool,
    /// Register with the kubelet that has this root folder, and sweep its orphaned pod folders
    #[arg(long, requires = "node")]
    kubelet_root: Option<PathBuf>,
    /// The filesystem for a volume that names none
    #[arg(long, default_value = "ext4")]
    default_fs: String,
}

struct Plugin {
    options: Options,
    store: store::Client,
    locks: locks::Locks,
    /// Only defects keep state here.
    memory: Mutex<HashMap<String, String>>,
}

impl Plugin {
    fn socket(&self) -> &Path {
        Path::new(self.options.endpoint.trim_start_matches("unix://"))
    }
}

pub(crate) async fn serve(options: Options, store: store::Client) -> Result<()> {
    let plugin = Arc::new(Plugin { options, store, locks: Default::default(), memory: Default::default() });
    let mut router = Router::new(plugin.clone())
        .route(|_, _: GetPluginInfo| {
            Ok(PluginInfo { name: DRIVER_NAME.into(), vendor_version: env!("CARGO_PKG_VERSION").into() })
        })
        .route(|_, _: Probe| Ok(Empty {}))
        .route(|_, _: GetPluginCapabilities| {
            let service =
                PluginCapability { service: Some(Kind { value: CONTROLLER_SERVICE }), volume_expansion: None };
            let expansion =
                PluginCapability { service: None, volume_expansion: Some(Kind { value: ONLINE_EXPANSION }) };
            Ok(PluginCapabilities { capabilities: vec![service, expansion] })
        });
    if plugin.options.controller {
        router = controller::routes(router);
    }
    if let Some(node) = plugin.options.node.clone() {
        // The kubelet asks for the node's id only once, so that answer must not wait for the store.
        let store = plugin.store.clone();
        std::thread::spawn(move || {
            while let Err(error) = store.call::<bool>(store::Request::Register(node.clone())) {
                tracing::warn!("{error}");
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
        });
        router = node::routes(router);
    }
    plugin.socket().parent().map(fs_err::create_dir_all).transpose()?;
    let mut tasks = vec![async { anyhow::Ok(router.serve(plugin.socket()).await?) }.boxed()];
    if let (Some(root), Some(node)) = (&plugin.options.kubelet_root, &plugin.options.node) {
        tasks.push(register(plugin.clone(), root).boxed());
        tasks.push(sweep::run(root, node).boxed());
    }
    try_join_all(tasks).await.map(drop)
}

/// The kubelet finds plugins by the sockets in its registry folder.
async fn register(plugin: Arc<Plugin>, kubelet_root: &Path) -> Result<()> {
    let router = Router::new(plugin)
        .route(|plugin, _: GetInfo| {
            let endpoint = plugin.socket().to_string_lossy().into_owned();
            Ok(Info {
                kind: "CSIPlugin".into(),
                name: DRIVER_NAME.into(),
                endpoint,
                supported_versions: vec!["1.0.0".into()],
            })
        })
        .route(|_, status: NotifyRegistrationStatus| {
            if !status.plugin_registered {
                // The kubelet tries again only when the socket is new.
                tracing::error!("the kubelet did not register the plugin: {}", status.error);
                std::process::exit(1);
            }
            Ok(Empty {})
        });
    Ok(router.serve(&kubelet_root.join(format!("plugins_registry/{DRIVER_NAME}-reg.sock"))).await?)
}

impl From<store::Error> for Status {
    fn from(error: store::Error) -> Status {
        use store::Error::*;
        let code = match error {
            NotFound(_) => Code::NotFound,
            Conflict(_) => Code::AlreadyExists,
            InUse(_) | Fenced => Code::FailedPrecondition,
            Size => Code::OutOfRange,
            Denied => Code::PermissionDenied,
            Broken(_) => Code::Internal,
            Unreachable(_) => Code::Unavailable,
        };
        Status::new(code, error.to_string())
    }
}

fn internal(error: impl Into<anyhow::Error>) -> Status {
    Status::internal(format!("{:#}", error.into()))
}

/// Fails unless every named field has a value.
fn require(fields: &[(&str, &str)]) -> Result<(), Status> {
    fields
        .iter()
        .find(|(_, value)| value.is_empty())
        .map_or(Ok(()), |(name, _)| Err(Status::invalid_argument(format!("{name} is missing"))))
}

/// A volume capability that the driver supports.
struct Use {
    /// Nothing for a raw block volume.
    mount: Option<MountVolume>,
    mode: i32,
}

impl Use {
    fn of(capability: Option<&VolumeCapability>) -> Result<Use, Status> {
        let capability = capability.filter(|capability| capability.block.is_some() || capability.mount.is_some());
        let capability = capability.ok_or_else(|| Status::invalid_argument("volume_capability is missing"))?;
        let usage =
            Use { mount: capability.mount.clone(), mode: capability.access_mode.as_ref().map_or(0, |mode| mode.value) };
        match &usage.mount {
            Some(_) if usage.is_shared() => {
                Err(Status::invalid_argument("only a raw block volume can be on several nodes"))
            }
            Some(mount) if !["", "ext4", "xfs"].contains(&mount.fs_type.as_str()) => {
                Err(Status::invalid_argument("fs_type must be ext4 or xfs"))
            }
            _ => Ok(usage),
        }
    }

    fn is_shared(&self) -> bool {
        (access_mode::MULTI_NODE_READER_ONLY..=access_mode::MULTI_NODE_MULTI_WRITER).contains(&self.mode)
    }
}
