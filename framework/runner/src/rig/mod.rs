//! A lab with the driver installed and examined, ready for one scenario after another.

mod classes;
mod readiness;
mod topology;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow};
pub(crate) use classes::Classes;
use k8s_openapi::api::{core::v1::Secret, storage::v1::CSIDriver};
use kube::Api;
use tokio::sync::OnceCell;
use volquake_agent::{Request, proxy::Description};
use volquake_cluster::{Cluster, Lab, Provider, UserError, snapshots};
use volquake_history::Site;
use volquake_scenario::{Capability, HostCommand};

use crate::{Subject, calls::Lines, redact::Redactor};

pub struct Rig {
    pub(crate) subject: Arc<Subject>,
    pub(crate) lab: Arc<dyn Lab>,
    pub(crate) redactor: Arc<Redactor>,
    /// The image of test pods.
    pub(crate) image: String,
    posts: [OnceCell<Post>; 2],
}

/// A cluster with the driver in it.
pub(crate) struct Post {
    pub cluster: Cluster,
    pub lines: Lines,
    pub classes: Classes,
    /// The nodes that can all use one volume: role `a`, then `b`.
    pub nodes: Vec<String>,
    /// What limits them to those.
    pub topology: String,
    pub attaches: bool,
    pub plugins: Vec<Description>,
    pub pod_count: usize,
    has_snapshot_api: bool,
}

impl Rig {
    /// Makes the lab. Its first cluster boots in [`Rig::boot`].
    pub async fn new(provider: &dyn Provider, subject: Arc<Subject>, image: String) -> Result<Self> {
        let redactor = Arc::new(Redactor::default());
        subject.manifests.of_kind("Secret").for_each(|secret| redactor.learn_secret(secret));
        let lab = provider.lab(subject.backend.as_ref()).await?;
        Ok(Rig { subject, lab, redactor, image, posts: Default::default() })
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
        self.posts[site as usize].get_or_try_init(|| self.set_up(site)).await.map_err(redact)
    }

    /// Takes the proxies out, and lets go of the clusters.
    pub(crate) fn into_lab(self) -> Arc<dyn Lab> {
        self.lab
    }

    pub(crate) fn first(&self) -> &Post {
        self.posts[0].get().expect("a rig boots before it is used")
    }

    pub(crate) fn posts(&self) -> impl Iterator<Item = &Post> {
        self.posts.iter().filter_map(OnceCell::get)
    }

    async fn set_up(&self, site: Site) -> Result<Post> {
        let definition = &self.subject.definition;
        let cluster = self.lab.cluster(site).await?;
        let (client, lines) = (&cluster.client, Lines::open(&cluster, definition));
        let manifests = self.subject.manifests_for(self.lab.backend())?;
        snapshots::supply(&cluster, &manifests).await?;
        manifests.apply(client).await?;

        let classes = Classes::resolve(client, definition).await?;
        let registered = readiness::wait(&cluster, &manifests, &lines, &classes.provisioner, definition.timeouts.pod_start).await?;
        lines.set_node_names(registered.iter().map(|node| (node.id.clone(), node.name.clone())).collect());
        let mut plugins = Vec::new();
        for line in lines.current() {
            let secrets = Api::<Secret>::namespaced(client.clone(), &line.pod.namespace).list(&Default::default()).await;
            secrets.iter().flatten().try_for_each(|secret| serde_json::to_value(secret).map(|secret| self.redactor.learn_secret(&secret)))?;
            if let Some(node) = cluster.node(&line.node) {
                plugins.extend(node.agent().ask::<Description>(Request::Describe(line.socket)).await.ok());
            }
        }
        let (nodes, topology) = topology::discover(client, &classes, &registered, definition).await?;
        let driver = Api::<CSIDriver>::all(client.clone()).get_opt(&classes.provisioner).await?;
        let attaches = driver.and_then(|driver| driver.spec.attach_required).unwrap_or(true);
        let (pod_count, has_snapshot_api) = (lines.pod_count(), snapshots::is_served(client).await);
        Ok(Post { cluster, lines, classes, nodes, topology, attaches, plugins, pod_count, has_snapshot_api })
    }

    /// Why the running driver lacks a capability, if it does.
    pub(crate) fn lacks(&self, capability: Capability) -> Option<String> {
        let post = self.first();
        let unless = |has: bool, reason: &str| (!has).then(|| reason.to_owned());
        match capability {
            Capability::TwoNodes => unless(post.nodes.len() > 1, &post.topology),
            Capability::Attach => unless(post.attaches && post.plugins.iter().any(|plugin| plugin.publishes), "the driver has no ControllerPublishVolume"),
            Capability::NoAttach => unless(!post.attaches, "the driver has an attach step"),
            Capability::Stage => unless(post.plugins.iter().any(|plugin| plugin.stages), "the driver has no NodeStageVolume"),
            Capability::Proxy => unless(!post.plugins.is_empty(), "the driver's sockets were not found; name them under Volquake.Sockets"),
            Capability::Snapshots => unless(post.has_snapshot_api, "the cluster has no snapshot API"),
            _ => None,
        }
    }

    /// Runs one of the definition's commands.
    pub(crate) async fn run(&self, command: &HostCommand) -> Result<String> {
        self.subject.run(command, self.lab.backend(), &self.first().cluster.kubeconfig).await
    }
}
