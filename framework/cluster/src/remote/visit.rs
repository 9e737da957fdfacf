//! A lab's presence in one cluster: a namespace with its agents, its journal and perhaps the backend.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::{
    ByteString,
    api::{core::v1 as core, discovery::v1::EndpointSlice},
};
use kube::{Api, Client, Config, ResourceExt, api::ListParams, config::Kubeconfig};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};
use volquake_agent::Request;
use volquake_scenario::Capability;

use super::{
    Access, Options, Power, RemoteNode,
    journal::{self, Journal},
    pod::{AgentPods, CREDENTIALS, Home},
    pod_agent::Credentials,
    preflight,
    reach::{Reach, address_of},
};
use crate::{
    Backend, BackendAddress, Cluster, Node, Undo,
    install::{Manifests, Tenant},
    poll_until, user_error,
};

/// On the namespace of a visit, to tell it from those of its tests and its driver.
pub(super) const HOME_LABEL: &str = "volquake.io/home";
/// Below the ports of NodePort Services.
const AGENT_PORTS: std::ops::Range<u16> = 20_000..30_000;

pub(super) fn namespace_of(id: &str) -> String {
    format!("volquake-{id}")
}

pub(crate) struct Visit {
    home: Home,
    tenant: Tenant,
    options: Options,
    pub nodes: Vec<Arc<RemoteNode>>,
    others: Vec<Arc<RemoteNode>>,
    /// The node for the lab's own pods, and its address.
    spare: (Arc<RemoteNode>, Option<IpAddr>),
    journal: Arc<Journal>,
    tasks: parking_lot::Mutex<JoinSet<()>>,
}

