//! The `sandbox` provider: machines made of Linux namespaces on this host, on a network with no route out.

mod gateway;
mod init;
mod lab;
mod machine;
mod node;
mod rootfs;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::Result;
use async_trait::async_trait;
pub use init::init;
use volquake_scenario::Capability;

pub use crate::bootstrap::{DEFAULT_VERSION, Release};
use crate::{Backend, Lab, Provider, Timers, host::Estate, image::Images};

pub struct Settings {
    pub estate: Arc<Estate>,
    pub release: Release,
    pub timers: Timers,
    pub images: Images,
    /// More image archives for every node to import.
    pub archives: Vec<PathBuf>,
    /// Networks outside the sandbox that it may reach by TCP.
    pub allowed: Vec<ipnet::Ipv4Net>,
    /// How many volumes a node may hold at once.
    pub volumes: usize,
}

pub struct Sandbox {
    settings: Arc<Settings>,
    labs: AtomicUsize,
}

impl Sandbox {
    pub fn new(settings: Settings) -> Self {
        Sandbox { settings: Arc::new(settings), labs: AtomicUsize::new(0) }
    }
}

#[async_trait]
impl Provider for Sandbox {
    fn lacks(&self, _: &Capability) -> Option<String> {
        None
    }

    async fn lab(&self, backend: Option<&Backend>) -> Result<Arc<dyn Lab>> {
        let number = self.labs.fetch_add(1, Ordering::Relaxed);
        Ok(Arc::new(lab::SandboxLab::new(self.settings.clone(), number, backend).await?))
    }
}
