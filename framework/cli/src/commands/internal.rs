//! The programs that Volquake starts for itself, on the host, on nodes and in pods.

use std::{net::IpAddr, os::fd::AsFd, path::PathBuf, time::Duration};

use anyhow::Result;
use volquake_agent::{
    Server,
    workload::{self, Target},
};
use volquake_cluster::{host::Cache, remote, vm};

use crate::block_on;

#[derive(clap::Subcommand)]
pub enum Internal {
    /// Clean up after a run if it dies
    Guard {
        folder: PathBuf,
    },
    /// Be the first process of a sandbox machine
    Init {
        spec: String,
    },
    /// Serve the runner on the socket that is standard input
    Agent,
    /// Serve the runner on standard input and output, under sshd
    StdioAgent {
        kubelet_root: PathBuf,
        ssh_port: String,
    },
    /// Serve the runner from a privileged pod
    PodAgent {
        address: IpAddr,
        port: u16,
        kubelet_root: PathBuf,
    },
    /// Remove a dead run's taints
    Warden {
        namespace: String,
        seconds: u64,
    },
    GuestPower {
        monitors: PathBuf,
        node: String,
        #[arg(value_parser = ["on", "off"])]
        state: String,
    },
    Workload {
        #[arg(long)]
        nonce: u64,
        #[arg(long)]
        block: bool,
    },
    Pause,
    /// Put pinned packages in the cache, and print their folders of programs
    Fetch {
        packages: Vec<String>,
    },
    SnapshotController,
    /// Stand between the storage controller and the API server
    Tap,
    /// Empty a folder, for the Recycle policy
    Scrub {
        folder: PathBuf,
    },
    /// The fencing hook: fail unless the node is off
    IsOff {
        node: String,
    },
}

impl Internal {
    pub fn run(self) -> Result<()> {
        match self {
            Internal::Guard { folder } => volquake_cluster::host::guard(&folder),
            Internal::Init { spec } => volquake_cluster::sandbox::init(&spec),
            Internal::Agent => block_on(async {
                let listener = std::os::unix::net::UnixListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
                listener.set_nonblocking(true)?;
                Server::new("/var/lib/kubelet".into(), None).serve(listener.try_into()?).await
            }),
            Internal::StdioAgent { kubelet_root, ssh_port } => {
                let stdio = tokio::io::join(tokio::io::stdin(), tokio::io::stdout());
                block_on(Server::new(kubelet_root, ssh_port.parse().ok()).serve_multiplexed(stdio))
            }
            Internal::PodAgent { address, port, kubelet_root } => {
                remote::serve_in_pod((address, port).into(), Server::new(kubelet_root, Some(port)))
            }
            Internal::Warden { namespace, seconds } => block_on(async {
                tokio::select! {
                    failed = remote::warden(&namespace, Duration::from_secs(seconds)) => failed,
                    ended = workload::pause() => ended,
                }
            }),
            Internal::GuestPower { monitors, node, state } => {
                block_on(vm::switch_guest(&monitors, &node, state == "on"))
            }
            Internal::Workload { nonce, block } => {
                block_on(workload::run(Target::new("/data".into(), block, nonce), "/control".into()))
            }
            Internal::Fetch { packages } => packages
                .iter()
                .try_for_each(|name| Cache::open().package(name).map(|folder| crate::say(folder.display()))),
            Internal::Tap => block_on(volquake_cluster::tap::serve()),
            Internal::Scrub { folder } => Ok(workload::scrub(&folder)?),
            Internal::IsOff { node } => block_on(volquake_cluster::controller::ensure_off(&node)),
            Internal::Pause => block_on(workload::pause()),
            Internal::SnapshotController => block_on(volquake_cluster::snapshots::control()),
        }
    }
}
