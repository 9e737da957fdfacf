//! Reaching a cluster's API server and its nodes' agents.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::{Options, Power, RemoteNode, journal::Journal, pod::AgentPods, ssh};
use crate::{image, user_error};

/// The context of the cluster that this process is a pod of.
const IN_CLUSTER: &str = "in-cluster";

/// It goes by the API server's address, since a fault may take the cluster's DNS down.
fn of_own_pod() -> Option<Kubeconfig> {
    const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
    let [host, port] = ["HOST", "PORT"].map(|part| std::env::var(format!("KUBERNETES_SERVICE_{part}")).ok());
    let address = std::net::SocketAddr::new(host?.parse().ok()?, port?.parse().ok()?);
    let cluster = serde_json::json!({"server": format!("https://{address}"), "certificate-authority": format!("{ACCOUNT}/ca.crt")});
    serde_json::from_value(serde_json::json!({
        "clusters": [{"name": IN_CLUSTER, "cluster": cluster}],
        "users": [{"name": IN_CLUSTER, "user": {"tokenFile": format!("{ACCOUNT}/token")}}],
        "contexts": [{"name": IN_CLUSTER, "context": {"cluster": IN_CLUSTER, "user": IN_CLUSTER}}],
    }))
    .ok()
}

/// A client for that context, and a kubeconfig at `copy` that has it as the current one.
pub(crate) async fn connect(kubeconfig: Option<&Path>, context: &str, copy: Option<&Path>) -> Result<Client> {
    let own = (kubeconfig.is_none() && context == IN_CLUSTER).then(of_own_pod).flatten();
    let all = own.map_or_else(|| kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from), Ok);
    let mut all = all.map_err(|error| user_error!("cannot read the kubeconfig: {error}"))?;
    let names = Vec::from_iter(all.contexts.iter().map(|known| known.name.as_str()));
    if !names.contains(&context) {
        return Err(user_error!("the kubeconfig has no context {context}; it has {}", names.join(", ")));
    }
    all.current_context = Some(context.into());
    copy.map(|copy| anyhow::Ok(fs_err::write(copy, serde_json::to_vec(&all)?)?)).transpose()?;
    let config = Config::from_custom_kubeconfig(all, &KubeConfigOptions::default())
        .await
        .map_err(|error| user_error!("context {context}: {error}"))?;
    crate::api::client(config)
}

pub(super) fn address_of(node: &core::Node, kinds: &[&str]) -> Option<String> {
    let all = node.status.as_ref()?.addresses.as_ref()?;
    kinds
        .iter()
        .find_map(|kind| all.iter().find(|address| address.type_ == *kind))
        .map(|address| address.address.clone())
}

/// Where the agent lives on a node that is reached by SSH.
pub(super) fn agent_folder(id: &str) -> String {
    format!("/var/lib/volquake-agent-{id}")
}

/// How the agents of one visit are reached.
pub(super) struct Reach<'a> {
    pub id: &'a str,
    pub options: &'a Options,
    /// Takes note of the nodes that get a copy of the agent.
    pub journal: Arc<Journal>,
    /// With none, by SSH.
    pub pods: Option<Arc<AgentPods>>,
    pub power: Option<Arc<dyn Power>>,
}

impl Reach<'_> {
    pub(super) fn node(&self, name: &str, object: Option<&core::Node>) -> Result<Arc<RemoteNode>> {
        let inventory = &self.options.inventory;
        let dial: volquake_agent::Dial = match &self.pods {
            Some(pods) => pods.dial(name),
            None => {
                let login = inventory
                    .login(name, object.and_then(|node| address_of(node, &["ExternalIP", "InternalIP"])).as_deref())?;
                let bundle = Arc::new(|| image::bundle(&std::env::current_exe()?));
                let dial = ssh::dial(login, agent_folder(self.id), inventory.kubelet.root.clone(), Some(bundle));
                let (journal, name, dial) = (self.journal.clone(), name.to_owned(), Arc::new(dial));
                Box::new(move || {
                    let (journal, name, dial) = (journal.clone(), name.clone(), dial.clone());
                    Box::pin(async move {
                        journal.note_agent_on(&name).await?;
                        dial().await
                    })
                })
            }
        };
        let mut node = RemoteNode::new(name, dial);
        node.kubelet_unit = inventory.kubelet.unit.clone();
        node.power = self.power.clone().or_else(|| Some(Arc::new(inventory.clone())));
        Ok(Arc::new(node))
    }
}
