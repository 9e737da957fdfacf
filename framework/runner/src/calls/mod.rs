//! The runner's end of the CSI proxy: one line to each socket of the driver, for as long as the rig lives.

mod conduct;
mod sockets;
mod traps;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;
pub(crate) use traps::Traps;
use volquake_agent::{
    Agent, Request,
    proxy::{Command, Report},
};
use volquake_cluster::Cluster;
use volquake_history::{DriverPod, Event, Life};
use volquake_scenario::DriverDefinition;

use crate::{OWNER_LABEL, observe, recorder::Recorder};

const REDIAL: Duration = Duration::from_millis(20);

/// The scenario that calls are recorded for.
#[derive(Clone)]
pub(crate) struct Audience {
    pub recorder: Arc<Recorder>,
    pub traps: Arc<Traps>,
}

/// A socket of the driver.
#[derive(Clone)]
pub(crate) struct Line {
    pub node: String,
    pub socket: PathBuf,
    pub pod: PluginPod,
    commands: mpsc::UnboundedSender<(u64, Command)>,
}

#[derive(Clone)]
pub(crate) struct PluginPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub in_daemon_set: bool,
}

impl Line {
    pub(crate) fn kill_plugin(&self) {
        let _ = self.commands.send((0, Command::KillPlugin));
    }
}

#[derive(Default)]
struct Shared {
    audience: Mutex<Option<Audience>>,
    /// The name of each node, by the driver's id for it.
    node_names: Mutex<HashMap<String, String>>,
    pods: Mutex<HashMap<String, DriverPod>>,
}

impl Shared {
    fn record(&self, event: Event) {
        self.audience.lock().iter().for_each(|audience| _ = audience.recorder.record(event.clone()));
    }
}

/// Dropping it takes every proxy out.
pub(crate) struct Lines {
    shared: Arc<Shared>,
    lines: Arc<Mutex<Vec<(Line, AbortOnDropHandle<()>)>>>,
    _watch: AbortOnDropHandle<()>,
}

impl Lines {
    /// Follows the driver's pods. A proxy waits at a pod's sockets from the moment that it is scheduled.
    pub(crate) fn open(cluster: &Cluster, definition: &DriverDefinition) -> Self {
        let (shared, lines) = (Arc::<Shared>::default(), Arc::<Mutex<Vec<(Line, AbortOnDropHandle<()>)>>>::default());
        let pods: Api<Pod> = match &definition.pods.namespace {
            Some(namespace) => Api::namespaced(cluster.client.clone(), namespace),
            None => Api::all(cluster.client.clone()),
        };
        let selector = Vec::from_iter(definition.pods.labels.iter().cloned().chain([format!("!{OWNER_LABEL}")])).join(",");
        let agents: HashMap<String, Agent> = cluster.nodes.iter().map(|node| (node.name().to_owned(), node.agent())).collect();
        let (declared, state, open) = (definition.sockets.clone(), shared.clone(), lines.clone());
        let (client, prompt) = (cluster.client.clone(), cluster.restarts_promptly);
        let watch = async move {
            let mut nudges = JoinSet::new();
            let mut events = watcher(pods, watcher::Config::default().labels(&selector)).backoff(observe::Steady).boxed();
            let mut tracker = observe::Tracker::default();
            while let Some(event) = events.next().await {
                for (pod, life) in event.into_iter().flat_map(|event| tracker.apply(event)) {
                    let sockets = sockets::of(&pod, &declared);
                    if sockets.is_empty() {
                        continue;
                    }
                    let summary = observe::driver_pod(&pod, life);
                    if state.pods.lock().insert(summary.uid.clone(), summary.clone()).as_ref() != Some(&summary) {
                        state.record(Event::DriverPod(summary.clone()));
                    }
                    if prompt && life == Life::Live && is_backing_off(&pod) {
                        nudges.spawn(nudge(Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default()), pod.name_any()));
                    }
                    let Some((node, agent)) = summary.node.and_then(|node| agents.get_key_value(&node)) else { continue };
                    let in_daemon_set = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
                    let pod = PluginPod { namespace: pod.namespace().unwrap_or_default(), name: summary.name, uid: summary.uid, in_daemon_set };
                    let mut open = open.lock();
                    for socket in sockets {
                        match open.iter().position(|(line, _)| line.node == *node && line.socket == socket) {
                            // A socket in the pod's own folder goes with it. One on the node waits for its successor.
                            Some(index) if life == Life::Gone && socket.is_relative() => drop(open.remove(index)),
                            Some(index) if life == Life::Live => open[index].0.pod = pod.clone(),
                            None if life == Life::Live => {
                                let (commands, inbox) = mpsc::unbounded_channel();
                                let line = Line { node: node.clone(), socket, pod: pod.clone(), commands };
                                let task = tokio::spawn(keep_open(line.clone(), agent.clone(), inbox, state.clone()));
                                open.push((line, AbortOnDropHandle::new(task)));
                            }
                            _ => {}
                        }
                    }
                }
            }
        };
        Lines { shared, lines, _watch: AbortOnDropHandle::new(tokio::spawn(watch)) }
    }

    /// The sockets of the driver's pods that exist now.
    pub(crate) fn current(&self) -> Vec<Line> {
        let lines: Vec<Line> = self.lines.lock().iter().map(|(line, _)| line.clone()).collect();
        let pods = self.shared.pods.lock();
        lines.into_iter().filter(|line| pods.get(&line.pod.uid).is_some_and(|pod| pod.life == Life::Live)).collect()
    }

    pub(crate) fn pod_count(&self) -> usize {
        self.shared.pods.lock().values().filter(|pod| pod.life == Life::Live).count()
    }

    pub(crate) fn set_node_names(&self, names: HashMap<String, String>) {
        *self.shared.node_names.lock() = names;
    }

    pub(crate) fn set_audience(&self, audience: Option<Audience>) {
        *self.shared.audience.lock() = audience;
        let mut pods = self.shared.pods.lock();
        pods.retain(|_, pod| pod.life != Life::Gone);
        pods.values().for_each(|pod| self.shared.record(Event::DriverPod(pod.clone())));
    }
}

