//! What every provider offers.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use serde::Serialize;
use strum::{Display, EnumString, VariantNames};
use volquake_agent::Agent;
use volquake_history::Site;
use volquake_scenario::{Capability, Component};

/// Whether Kubernetes notices a lost node, and retries, sooner than it does by default.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames, Serialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Timers {
    Fast,
    Stock,
}

/// A storage server that lives beside the clusters, and outlives their nodes.
#[derive(Clone)]
pub struct Backend {
    /// The arguments of the `volquake` command that serves it.
    pub arguments: Vec<String>,
    /// For the server, and for the driver definition's commands. It holds secrets.
    pub env: Vec<(String, String)>,
    pub port: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct BackendAddress {
    pub from_nodes: SocketAddr,
    pub from_host: SocketAddr,
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Why its labs lack a capability, if they do.
    fn lacks(&self, capability: &Capability) -> Option<String>;

    /// How many labs can exist at once.
    fn max_labs(&self) -> usize {
        usize::MAX
    }

    async fn lab(&self, backend: Option<&Backend>) -> Result<Arc<dyn Lab>>;
}

#[async_trait]
pub trait Lab: Send + Sync {
    fn backend(&self) -> Option<BackendAddress>;

    /// Boots a cluster, or connects to it. Call it once per site.
    async fn cluster(&self, site: Site) -> Result<Cluster>;

    /// The agents of the machines that are not nodes, with their names.
    fn other_machines(&self) -> Vec<(String, Agent)>;

    /// The ends of the logs of Kubernetes and of its pods, each with a file name.
    async fn logs(&self) -> Vec<(String, Vec<u8>)>;

    async fn destroy(&self) -> Result<()>;
}

pub struct Cluster {
    pub client: kube::Client,
    pub kubeconfig: PathBuf,
    /// The API server's address, as nodes reach it.
    pub api: SocketAddr,
    /// The nodes that tests may disrupt come first.
    pub nodes: Vec<Arc<dyn Node>>,
    pub control_plane: Option<Arc<dyn ControlPlane>>,
    /// Whether a crashed container restarts within a second, however often it has crashed.
    pub restarts_promptly: bool,
}

impl Cluster {
    pub fn node(&self, name: &str) -> Option<&Arc<dyn Node>> {
        self.nodes.iter().find(|node| node.name() == name)
    }
}

#[async_trait]
pub trait Node: Send + Sync {
    fn name(&self) -> &str;
    fn agent(&self) -> Agent;

    /// Returns once the kubelet has ended, by SIGKILL if `kill`.
    async fn stop_kubelet(&self, kill: bool) -> Result<()>;
    async fn start_kubelet(&self) -> Result<()>;

    /// Whatever was not synced is lost.
    async fn power_off(&self) -> Result<()>;
    /// Returns once the agent answers. The kubelet waits for [`Node::start_kubelet`].
    async fn power_on(&self) -> Result<()>;
    async fn set_frozen(&self, frozen: bool) -> Result<()>;
}

#[async_trait]
pub trait ControlPlane: Send + Sync {
    /// Kills the process, and returns once its successor has started and the API answers.
    async fn kill(&self, component: Component) -> Result<()>;

    /// Starts the `volquake` command with these arguments, as a cluster administrator.
    async fn run_controller(&self, name: &str, arguments: &[&str]) -> Result<()>;
}
