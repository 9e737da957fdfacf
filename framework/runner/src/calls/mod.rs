//! The runner's end of the CSI proxy: one line to each socket of the driver, for as long as the rig lives.

mod conduct;
mod follow;
mod sockets;
mod traps;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::Result;
pub(crate) use follow::Scope;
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

use crate::recorder::Recorder;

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
    in_place: Arc<AtomicBool>,
}

#[derive(Clone)]
pub(crate) struct PluginPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub in_daemon_set: bool,
    pub images: Vec<String>,
}

impl Line {
    /// Whether the proxy has ever stood at this socket.
    pub(crate) fn is_in_place(&self) -> bool {
        self.in_place.load(SeqCst)
    }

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
    lines: Mutex<Vec<(Line, AbortOnDropHandle<()>)>>,
}

impl Shared {
    fn record(&self, event: Event) {
        self.audience.lock().iter().for_each(|audience| _ = audience.recorder.record(event.clone()));
    }
}

/// Dropping it takes every proxy out.
pub(crate) struct Lines {
    shared: Arc<Shared>,
    _follower: AbortOnDropHandle<()>,
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.shared.lines.lock().clear();
    }
}

impl Lines {
    /// Returns once the pods that exist have their lines.
    pub(crate) async fn open(cluster: &Cluster, definition: &DriverDefinition, scope: Scope) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        Ok(Lines { _follower: follow::start(cluster, definition, scope, shared.clone()).await?, shared })
    }

    /// The sockets of the driver's pods that exist now.
    pub(crate) fn current(&self) -> Vec<Line> {
        let lines: Vec<Line> = self.shared.lines.lock().iter().map(|(line, _)| line.clone()).collect();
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

/// Dials again whenever the node comes back.
async fn keep_open(line: Line, agent: Agent, mut inbox: mpsc::UnboundedReceiver<(u64, Command)>, shared: Arc<Shared>) {
    loop {
        let _: Result<()> = converse(&line, &agent, &mut inbox, &shared).await;
        tokio::time::sleep(REDIAL).await;
    }
}

async fn converse(
    line: &Line,
    agent: &Agent,
    inbox: &mut mpsc::UnboundedReceiver<(u64, Command)>,
    shared: &Arc<Shared>,
) -> Result<()> {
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
                    line.in_place.store(true, SeqCst);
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
                Report::NotKilled(why) => shared.record(Event::Trouble(format!("cannot kill the plugin on {}: {why}", line.node))),
                Report::Closed { call } => drop(calls.remove(&call)),
            },
        }
    }
}
