//! What every provider offers.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use volquake_agent::{Agent, Wire};
use volquake_history::Site;
use volquake_scenario::{Component, Link};

use crate::{controller::StorageController, install::Tenant, tap::Order};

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
    /// How many labs can exist at once.
    fn max_labs(&self) -> usize {
        usize::MAX
    }

    async fn lab(&self, backend: Option<&Backend>, controller: &StorageController) -> Result<Arc<dyn Lab>>;
}

#[async_trait]
pub trait Lab: Send + Sync {
    fn backend(&self) -> Option<BackendAddress>;

    /// Boots a cluster, or connects to it. Call it once per site.
    async fn cluster(&self, site: Site) -> Result<Cluster>;

    /// Boots the first cluster for the user alone, and returns its kubeconfig.
    async fn bare_cluster(&self) -> Result<PathBuf> {
        Ok(self.cluster(Site::First).await?.kubeconfig)
    }

    /// If not, the first cluster stands in for the second.
    fn has_second_cluster(&self) -> bool {
        true
    }

    /// Notes how to undo a fault before it begins, so that it ends even if this process does. `false` withdraws that.
    async fn journal(&self, undo: &Undo, active: bool) -> Result<()>;

    /// The agents of the machines that are not nodes, with their names.
    fn other_machines(&self) -> Vec<(String, Agent)>;

    /// The ends of the logs of Kubernetes, and of at least the pods in these namespaces, each with a file name.
    async fn logs(&self, namespaces: &[String]) -> Vec<(String, Vec<u8>)>;

    async fn destroy(&self) -> Result<()>;
}

/// How to end a fault.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undo {
    PowerOn(String),
    Thaw(String),
    Reconnect(String, Link),
    RestartKubelet(String),
    /// With the Node's labels, annotations and taints, as a JSON patch.
    Reregister(String, String),
    Untaint(String),
    /// As JSON, a PV that has the driver delete a retained volume whose own PV was deleted.
    Reclaim(String),
    /// A command on the host.
    Command(Vec<String>),
}

impl Undo {
    pub fn node(&self) -> Option<&str> {
        match self {
            Undo::PowerOn(node)
            | Undo::Thaw(node)
            | Undo::Reconnect(node, _)
            | Undo::RestartKubelet(node)
            | Undo::Reregister(node, _)
            | Undo::Untaint(node) => Some(node),
            Undo::Reclaim(_) | Undo::Command(_) => None,
        }
    }
}

/// What the owner of a cluster allows only on request.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Risk {
    /// Disrupting a control-plane node.
    ControlPlane,
    /// Disrupting a node that runs someone else's pods.
    Workloads,
    /// Faults on a driver's controller that serves someone else's volumes.
    SharedDriver,
    PowerOff,
    DeleteNode,
}

#[derive(Clone, Debug, Default)]
pub struct Consent {
    /// The label selector of the nodes that may be disrupted.
    pub nodes: Option<String>,
    pub risks: Vec<Risk>,
}

pub struct Cluster {
    pub client: kube::Client,
    pub kubeconfig: PathBuf,
    /// The API server's addresses, as nodes reach it. There is at least one.
    pub api: Vec<SocketAddr>,
    /// The nodes that tests may use.
    pub nodes: Vec<Arc<dyn Node>>,
    /// The rest, which may run the driver's controller.
    pub other_nodes: Vec<Arc<dyn Node>>,
    /// Nothing on a cluster that we created.
    pub consent: Option<Consent>,
    /// Whether it can reach anything beyond its lab, such as a backend that outlives it.
    pub reaches_out: bool,
    pub tenant: Tenant,
    /// How many times slower than hardware its nodes are. Time-outs are multiplied by it.
    pub slowness: u32,
    pub control_plane: Option<Arc<dyn ControlPlane>>,
    /// Whether a crashed container restarts within a second, however often it has crashed.
    pub restarts_promptly: bool,
    /// Whether its kubelets are known to report their Nodes every few seconds, changed or not.
    pub reports_often: bool,
}

impl Cluster {
    pub fn node(&self, name: &str) -> Option<&Arc<dyn Node>> {
        self.nodes.iter().chain(&self.other_nodes).find(|node| node.name() == name)
    }
}

#[async_trait]
pub trait Node: Send + Sync {
    fn name(&self) -> &str;
    fn agent(&self) -> Agent;

    /// How a power-off falls short of a real one, if it does.
    fn power_caveat(&self) -> Option<&'static str> {
        None
    }

    /// Returns once the kubelet has ended, by SIGKILL if `kill`.
    async fn stop_kubelet(&self, kill: bool) -> Result<()>;
    async fn start_kubelet(&self) -> Result<()>;

    /// Whatever was not synced is lost.
    async fn power_off(&self) -> Result<()>;
    /// Returns once the agent answers. The kubelet may wait for [`Node::start_kubelet`].
    async fn power_on(&self) -> Result<()>;
    async fn set_frozen(&self, frozen: bool) -> Result<()>;
}

#[async_trait]
pub trait ControlPlane: Send + Sync {
    fn agent(&self) -> Agent;

    /// Returns once the process is dead.
    async fn kill(&self, component: Component) -> Result<()>;

    /// Returns once the process has started and the API answers.
    async fn revive(&self, component: Component) -> Result<()>;

    /// Ends every fault, at whatever point it was broken off.
    async fn restore(&self) -> Result<()>;

    /// Moves the storage controller into a process of its own, behind the tap, unless that is done.
    async fn tap(&self) -> Result<()>;

    /// Returns once the order holds. The connection tells of its effect, and ends it by closing.
    async fn order(&self, order: Order) -> Result<Wire>;

    /// Starts or stops a second storage controller that heeds no election and no tap.
    async fn set_rival(&self, running: bool) -> Result<()>;

    /// Starts the `volquake` command with these arguments, as a cluster administrator.
    async fn run_controller(&self, name: &str, arguments: &[&str]) -> Result<()>;
}