fn is_backing_off(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| !container.ready && container.restart_count > 0)
}

/// After a container's back-off, the kubelet takes 10 s to look at its pod again, unless the pod changes. The change
/// comes back as an event, so this repeats for as long as the container is down.
async fn nudge(pods: Api<Pod>, name: String) -> kube::Result<Pod> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let second = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let patch = serde_json::json!({"metadata": {"annotations": {"volquake.io/nudge": second.to_string()}}});
    pods.patch(&name, &Default::default(), &kube::api::Patch::Merge(patch)).await
}

/// Dials again whenever the node comes back.
async fn keep_open(line: Line, agent: Agent, mut inbox: mpsc::UnboundedReceiver<(u64, Command)>, shared: Arc<Shared>) {
    loop {
        let _: Result<()> = converse(&line, &agent, &mut inbox, &shared).await;
        tokio::time::sleep(REDIAL).await;
    }
}

async fn converse(line: &Line, agent: &Agent, inbox: &mut mpsc::UnboundedReceiver<(u64, Command)>, shared: &Arc<Shared>) -> Result<()> {
    let ((), mut wire) = agent.open(Request::Proxy(line.socket.clone())).await?;
    // Commands for the calls of an earlier connection must not reach this one's.
    while inbox.try_recv().is_ok() {}
    let (mut calls, mut tasks) = (HashMap::new(), JoinSet::new());
    loop {
        tokio::select! {
            Some(command) = inbox.recv() => wire.send(&command).await?,
            Some(_) = tasks.join_next() => {}
            report = wire.receive() => match report? {
                Report::InPlace { late } => {
                    shared.record(Event::PluginUp(line.node.clone()));
                    if late {
                        shared.record(Event::CallGap(line.node.clone()));
                    }
                }
                Report::Called { call, summary } => {
                    let (answers, answered) = mpsc::unbounded_channel();
                    calls.insert(call, answers);
                    let node = match &summary.node_id {
                        Some(id) => Some(shared.node_names.lock().get(id).unwrap_or(id).clone()).filter(|node| !node.is_empty()),
                        None => summary.method.is_node_call().then(|| line.node.clone()),
                    };
                    let audience = shared.audience.lock().clone();
                    tasks.spawn(conduct::Conductor::new(line.clone(), call, summary, node, audience, answered).run());
                }
                Report::Answered { call, attempt, code, message, created } => {
                    calls.get(&call).map(|answers| answers.send(conduct::Answer { attempt, code, message, created }));
                }
                Report::Closed { call } => drop(calls.remove(&call)),
            },
        }
    }
}
