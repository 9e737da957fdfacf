//! A lab with the driver installed and examined, ready for one scenario after another.

mod classes;
mod readiness;
pub(crate) mod safety;
mod topology;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow};
pub(crate) use classes::Classes;
use k8s_openapi::api::{core::v1::Secret, storage::v1::CSIDriver};
use kube::Api;
use parking_lot::Mutex;
use tokio::{sync::OnceCell, task::JoinSet};
use volquake_agent::{Request, proxy::Description};
use volquake_cluster::{Cluster, Lab, Node, Provider, Undo, UserError, faults, salvage, snapshots};
use volquake_history::Site;
use volquake_scenario::{Capability, HostCommand};

use crate::{
    Subject,
    calls::{Lines, Scope},
    redact::Redactor,
};

pub struct Rig {
    pub(crate) subject: Arc<Subject>,
    pub(crate) lab: Arc<dyn Lab>,
    pub(crate) redactor: Arc<Redactor>,
    /// The image of test pods.
    pub(crate) image: String,
    posts: [OnceCell<Post>; 2],
    /// Also those whose set-up did not end.
    clusters: Mutex<Vec<Arc<Cluster>>>,
    /// How to end the faults that are active.
    owed: Mutex<BTreeSet<Undo>>,
}

/// A cluster with the driver in it.
pub(crate) struct Post {
    pub cluster: Arc<Cluster>,
    pub lines: Lines,
    pub classes: Classes,
    /// The nodes that can all use one volume: role `a`, then `b`.
    pub nodes: Vec<String>,
    /// What limits them to those.
    pub topology: String,
    pub attaches: bool,
    pub plugins: Vec<Description>,
    pub pod_count: usize,
    /// Of the API server.
    pub version: String,
    /// Why the driver's controller must be left alone, if it must.
    shared: Option<String>,
    has_snapshot_api: bool,
    has_firewall: bool,
    /// They end with it.
    _controllers: JoinSet<Result<()>>,
}

impl Post {
    /// Those that can be `a` and `b`.
    pub(crate) fn test_nodes(&self) -> impl Iterator<Item = &Arc<dyn Node>> {
        self.nodes.iter().take(2).filter_map(|name| self.cluster.node(name))
    }
}

impl Rig {
    /// Makes the lab. Its first cluster boots in [`Rig::boot`].
    pub async fn new(provider: &dyn Provider, subject: Arc<Subject>, image: String) -> Result<Self> {
        let redactor = Arc::new(Redactor::default());
        redactor.learn_secrets(subject.manifests.of_kind("Secret"));
        let lab = provider.lab(subject.backend.as_ref(), &subject.controller).await?;
        let (posts, clusters, owed) = Default::default();
        Ok(Rig { subject, lab, redactor, image, posts, clusters, owed })
    }

    /// Returns the path of the first cluster's kubeconfig.
    pub async fn boot(&self) -> Result<PathBuf> {
        Ok(self.post(Site::First).await?.cluster.kubeconfig.clone())
    }

    pub(crate) async fn post(&self, site: Site) -> Result<&Post> {
        let redact = |error: anyhow::Error| match (error.is::<UserError>(), self.redactor.text(&format!("{error:#}"))) {
            (true, message) => UserError(message).into(),
            (false, message) => anyhow!(message),
        };
        let site = if site == Site::First || self.has_second_cluster() { site } else { Site::First };
        self.posts[site as usize].get_or_try_init(|| self.set_up(site)).await.map_err(redact)
    }

    /// Notes how to undo a fault before it begins. `false` withdraws that.
    pub(crate) async fn journal(&self, undo: &Undo, active: bool) -> Result<()> {
        if active {
            self.owed.lock().insert(undo.clone());
        } else {
            self.owed.lock().remove(undo);
        }
        self.lab.journal(undo, active).await
    }

    /// Has the driver delete what an unfinished scenario left in a backend that outlives the lab.
    pub(crate) async fn salvage(&self) -> Result<()> {
        if self.subject.backend.is_some() {
            return Ok(());
        }
        let (clusters, owed) = (self.clusters.lock().clone(), self.owed.lock().clone());
        let salvaged = salvage::before_removal(self.lab.as_ref(), &clusters, &owed).await;
        salvaged.map_err(|error| anyhow!(self.redactor.text(&format!("{error:#}"))))
    }

    /// Takes the proxies out, and lets go of the clusters.
    pub(crate) fn into_lab(self) -> Arc<dyn Lab> {
        self.lab
    }

    /// A second installation of a driver may well have a backend of its own, which would not have the first one's
    /// volumes. So a new cluster serves only if the definition says otherwise.
    pub(crate) fn has_second_cluster(&self) -> bool {
        self.lab.has_second_cluster()
            && (self.subject.definition.shared_backend || self.first().cluster.consent.is_some())
    }

    pub(crate) fn first(&self) -> &Post {
        self.posts[0].get().expect("a rig boots before it is used")
    }

    pub(crate) fn posts(&self) -> impl Iterator<Item = &Post> {
        self.posts.iter().filter_map(OnceCell::get)
    }

