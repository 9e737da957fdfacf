//! Driving the program in each test pod.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use volquake_agent::{
    Agent, FsCheck, Request, Wire,
    workload::{Op, SLOTS},
};
use volquake_history::*;
use volquake_scenario::{BYSTANDER, VERIFIER};

use crate::{observe::Tasks, recorder::Recorder};

/// The pause between one write's answer and the next write.
const PACE: Duration = Duration::from_millis(25);
/// More writers than this share their rate of writes, except those that are waited for.
const AT_FULL_PACE: usize = 4;
/// After its first writes, the bystander pauses this many times as long unless it is waited for.
const BYSTANDER_PACES: usize = 4;
/// How many writes show that a pod is writing. More than one slot is then written, and one is overwritten.
pub(crate) const WRITES: usize = 16;
const ERRAND_LIMIT: Duration = Duration::from_mins(2);
const REDIAL: Duration = Duration::from_millis(50);
/// Each session overwrites one of these slots with every `OVERWRITE_EVERY`th record, so that stale data shows.
const OWN_SLOTS: u32 = 64;
const OVERWRITE_EVERY: u64 = 8;

type Errand = (Op, oneshot::Sender<serde_json::Value>);

pub(crate) struct Workloads {
    recorder: Arc<Recorder>,
    slowness: u32,
    last_record: AtomicU64,
    /// How many fresh slots each volume has used.
    used_slots: Mutex<HashMap<String, u32>>,
    errands: Mutex<HashMap<String, mpsc::UnboundedSender<Errand>>>,
    agents: Mutex<HashMap<String, Agent>>,
    /// The names of the pods whose writes are waited for.
    pub awaited: Mutex<HashSet<String>>,
}

impl Workloads {
    /// Takes charge of each pod that the history shows on a node.
    pub(crate) fn start(recorder: Arc<Recorder>, slowness: u32, tasks: &Tasks) -> Arc<Self> {
        let (last_record, used_slots, errands, agents, awaited) = Default::default();
        let workloads = Arc::new(Workloads { recorder, slowness, last_record, used_slots, errands, agents, awaited });
        let (all, pod_tasks) = (workloads.clone(), tasks.clone());
        tasks.spawn(async move {
            let mut driven = HashSet::new();
            loop {
                let next = |facts: &Facts| {
                    facts
                        .pods
                        .values()
                        .map(Timeline::latest)
                        .find(|pod| pod.node.is_some() && !driven.contains(&pod.uid))
                        .cloned()
                };
                all.recorder.until(|facts| next(facts).is_some()).await;
                if let Some(pod) = all.recorder.read(next) {
                    driven.insert(pod.uid.clone());
                    pod_tasks.spawn(all.clone().drive(pod));
                }
            }
        });
        workloads
    }

    pub(crate) fn add_node(&self, name: &str, agent: Agent) {
        self.agents.lock().insert(name.to_owned(), agent);
    }

    /// A copy's own writes start where its source's had got to.
    pub(crate) fn inherit_slots(&self, copy: &str, source: &str) {
        let mut used = self.used_slots.lock();
        let inherited = used.get(source).copied().unwrap_or(0);
        used.insert(copy.to_owned(), inherited);
    }

