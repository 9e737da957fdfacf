//! A Kubernetes node on a sandbox machine.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use volquake_agent::Agent;

use super::machine::Machine;
use crate::{Node, bootstrap::Worker};

pub(super) struct SandboxNode {
    pub machine: Arc<Machine>,
    pub gateway: Arc<Machine>,
    pub worker: Worker,
}

#[async_trait]
impl Node for SandboxNode {
    fn name(&self) -> &str {
        &self.machine.member.name
    }

    fn agent(&self) -> Agent {
        self.machine.agent()
    }

    async fn stop_kubelet(&self, kill: bool) -> Result<()> {
        self.worker.stop_kubelet(kill).await
    }

    async fn start_kubelet(&self) -> Result<()> {
        self.worker.start_kubelet().await
    }

    async fn power_off(&self) -> Result<()> {
        self.machine.power_off(&self.gateway).await
    }

    async fn power_on(&self) -> Result<()> {
        self.machine.boot_on(&self.gateway).await?;
        self.worker.start_runtime().await
    }

    async fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.machine.set_frozen(frozen)
    }
}
