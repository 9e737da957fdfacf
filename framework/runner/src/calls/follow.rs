//! Following the driver's pods. A proxy waits at a pod's sockets from the moment that it is scheduled.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use volquake_agent::{Agent, Request, proxy::Description};
use volquake_cluster::{Cluster, install::TEST_LABEL};
use volquake_history::{Event, Life};
use volquake_scenario::DriverDefinition;

use super::{Line, PluginPod, Shared, keep_open, sockets};
use crate::{NOT_ENDED, observe};

const DESCRIBE_LIMIT: Duration = Duration::from_secs(120);

/// Which pods with a CSI socket get a proxy.
pub(crate) struct Scope {
    /// In a cluster that may have other drivers, the name that a plugin must answer to.
    pub name: Option<String>,
    /// Whether pods outside DaemonSets do. Taking a controller's socket makes its sidecars restart.
    pub controllers: bool,
}

struct Follower {
    client: Client,
    shared: Arc<Shared>,
    scope: Scope,
    declared: BTreeSet<String>,
    /// Each node's agent, and whether tests use the node.
    nodes: HashMap<String, (Agent, bool)>,
    restarts_promptly: bool,
    /// Whether the pods of each owner are the driver's.
    owners: HashMap<String, bool>,
}

pub(super) async fn start(
    cluster: &Cluster,
    definition: &DriverDefinition,
    scope: Scope,
    shared: Arc<Shared>,
) -> Result<AbortOnDropHandle<()>> {
    let client = cluster.client.clone();
    let pods = definition
        .pods
        .namespace
        .as_ref()
        .map_or(Api::<Pod>::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace));
    let selector = Vec::from_iter(definition.pods.labels.iter().cloned().chain([format!("!{TEST_LABEL}")])).join(",");
    let groups = [(&cluster.nodes, true), (&cluster.other_nodes, false)];
    // The proxy changes a node, so it needs the same consent as a fault.
    let groups = groups.into_iter().filter(|_| cluster.consent.as_ref().is_none_or(|consent| consent.nodes.is_some()));
    let nodes = groups
        .flat_map(|(nodes, tested)| nodes.iter().map(move |node| (node.name().to_owned(), (node.agent(), tested))))
        .collect();
    let (declared, restarts_promptly) = (definition.sockets.clone(), cluster.restarts_promptly);
    let mut follower = Follower { client, shared, scope, declared, nodes, restarts_promptly, owners: HashMap::new() };

    let (listed, first_list) = oneshot::channel();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        // A pod that was evicted stays in the API beside its successor.
        let config = watcher::Config::default().labels(&selector).fields(NOT_ENDED);
        let mut events = watcher(pods, config).backoff(volquake_cluster::Steady).boxed();
        let (mut tracker, mut listed) = (observe::Tracker::default(), Some(listed));
        while let Some(event) = events.next().await {
            let settled = matches!(event, Err(_) | Ok(watcher::Event::InitDone));
            let (states, outcome) =
                event.map_or_else(|error| (Vec::new(), Err(error)), |event| (tracker.apply(event), Ok(())));
            for (pod, life) in states {
                follower.see(&pod, life).await;
            }
            listed.take_if(|_| settled).map(|listed| listed.send(outcome));
        }
    }));
    first_list.await?.context("cannot watch the driver's pods")?;
    Ok(task)
}

impl Follower {
    async fn see(&mut self, pod: &Pod, life: Life) -> Option<()> {
        let (sockets, summary) = (sockets::of(pod, &self.declared), observe::driver_pod(pod, life));
        let node = summary.node.clone()?;
        let (agent, tested) = self.nodes.get(&node)?.clone();
        let in_daemon_set = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
        let wanted = if in_daemon_set { tested } else { self.scope.controllers };
        if !wanted || !self.is_drivers(pod, &agent, sockets.first()?).await {
            return None;
        }
        if self.shared.pods.lock().insert(summary.uid.clone(), summary.clone()).as_ref() != Some(&summary) {
            self.shared.record(Event::DriverPod(summary.clone()));
        }
        let namespace = pod.namespace().unwrap_or_default();
        if self.restarts_promptly && life == Life::Live && is_backing_off(pod) {
            // The change comes back as an event, so this repeats for as long as the container is down.
            tokio::spawn(crate::nudge::pod(Api::namespaced(self.client.clone(), &namespace), pod.name_any()));
        }

        let images = pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|one| one.image.clone()).collect();
        let pod = PluginPod { namespace, name: summary.name, uid: summary.uid, in_daemon_set, images };
        let mut open = self.shared.lines.lock();
        for socket in sockets {
            match open.iter().position(|(line, _)| line.node == node && line.socket == socket) {
                // A socket in the pod's own folder goes with it. One on the node waits for its successor.
                Some(index) if life == Life::Gone && socket.is_relative() => drop(open.remove(index)),
                Some(index) if life == Life::Live => open[index].0.pod = pod.clone(),
                None if life == Life::Live => {
                    let (commands, inbox) = mpsc::unbounded_channel();
                    let line =
                        Line { node: node.clone(), socket, pod: pod.clone(), commands, in_place: Arc::default() };
                    let task = tokio::spawn(keep_open(line.clone(), agent.clone(), inbox, self.shared.clone()));
                    open.push((line, AbortOnDropHandle::new(task)));
                }
                _ => {}
            }
        }
        Some(())
    }

    /// A pod that replaces another cannot answer yet, so one answer stands for all the pods of an owner.
    async fn is_drivers(&mut self, pod: &Pod, agent: &Agent, socket: &Path) -> bool {
        let Some(name) = &self.scope.name else { return true };
        let owner = pod.owner_references().first().map(|owner| owner.uid.clone()).or(pod.uid()).unwrap_or_default();
        if !self.owners.contains_key(&owner)
            && let Ok(Ok(plugin)) =
                tokio::time::timeout(DESCRIBE_LIMIT, agent.ask::<Description>(Request::Describe(socket.into()))).await
        {
            self.owners.insert(owner.clone(), plugin.name == *name);
        }
        self.owners.get(&owner) == Some(&true)
    }
}

fn is_backing_off(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| !container.ready && container.restart_count > 0)
}