impl Visit {
    /// `leaving` is called before anything is made in the cluster.
    pub(crate) async fn begin(
        client: Client,
        id: &str,
        options: &Options,
        power: Option<Arc<dyn Power>>,
        leaving: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        if let Some(consent) = &options.consent {
            preflight::check_permissions(&client, options, consent).await?;
            preflight::check_alone(&client).await?;
        }
        let (chosen, others) = preflight::choose_nodes(&client, options.consent.as_ref()).await?;
        if options.inventory.has_power() && options.lacks(Capability::Power, false).is_none() {
            chosen.iter().try_for_each(|node| options.inventory.power_of(&node.name_any()).map(drop))?;
        }
        leaving()?;

        let home = Home { client: client.clone(), namespace: namespace_of(id), image: options.image.clone() };
        let tenant = Tenant { id: id.into(), pull_secret: options.pull_secret.clone() };
        tenant
            .make_namespace(&client, &home.namespace, "privileged", json!({HOME_LABEL: options.access.to_string()}))
            .await?;
        let (credentials, port, kubelet) =
            (Credentials::new()?, rand::random_range(AGENT_PORTS), &options.inventory.kubelet);
        let data: std::collections::BTreeMap<_, _> =
            credentials.0.iter().map(|(name, bytes)| (name, ByteString(bytes.clone()))).collect();
        let notes =
            json!({"port": port.to_string(), "image": options.image, "unit": kubelet.unit, "root": kubelet.root});
        let objects = vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": CREDENTIALS, "annotations": notes}, "data": data}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": journal::NAME}}),
        ];
        tenant.adopt(Manifests { objects, namespace: home.namespace.clone() }).apply(&client).await?;

        let pods = AgentPods {
            home: home.clone(),
            port,
            kubelet_root: kubelet.root.clone(),
            connector: credentials.connector()?,
        };
        let notes = Arc::new(Journal::new(client.clone(), &home.namespace, Vec::new()));
        let reach =
            Reach { id, options, journal: notes, pods: (options.access == Access::Pod).then(|| Arc::new(pods)), power };
        let reach_all = |objects: &[core::Node]| {
            objects.iter().map(|node| reach.node(&node.name_any(), Some(node))).collect::<Result<Vec<_>>>()
        };
        let (nodes, other_nodes) = (reach_all(&chosen)?, reach_all(&others)?);
        let (spare, object) = other_nodes
            .first()
            .zip(others.first())
            .or(nodes.last().zip(chosen.last()))
            .context("the cluster has no node")?;
        let spare = (spare.clone(), address_of(object, &["InternalIP"]).and_then(|address| address.parse().ok()));
        let journal = Arc::new(Journal::new(client, &home.namespace, nodes.clone()));
        let visit = Visit {
            home,
            tenant,
            options: options.clone(),
            nodes,
            others: other_nodes,
            spare,
            journal,
            tasks: Default::default(),
        };
        visit.tasks.lock().spawn(visit.journal.clone().beat());
        tokio::try_join!(try_join_all(visit.nodes.iter().map(|node| visit.examine(node))), visit.post_warden())?;
        Ok(visit)
    }

    fn may_disrupt(&self) -> bool {
        self.options.consent.as_ref().is_none_or(|consent| consent.nodes.is_some())
    }

    async fn examine(&self, node: &RemoteNode) -> Result<()> {
        let (name, kubelet) = (node.name(), &self.options.inventory.kubelet);
        node.agent()
            .ask::<()>(Request::Ping)
            .await
            .map_err(|error| user_error!("node {name} is out of reach: {:#}", error))?;
        let wrong = |what: String| {
            user_error!("node {name} has no {what}; give the right one under `kubelet` in the file of --nodes")
        };
        let survey = node.agent().ask::<volquake_history::Survey>(Request::Survey).await;
        survey.map_err(|_| wrong(format!("kubelet root folder {}", kubelet.root.display())))?;
        if self.may_disrupt() && !node.kubelet_runs().await.unwrap_or(false) {
            return Err(wrong(format!("running systemd unit {}", kubelet.unit)));
        }
        Ok(())
    }

    async fn post_warden(&self) -> Result<()> {
        if self.options.consent.is_none() || !self.may_disrupt() {
            return Ok(());
        }
        let (name, rbac) = (&self.home.namespace, "rbac.authorization.k8s.io");
        let mut objects = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "warden"}})];
        let nodes = Vec::from_iter(self.nodes.iter().map(|node| node.name()));
        for (kind, resource, names) in [("ClusterRole", "nodes", nodes), ("Role", "configmaps", vec![journal::NAME])] {
            let rule =
                json!({"apiGroups": [""], "resources": [resource], "resourceNames": names, "verbs": ["get", "patch"]});
            objects.push(
                json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": name}, "rules": [rule]}),
            );
            objects.push(json!({
                "apiVersion": format!("{rbac}/v1"),
                "kind": format!("{kind}Binding"),
                "metadata": {"name": name},
                "roleRef": {"apiGroup": rbac, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": "warden", "namespace": name}],
            }));
        }
        self.tenant.adopt(Manifests { objects, namespace: name.clone() }).apply(&self.home.client).await?;
        let arguments = ["internal", "warden", name, &self.options.fault_timer.as_secs().to_string()].map(String::from);
        let mut pod = self.home.pod("warden", self.spare.0.name(), &arguments);
        (pod["spec"]["serviceAccountName"], pod["spec"]["automountServiceAccountToken"]) =
            ("warden".into(), true.into());
        self.home.start(pod).await
    }

    /// Runs the backend on a node that tests leave alone. The host reaches it through that node's agent.
    pub(crate) async fn host(&self, backend: &Backend) -> Result<BackendAddress> {
        let (node, address) = &self.spare;
        let from_nodes =
            SocketAddr::new(address.with_context(|| format!("{} has no InternalIP", node.name()))?, backend.port);
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "backend"}, "stringData": serde_json::Map::from_iter(backend.env.iter().map(|(name, value)| (name.clone(), json!(value))))});
        crate::install::apply(&self.home.client, &secret, &self.home.namespace).await?;
        let mut pod = self.home.pod("backend", node.name(), &backend.arguments);
        pod["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/var/lib"}]);
        pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "backend"}}]);
        let agent = node.agent();
        tokio::try_join!(self.home.start(pod), agent.ask::<()>(Request::Ping))?;
        poll_until("the backend", Duration::from_secs(60), || agent.ask::<()>(Request::Dial(from_nodes))).await?;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let from_host = listener.local_addr()?;
        self.tasks.lock().spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let agent = agent.clone();
                tokio::spawn(
                    async move { agent.open::<()>(Request::Dial(from_nodes)).await?.1.splice(&mut client).await },
                );
            }
        });
        Ok(BackendAddress { from_nodes, from_host })
    }

    pub(crate) async fn cluster(&self, kubeconfig: PathBuf) -> Result<Cluster> {
        let slices = Api::<EndpointSlice>::namespaced(self.home.client.clone(), "default");
        let slices = slices.list(&ListParams::default().labels("kubernetes.io/service-name=kubernetes")).await?;
        let mut api: Vec<SocketAddr> =
            (slices.iter().filter_map(|slice| Some((slice, slice.ports.as_ref()?.first()?.port? as u16))))
                .flat_map(|(slice, port)| {
                    slice
                        .endpoints
                        .iter()
                        .flat_map(|endpoint| &endpoint.addresses)
                        .filter_map(move |ip| Some((ip.parse::<IpAddr>().ok()?, port).into()))
                })
                .collect();
        anyhow::ensure!(!api.is_empty(), "the Service default/kubernetes has no endpoint");
        // Kubelets often go through the same load balancer as we do.
        let server =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &Default::default()).await?.cluster_url;
        let front =
            tokio::net::lookup_host((server.host().unwrap_or_default(), server.port_u16().unwrap_or(443))).await;
        api.extend(front.into_iter().flatten().filter(|address| !address.ip().is_loopback()));

        let erase = |nodes: &[Arc<RemoteNode>]| nodes.iter().map(|node| node.clone() as Arc<dyn Node>).collect();
        Ok(Cluster {
            client: self.home.client.clone(),
            kubeconfig,
            api,
            nodes: erase(&self.nodes),
            other_nodes: erase(&self.others),
            consent: self.options.consent.clone(),
            reaches_out: true,
            tenant: self.tenant.clone(),
            slowness: self.options.slowness,
            control_plane: None,
            restarts_promptly: false,
            reports_often: false,
        })
    }

    /// Does nothing for a fault on another cluster's node, or on a cluster of ours.
    pub(crate) async fn journal(&self, undo: &Undo, active: bool) -> Result<()> {
        let here = undo.node().is_none_or(|name| self.nodes.iter().any(|node| node.name() == name));
        // A command may hold a secret, so the cluster learns only that there is one.
        let undo = if matches!(undo, Undo::Command(_)) { &Undo::Command(Vec::new()) } else { undo };
        match active {
            _ if !here || self.options.consent.is_none() => Ok(()),
            true => self.journal.begin(undo, self.options.fault_timer).await,
            false => self.journal.end(undo).await,
        }
    }
}