    async fn set_up(&self, site: Site) -> Result<Post> {
        let definition = &self.subject.definition;
        let cluster = Arc::new(self.lab.cluster(site).await?);
        self.clusters.lock().push(cluster.clone());
        let client = &cluster.client;
        let mut manifests = cluster.tenant.adopt(self.subject.manifests_for(self.lab.backend())?);
        if cluster.consent.is_some() {
            manifests.confine(&Vec::from_iter(cluster.nodes.iter().map(|node| node.name())));
        }
        self.redactor.learn(cluster.tenant.pull_secret.clone().map(String::into_bytes));
        let mut _controllers = JoinSet::new();
        let (lines, classes, shared) = if manifests.objects.is_empty() {
            let classes = Classes::resolve(&cluster, definition).await?;
            let shared = safety::sharers(&cluster, &classes.provisioner).await?;
            let scope = Scope { name: Some(classes.provisioner.clone()), controllers: shared.is_none() };
            (Lines::open(&cluster, definition, scope).await?, classes, shared)
        } else {
            // The proxy is waiting before the driver starts, so it misses no call.
            safety::refuse_to_replace(&cluster, &manifests).await?;
            let mut own = definition.clone();
            own.pods.namespace = own.pods.namespace.or(cluster.consent.as_ref().map(|_| manifests.namespace.clone()));
            let lines = Lines::open(&cluster, &own, Scope { name: None, controllers: true }).await?;
            _controllers = snapshots::supply(&cluster, &manifests).await?;
            manifests.apply(client).await?;
            (lines, Classes::resolve(&cluster, definition).await?, None)
        };
        let mut registered =
            readiness::wait(&cluster, &manifests, &lines, &classes.provisioner, definition.timeouts.pod_start).await?;
        lines.set_node_names(registered.iter().map(|node| (node.id.clone(), node.name.clone())).collect());
        for namespace in lines
            .current()
            .into_iter()
            .map(|line| line.pod.namespace)
            .chain(classes.secret_namespaces())
            .collect::<BTreeSet<_>>()
        {
            let secrets = Api::<Secret>::namespaced(client.clone(), &namespace).list(&Default::default()).await?;
            self.redactor.learn_secrets(&Vec::from_iter(secrets.iter().map(|secret| serde_json::json!(secret))));
        }
        let mut plugins = Vec::new();
        for line in lines.current() {
            if let Some(node) = cluster.node(&line.node) {
                plugins.extend(node.agent().ask::<Description>(Request::Describe(line.socket)).await.ok());
            }
        }
        // Node `a` takes most faults, so it should have neither other people's pods nor the driver's controller.
        let mut crowded = Vec::new();
        for node in &registered {
            crowded.extend(safety::check_node(&cluster, &lines, &node.name).await.is_err().then(|| node.name.clone()));
        }
        let has_controller =
            |node: &str| lines.current().iter().any(|line| line.node == node && !line.pod.in_daemon_set);
        registered.sort_by_key(|node| (crowded.contains(&node.name), has_controller(&node.name)));
        let (nodes, topology) = topology::discover(&cluster, &classes, &registered, definition).await?;
        let driver = Api::<CSIDriver>::all(client.clone()).get_opt(&classes.provisioner).await?;
        let attaches = driver.and_then(|driver| driver.spec.attach_required).unwrap_or(true);
        let (pod_count, has_snapshot_api) = (lines.pod_count(), snapshots::is_served(client).await);
        safety::check_node(&cluster, &lines, &nodes[0]).await?;
        let has_firewall = faults::has_firewall(cluster.node(&nodes[0]).expect("it is the cluster's").as_ref()).await;
        let version = client.apiserver_version().await?.git_version;
        Ok(Post {
            cluster,
            lines,
            classes,
            nodes,
            topology,
            attaches,
            plugins,
            pod_count,
            version,
            shared,
            has_snapshot_api,
            has_firewall,
            _controllers,
        })
    }

    /// Why the running driver lacks a capability, if it does.
    pub(crate) fn lacks(&self, capability: Capability) -> Option<String> {
        let post = self.first();
        let sees_controller = post.plugins.iter().any(|plugin| plugin.provisions);
        let unless = |has: bool, reason: &str| (!has).then(|| reason.to_owned());
        match capability {
            Capability::TwoNodes => unless(post.nodes.len() > 1, &post.topology),
            Capability::Attach => unless(
                post.attaches && (!sees_controller || post.plugins.iter().any(|plugin| plugin.publishes)),
                "the driver has no ControllerPublishVolume",
            ),
            Capability::NoAttach => unless(!post.attaches, "the driver has an attach step"),
            Capability::Stage => {
                unless(post.plugins.iter().any(|plugin| plugin.stages), "the driver has no NodeStageVolume")
            }
            Capability::Proxy => unless(
                !post.plugins.is_empty(),
                "the driver's sockets were not found; name them under Volquake.Sockets",
            ),
            Capability::ControllerFaults => post
                .shared
                .clone()
                .or_else(|| unless(sees_controller, "the socket of the driver's controller was not found")),
            Capability::AutoFailover => unless(
                !self.subject.controller.is_stock(),
                "Kubernetes waits for a person to taint a node that is off; --controller reference does not",
            ),
            Capability::Firewall => unless(post.has_firewall, "the node has no nft or no ip"),
            Capability::Snapshots => unless(post.has_snapshot_api, "the cluster has no snapshot API"),
            _ => None,
        }
    }

    /// Runs one of the definition's commands.
    pub(crate) async fn run(&self, command: &HostCommand) -> Result<String> {
        self.subject.run(command, self.lab.backend(), &self.first().cluster.kubeconfig).await
    }
}
