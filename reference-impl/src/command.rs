//! The programs of the reference implementation.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};

use strum::IntoEnumIterator;

use crate::{
    Defect, controller, device, plugin, sidecar,
    store::{self, Fault, Request},
};

#[derive(Args)]
pub struct Store {
    /// The block store's address
    #[arg(long = "store", env = "VOLQUAKE_BACKEND")]
    address: String,
    #[arg(long, env = "VOLQUAKE_STORE_SECRET", hide_env_values = true)]
    secret: String,
}

impl Store {
    fn client(self) -> store::Client {
        store::Client { address: self.address, secret: self.secret }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the block store
    Store {
        #[arg(long)]
        listen: SocketAddr,
        #[arg(long)]
        folder: PathBuf,
        /// The secret that may do anything
        #[arg(long, env = "VOLQUAKE_STORE_SECRET", hide_env_values = true)]
        secret: String,
        /// The secret that may only use an attachment or a lease
        #[arg(long, env = "VOLQUAKE_NODE_SECRET", hide_env_values = true)]
        node_secret: String,
    },
    /// Print the store's volumes, one per line
    ListVolumes(Store),
    /// Print the names of the driver's defects
    Defects,
    /// Start or stop a fault in the store
    Fault {
        fault: Fault,
        #[arg(long)]
        stop: bool,
        #[command(flatten)]
        store: Store,
    },
    /// Serve the CSI plugin
    Plugin {
        #[command(flatten)]
        options: plugin::Options,
        #[command(flatten)]
        store: Store,
    },
    /// Provision, attach, expand and snapshot through a controller plugin, as the upstream sidecars do
    Sidecar {
        #[arg(long)]
        csi_address: PathBuf,
    },
    /// Bind, reclaim, protect and attach volumes, in place of four controllers of kube-controller-manager
    StorageController(controller::Options),
    /// Serve one volume to a loop device. The node plugin starts this
    Device {
        attachment: String,
        #[command(flatten)]
        store: Store,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        match self {
            Command::Store { listen, folder, secret, node_secret } => store::serve(listen, folder, secret, node_secret),
            Command::ListVolumes(store) => {
                let volumes: Vec<store::Volume> = store.client().call(Request::List)?;
                volumes.iter().for_each(|volume| println!("{} {}", volume.id, volume.name));
                Ok(())
            }
            Command::Defects => {
                Defect::iter().filter(|defect| !defect.is_in_controller()).for_each(|defect| println!("{defect}"));
                Ok(())
            }
            Command::Fault { fault, stop, store } => Ok(store.client().call(Request::SetFault { fault, on: !stop })?),
            Command::Plugin { options, store } => {
                runtime()?.block_on(until_terminated(plugin::serve(options, store.client())))
            }
            Command::Sidecar { csi_address } => runtime()?.block_on(until_terminated(sidecar::run(csi_address))),
            Command::StorageController(options) => runtime()?.block_on(until_terminated(controller::run(options))),
            Command::Device { attachment, store } => device::serve(serde_json::from_str(&attachment)?, store.client()),
        }
    }
}

/// Ends the process at SIGTERM. Every operation can be taken up again, so none is waited for.
async fn until_terminated(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = terminate.recv() => std::process::exit(0),
    }
}
