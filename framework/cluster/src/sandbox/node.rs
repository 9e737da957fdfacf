//! A Kubernetes node on a sandbox machine.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use volquake_agent::{Agent, Request};

use super::machine::Machine;
use crate::{
    Node,
    bootstrap::{ETC, Worker, start},
};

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
        self.agent().ask(Request::Stop { name: "kubelet".into(), kill }).await
    }

    async fn start_kubelet(&self) -> Result<()> {
        // Starting kube-proxy does nothing if it runs.
        for (name, command) in &self.worker.daemons()[1..] {
            start(&self.agent(), name, command).await?;
        }
        Ok(())
    }

    async fn power_off(&self) -> Result<()> {
        self.machine.power_off(&self.gateway).await
    }

    async fn power_on(&self) -> Result<()> {
        self.machine.boot_on(&self.gateway).await?;
        let (agent, [(name, command), ..]) = (self.agent(), self.worker.daemons());
        start(&agent, name, &command).await?;
        agent.run(&["ip", "-batch", &format!("{ETC}/network.ip")], "").await?;
        agent.run(&["nft", "-f", &format!("{ETC}/network.nft")], "").await?;
        self.worker.wait_for_runtime(&agent).await
    }

    async fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.machine.set_frozen(frozen)
    }
}
