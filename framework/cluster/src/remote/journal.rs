//! Faults on a cluster that is not ours. Each is written into the cluster before it begins, and ends by itself if the
//! runner falls silent: through a systemd timer on its node or, for a taint, through the warden pod.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::TryFutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, api::Patch};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{RemoteNode, Switch};
use crate::{Node, Undo, faults};

/// The ConfigMap. Its data holds the faults, and one of its annotations counts heartbeats.
pub(super) const NAME: &str = "journal";
const BEAT: &str = "volquake.io/heartbeat";
const AGENT: &str = "volquake.io/agent-";
pub(super) const HEARTBEAT: Duration = Duration::from_secs(3);

const POWER_SETTLES: Duration = Duration::from_secs(15);

pub(super) struct Journal {
    client: Client,
    namespace: String,
    nodes: Vec<Arc<RemoteNode>>,
    armed: Mutex<BTreeSet<Undo>>,
}

/// The journal as it was read.
pub(super) struct Pages {
    pub heartbeat: Option<String>,
    /// The nodes that have a copy of the agent.
    pub visited: Vec<String>,
    /// In the order in which they can be undone.
    pub faults: BTreeSet<Undo>,
}

fn key(of: impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(json!(of).to_string())[..6])
}

impl Journal {
    pub(super) fn new(client: Client, namespace: &str, nodes: Vec<Arc<RemoteNode>>) -> Self {
        Journal { client, namespace: namespace.into(), nodes, armed: Mutex::default() }
    }