    /// Has the pod do something between two writes.
    pub(crate) async fn ask<T: serde::de::DeserializeOwned>(&self, pod: &str, op: Op) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.errands.lock().get(pod).map(|errands| errands.send((op, reply)));
        let answer: Result<T, String> = serde_json::from_value(
            tokio::time::timeout(ERRAND_LIMIT * self.slowness, answer)
                .await
                .ok()
                .and_then(Result::ok)
                .with_context(|| format!("pod {pod} does not answer"))?,
        )?;
        answer.map_err(|error| anyhow!("in pod {pod}: {error}"))
    }

    /// Follows the pod through restarts of its container. One that is deleted by force is driven until it dies.
    async fn drive(self: Arc<Self>, pod: Pod) -> Option<()> {
        let node = pod.node.clone()?;
        let agent = self.agents.lock().get(&node)?.clone();
        loop {
            let connect = async {
                let ((), mut wire) = agent.open(Request::Workload(pod.uid.clone())).await?;
                wire.receive::<()>().await.map(|()| wire)
            };
            let connected = tokio::select! {
                connected = connect => connected,
                () = self.recorder.until(|facts| facts.pods[&pod.uid].latest().life == Life::Gone) => return None,
            };
            if let Ok(wire) = connected {
                let _: Result<()> = self.session(&pod, &node, &agent, wire).await;
            }
            tokio::time::sleep(REDIAL).await;
        }
    }

    async fn session(&self, pod: &Pod, node: &str, agent: &Agent, mut wire: Wire) -> Result<()> {
        let (_, (session, own_slot)) = self.recorder.record_with(|facts| {
            let id = facts.sessions.len();
            let session = Session {
                id,
                pod: pod.uid.clone(),
                name: pod.name.clone(),
                node: node.to_owned(),
                volume: pod.volume.clone(),
            };
            (Event::Session(session), (id, facts.sessions_on(&pod.volume).count() as u32 % OWN_SLOTS))
        });
        if pod.name.starts_with(VERIFIER) {
            self.check_filesystem(session, pod, node, agent).await;
        }
        let began = self.recorder.now();
        wire.send(&Op::Read).await?;
        let result = wire.receive().await?;
        if pod.read_only {
            self.write(session, own_slot, &mut wire).await?;
        }
        self.recorder.record(Event::Read(Read { session, began, last_record: self.last_record.load(SeqCst), result }));
        if pod.read_only || pod.name.starts_with(VERIFIER) {
            wire.interrupted().await;
            return Ok(());
        }

        let (sender, mut errands) = mpsc::unbounded_channel::<Errand>();
        self.errands.lock().insert(pod.name.clone(), sender);
        for count in 1.. {
            let fresh = if count % OVERWRITE_EVERY == 0 { None } else { self.fresh_slot(&pod.volume) };
            self.write(session, fresh.unwrap_or(own_slot), &mut wire).await?;
            self.pause(&pod.name, pod.name == BYSTANDER && count > WRITES as u64).await;
            if let Ok((op, reply)) = errands.try_recv() {
                wire.send(&op).await?;
                let _ = reply.send(wire.receive().await?);
            }
        }
        Ok(())
    }

    async fn pause(&self, pod: &str, leisurely: bool) {
        let writers = self.errands.lock().values().filter(|errands| !errands.is_closed()).count();
        for _ in 0..writers.div_ceil(AT_FULL_PACE).max(if leisurely { BYSTANDER_PACES } else { 1 }) {
            tokio::time::sleep(PACE * self.slowness).await;
            if self.awaited.lock().contains(pod) {
                break;
            }
        }
    }

    fn fresh_slot(&self, volume: &str) -> Option<u32> {
        let mut all = self.used_slots.lock();
        let used = all.entry(volume.to_owned()).or_default();
        *used += 1;
        Some(OWN_SLOTS + *used - 1).filter(|slot| *slot < SLOTS)
    }

    async fn write(&self, session: usize, slot: u32, wire: &mut Wire) -> Result<()> {
        let (record, began) = (self.last_record.fetch_add(1, SeqCst) + 1, self.recorder.now());
        let answer = async {
            wire.send(&Op::Write { record, slot }).await?;
            wire.receive::<Outcome>().await
        };
        let answer = answer.await;
        let outcome = answer.as_ref().map_or(Outcome::Unknown, Clone::clone);
        self.recorder.record(Event::Write(Write { session, record, slot, began, outcome }));
        answer.map(drop)
    }

    async fn check_filesystem(&self, session: usize, pod: &Pod, node: &str, agent: &Agent) {
        let target = |facts: &Facts| {
            Some(facts.current_mounts().find(|(on, mount)| *on == node && mount.is_target_of(&pod.uid))?.1.path.clone())
        };
        let Some(path) = self.recorder.read(target) else { return };
        let errors = match agent.ask(Request::CheckFilesystem(path.into())).await {
            Ok(FsCheck::Clean) => None,
            Ok(FsCheck::Errors(errors)) => Some(errors),
            Ok(FsCheck::Unsupported) | Err(_) => return,
        };
        self.recorder.record(Event::FsCheck { session, errors });
    }
}
