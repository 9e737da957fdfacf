//! The `sandbox` provider: machines made of Linux namespaces on this host, on a network with no route out.

mod gateway;
mod init;
mod lab;
mod machine;
mod node;
mod rootfs;
mod unpacked;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::Result;
use async_trait::async_trait;
pub use init::init;
use tokio::sync::OnceCell;
pub(crate) use {gateway::SWITCH, machine::Machine};

pub use crate::bootstrap::{DEFAULT_VERSION, Release};
use crate::{
    Backend, Lab, Provider, Timers,
    bootstrap::{BIN, IMAGES},
    controller::StorageController,
    host::Estate,
    image::Images,
    vm::Guests,
};

pub struct Settings {
    pub estate: Arc<Estate>,
    pub release: Release,
    pub timers: Timers,
    /// How many times slower than usual the nodes are.
    pub slowness: u32,
    pub images: Images,
    /// More image archives for every node to import.
    pub archives: Vec<PathBuf>,
    /// Networks outside the sandbox that it may reach by TCP.
    pub allowed: Vec<ipnet::Ipv4Net>,
    /// How many volumes a node may hold at once.
    pub volumes: usize,
    /// For the `vm` provider, whose workers are guests on the sandbox's network.
    pub guests: Option<Guests>,
}

impl Settings {
    /// The host's files that a worker needs, each with its path there.
    pub(crate) fn files(&self) -> Vec<(PathBuf, PathBuf)> {
        let programs = self.release.programs.iter().map(|(name, path)| (path.clone(), Path::new(BIN).join(name)));
        programs.chain(self.archives().map(|(name, path)| (path.clone(), Path::new(IMAGES).join(name)))).collect()
    }

    /// The name that each image archive has on the nodes, and its path on the host.
    fn archives(&self) -> impl Iterator<Item = (String, &PathBuf)> {
        let all = std::iter::once(&self.images.archive).chain(&self.archives);
        all.enumerate()
            .map(|(number, path)| (format!("{number}-{}", path.file_name().unwrap_or_default().display()), path))
    }
}

pub struct Sandbox {
    settings: Arc<Settings>,
    labs: AtomicUsize,
    /// The disk with the images, once a node has asked for it.
    unpacked: Arc<OnceCell<u32>>,
}

impl Sandbox {
    pub fn new(settings: Settings) -> Self {
        Sandbox { settings: Arc::new(settings), labs: AtomicUsize::new(0), unpacked: Arc::default() }
    }
}

#[async_trait]
impl Provider for Sandbox {
    async fn lab(&self, backend: Option<&Backend>, controller: &StorageController) -> Result<Arc<dyn Lab>> {
        let name = format!("lab-{}", self.labs.fetch_add(1, Ordering::Relaxed));
        Ok(Arc::new(lab::SandboxLab::new(self, name, backend, controller.clone()).await?))
    }
}