    fn api(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn patch(&self, patch: Value) -> Result<()> {
        self.api()
            .patch(NAME, &Default::default(), &Patch::Merge(patch))
            .await
            .context("cannot write the fault journal")
            .map(drop)
    }

    pub(super) async fn read(&self) -> Result<Pages> {
        let map = self.api().get_opt(NAME).await?.unwrap_or_default();
        let faults = map.data.iter().flatten().map(|(_, undo)| serde_json::from_str(undo)).collect::<Result<_, _>>()?;
        let notes = map.metadata.annotations.unwrap_or_default();
        let visited = notes.iter().filter(|(key, _)| key.starts_with(AGENT)).map(|(_, node)| node.clone()).collect();
        Ok(Pages { heartbeat: notes.get(BEAT).cloned(), visited, faults })
    }

    pub(super) async fn note_agent_on(&self, node: &str) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {format!("{AGENT}{}", key(node)): node}}})).await
    }

    fn node(&self, name: &str) -> Result<&RemoteNode> {
        self.nodes
            .iter()
            .find(|node| node.name() == name)
            .map(Arc::as_ref)
            .with_context(|| format!("the cluster has no node {name}"))
    }

    /// The node that can undo the fault by itself, and the command.
    fn on_node(&self, undo: &Undo) -> Result<Option<(&RemoteNode, Vec<String>)>> {
        Ok(match undo {
            Undo::Reconnect(node, link) => Some((self.node(node)?, faults::reconnect_command(*link).into())),
            Undo::RestartKubelet(node) | Undo::Reregister(node, _) => {
                let node = self.node(node)?;
                Some((node, ["systemctl", "restart", "--", &node.kubelet_unit].map(String::from).into()))
            }
            _ => None,
        })
    }

    fn unit(&self, undo: &Undo) -> String {
        format!("{}-{}", self.namespace, key(undo))
    }

    async fn timer(&self, verb: &str, undo: &Undo) -> Result<()> {
        let Some((node, _)) = self.on_node(undo)? else { return Ok(()) };
        node.agent().run(&["systemctl", verb, &format!("{}.timer", self.unit(undo))], "").await.map(drop)
    }

    pub(super) async fn begin(&self, undo: &Undo, timer: Duration) -> Result<()> {
        self.patch(json!({"data": {key(undo): json!(undo).to_string()}})).await?;
        if self.armed.lock().insert(undo.clone())
            && let Some((node, command)) = self.on_node(undo)?
        {
            let options = format!(
                "systemd-run --collect --unit={} --on-active={} --timer-property=AccuracySec=1s --",
                self.unit(undo),
                timer.as_secs()
            );
            let argv: Vec<&str> = options.split(' ').chain(command.iter().map(String::as_str)).collect();
            node.agent().run(&argv, "").await.context("cannot set the timer that would undo the fault")?;
        }
        Ok(())
    }

    pub(super) async fn end(&self, undo: &Undo) -> Result<()> {
        self.armed.lock().remove(undo);
        // A timer that has fired, or whose node has lost its power, is gone already.
        let _ = tokio::time::timeout(10 * HEARTBEAT, self.timer("stop", undo)).await;
        self.forget(undo).await
    }

    async fn forget(&self, undo: &Undo) -> Result<()> {
        self.patch(json!({"data": {key(undo): null}})).await
    }

    /// Tells the warden, the timers and any `cleanup` that the runner lives.
    pub(super) async fn beat(self: Arc<Self>) {
        for count in 0..=u64::MAX {
            let armed = self.armed.lock().clone();
            let timers = futures::future::join_all(armed.iter().map(|undo| self.timer("try-restart", undo)));
            let note = self.patch(json!({"metadata": {"annotations": {BEAT: count.to_string()}}}));
            let _ = tokio::join!(
                tokio::time::timeout(HEARTBEAT, async { tokio::join!(timers, note) }),
                tokio::time::sleep(HEARTBEAT)
            );
        }
    }

    pub(super) async fn undo(&self, undo: &Undo) -> Result<()> {
        match undo {
            Undo::PowerOn(node) => {
                // The power may still have been on its way out, and then the first command did nothing.
                self.node(node)?.power_on().await?;
                tokio::time::sleep(POWER_SETTLES).await;
                if !self.node(node)?.answers().await {
                    self.node(node)?.power_on().await?;
                }
            }
            Undo::Thaw(node) if self.node(node)?.answers().await => {}
            Undo::Thaw(node) => self.node(node)?.switch(Switch::Thaw).await?,
            Undo::Command(_) => tracing::warn!(
                "a backend hook was on when the run died; unless its machine has stopped it, run its Stop command"
            ),
            // It stays owed until the volumes are deleted.
            Undo::Reclaim(_) => return Ok(()),
            Undo::Untaint(node) => faults::set_out_of_service(&self.client, node, false).await?,
            _ => {
                if let Some((node, command)) = self.on_node(undo)? {
                    node.agent().run(&Vec::from_iter(command.iter().map(String::as_str)), "").await?;
                }
            }
        }
        if let Undo::Reregister(node, saved) = undo {
            faults::restore_node(&self.client, node, saved).await?;
        }
        self.end(undo).await
    }
}

/// The warden pod's program. A node may not change its own taints or labels, so this does once the heartbeat has stopped.
pub async fn warden(namespace: &str, timer: Duration) -> Result<()> {
    let journal = Journal::new(Client::try_default().await?, namespace, Vec::new());
    let (mut last, mut since) = (None, Instant::now());
    loop {
        match journal.read().await {
            Ok(pages) if pages.heartbeat != last => (last, since) = (pages.heartbeat, Instant::now()),
            Ok(pages) if since.elapsed() >= timer => {
                for undo in &pages.faults {
                    let undone = match undo {
                        Undo::Untaint(_) => journal.undo(undo).await,
                        Undo::Reregister(node, saved) => {
                            faults::restore_node(&journal.client, node, saved).and_then(|()| journal.forget(undo)).await
                        }
                        _ => Ok(()),
                    };
                    undone.unwrap_or_else(|error| tracing::warn!("{error:#}"));
                }
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("{error:#}"),
        }
        tokio::time::sleep(HEARTBEAT / 3).await;
    }
}
