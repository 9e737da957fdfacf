//! The programs that Volquake starts for itself, on the host, on nodes and in pods.

use std::{os::fd::AsFd, path::PathBuf};

use anyhow::Result;
use volquake_agent::workload::{self, Target};

#[derive(clap::Subcommand)]
pub enum Internal {
    /// Clean up after a run if it dies
    Guard { folder: PathBuf },
    /// Be the first process of a sandbox machine
    Init { spec: String },
    /// Serve the runner on the socket that is standard input
    Agent,
    Workload {
        #[arg(long)]
        nonce: u64,
        #[arg(long)]
        block: bool,
    },
    Pause,
    SnapshotController,
}

fn block_on(program: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(program)
}

impl Internal {
    pub fn run(self) -> Result<()> {
        match self {
            Internal::Guard { folder } => volquake_cluster::host::guard(&folder),
            Internal::Init { spec } => volquake_cluster::sandbox::init(&spec),
            Internal::Agent => block_on(async {
                let listener = std::os::unix::net::UnixListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
                listener.set_nonblocking(true)?;
                volquake_agent::serve(listener.try_into()?, "/var/lib/kubelet".into()).await
            }),
            Internal::Workload { nonce, block } => block_on(workload::run(Target::new("/data".into(), block, nonce), "/control".into())),
            Internal::Pause => block_on(workload::pause()),
            Internal::SnapshotController => block_on(volquake_cluster::snapshots::control()),
        }
    }
}
