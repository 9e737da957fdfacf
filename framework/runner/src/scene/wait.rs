//! Waiting for a goal, while the rules look on.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::time::Instant;
use volquake_agent::{Request, workload::Op};
use volquake_history::*;

use super::{Halt, Scene};
use crate::{Rig, recorder::Recorder};

/// How often a wait looks at its deadline, and for a failure that ends the scenario early.
const CHECK_EVERY: Duration = Duration::from_millis(500);
/// How often to ask for what announces no change: pod folders, devices and the backend's list.
const PROBE_EVERY: Duration = Duration::from_millis(250);
const INVENTORY_EVERY: Duration = Duration::from_secs(1);
/// How long the backend's list may keep failing.
const INVENTORY_LIMIT: Duration = Duration::from_secs(20);
/// No setting shortens the pod garbage collector's period, or a client's back-off after it was cut off.
const KUBERNETES_DELAYS: Duration = Duration::from_secs(50);
/// The kubelet's longest pause before it tries a volume again. Until then, it doubles with each failure.
const LONGEST_BACK_OFF: f64 = 122.0;
/// A restarted attach controller takes a volume to be mounted until its Node next changes, which is this often by default.
const NODE_REPORT: Duration = Duration::from_mins(5);
/// The kubelet looks for orphans every 2 s.
const HAZARD_LIMIT: Duration = Duration::from_secs(5);

pub(super) fn plugin_kills(facts: &Facts) -> usize {
    facts
        .faults
        .iter()
        .filter(|span| matches!(span.fault.kind, FaultKind::KillPlugin | FaultKind::KillPod | FaultKind::PowerOff))
        .count()
}

impl Scene<'_> {
    /// The driver's time-out for the goal, plus the delays that Kubernetes adds after the faults so far.
    fn limit(&self, goal: &Goal, facts: &Facts) -> Duration {
        let timeouts = &self.definition().timeouts;
        let own = match goal {
            Goal::Bound(volume) if facts.volumes.get(volume).is_some_and(|volume| volume.spec.origin.is_some()) => {
                timeouts.data_source_provision
            }
            Goal::Bound(_) | Goal::Matched(_) | Goal::Expanded { .. } => timeouts.claim_provision,
            Goal::PodGone(_) | Goal::CleanedUp(_) | Goal::Unmounted(_) | Goal::Unstaged(_) => timeouts.pod_delete,
            Goal::Released(_) => timeouts.pv_reclaim,
            Goal::Empty if !facts.snapshots.is_empty() => timeouts.pv_delete + timeouts.snapshot_delete,
            Goal::Reclaimed(_) | Goal::PvGone(_) | Goal::Empty => timeouts.pv_delete,
            Goal::SnapshotReady(_) => timeouts.snapshot_create,
            Goal::NodeReady(_) | Goal::NodeNotReady(_) => timeouts.node_not_ready,
            _ => timeouts.pod_start,
        };
        use FaultKind::{CutApi, Freeze, KillControlPlane, KillController, OutOfService};
        let suffered = |kinds: &[FaultKind]| facts.faults.iter().any(|span| kinds.contains(&span.fault.kind));
        // Without its claim, a deleted pod's volume is found only by a sweep each minute.
        let unprotected = facts.orders.iter().any(|(_, order)| matches!(order, Order::Unprotect(_)));
        let delayed = unprotected || suffered(&[OutOfService, CutApi, Freeze, KillControlPlane]);
        let unreported = !self.rig.first().cluster.reports_often && suffered(&[KillController, KillControlPlane]);
        let traps = facts.faults.iter().filter(|span| span.fault.kind == FaultKind::Trap);
        let back_off = traps
            .filter_map(|span| Some(span.healed?.seconds_since(span.began)))
            .fold(0.0, f64::max)
            .min(LONGEST_BACK_OFF);
        // The kubelet waits 10 s before a container's second restart, and twice as long each time, up to 5 minutes.
        let crash_loop = match plugin_kills(facts) {
            kills if kills == 0 || self.rig.first().cluster.restarts_promptly => 0,
            kills => (10 << kills.min(5)).min(300),
        };
        own * self.rig.first().cluster.slowness
            + if delayed { KUBERNETES_DELAYS } else { Duration::ZERO }
            + if unreported { NODE_REPORT } else { Duration::ZERO }
            + Duration::from_secs(crash_loop)
            + Duration::from_secs_f64(back_off)
    }

    /// Halts the scenario at the goal's deadline, or sooner once the history shows a failure or a crash.
    pub(super) async fn wait(&self, goal: Goal) -> Result<()> {
        self.wait_until(goal, Goal::is_met, None).await
    }

    /// Gives the declared hazard's leftovers a last while to go, and then records them.
    pub(super) async fn confirm_hazard(&self) -> Result<()> {
        if self.recorder.read(|facts| Goal::Empty.is_met_in_full(facts)) {
            return Ok(());
        }
        let limit = Some(HAZARD_LIMIT * self.rig.first().cluster.slowness);
        self.wait_until(Goal::Empty, Goal::is_met_in_full, limit)
            .await
            .or_else(|error| if error.is::<Halt>() { self.halt_if_decided() } else { Err(error) })
    }

    pub(super) async fn let_pass(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            self.halt_if_decided()?;
            tokio::time::sleep_until(end.min(Instant::now() + 4 * CHECK_EVERY)).await;
        }
        Ok(())
    }

    async fn wait_until(&self, goal: Goal, is_met: fn(&Goal, &Facts) -> bool, limit: Option<Duration>) -> Result<()> {
        let needs_list = matches!(goal, Goal::Reclaimed(_) | Goal::Empty);
        let needs_probes = match &goal {
            Goal::Bound(name) => self.volume(name)?.spec.class == Supply::HostPath,
            _ => needs_list || matches!(goal, Goal::CleanedUp(_) | Goal::Expanded { .. }),
        };
        let on_writes = matches!(goal, Goal::Writing { .. } | Goal::Decided { .. });
        let mut changes = if on_writes { self.recorder.changes_and_writes() } else { self.recorder.changes() };
        let started = Instant::now();
        let (mut next_probe, mut next_check) = (started, started + CHECK_EVERY);
        loop {
            let mut met = self.recorder.read(|facts| is_met(&goal, facts));
            if needs_probes && (met || Instant::now() >= next_probe) {
                self.survey().await?;
                if let Goal::Expanded { volume, .. } = &goal {
                    self.measure_volume(volume).await;
                }
                if needs_list {
                    self.await_inventory().await?;
                }
                (met, next_probe) = (self.recorder.read(|facts| is_met(&goal, facts)), Instant::now() + PROBE_EVERY);
            }
            if met {
                return Ok(());
            }
            if Instant::now() >= next_check {
                self.halt_if_decided()?;
                if started.elapsed() > limit.unwrap_or_else(|| self.recorder.read(|facts| self.limit(&goal, facts))) {
                    self.recorder
                        .read(down_by_itself)
                        .map(|node| self.recorder.record(Event::Crash(format!("{node} became NotReady"))));
                    self.recorder.record(Event::Deadline(goal));
                    return Err(Halt.into());
                }
                next_check = Instant::now() + CHECK_EVERY;
            }
            let wake = if needs_probes { next_probe.min(next_check) } else { next_check };
            let _ = tokio::time::timeout_at(wake, changes.changed()).await;
        }
    }

    fn halt_if_decided(&self) -> Result<()> {
        let now = self.recorder.now();
        // Many waits run at once, and a long history is slow to judge.
        let (started, mut next) = (Instant::now(), self.next_judgement.lock());
        let due = started >= *next;
        // A finding stands once the watches have caught up with it.
        let failed = |facts: &Facts| {
            findings(facts).iter().any(|finding| !facts.expects(finding.hazard) && finding.t.plus_lag() < now)
        };
        let decided =
            self.recorder.read(|facts| !facts.crashes.is_empty() || !facts.troubles.is_empty() || due && failed(facts));
        if due && !decided {
            *next = started + (CHECK_EVERY / 2).max(started.elapsed() * 20);
        }
        if decided { Err(Halt.into()) } else { Ok(()) }
    }

    /// Records the volume's size as a pod sees it, if one runs.
    async fn measure_volume(&self, volume: &str) {
        let pod =
            self.recorder.read(|facts| facts.sessions_on(volume).next_back().map(|last| last.session.name.clone()));
        if let Ok(bytes) = self.workloads.ask(&pod.unwrap_or_default(), Op::Size).await {
            self.recorder.record(Event::Size { volume: volume.into(), bytes });
        }
    }

    /// Records the pod folders and block devices of each node that can answer.
    pub(super) async fn survey(&self) -> Result<()> {
        for node in self.rig.posts().flat_map(|post| post.test_nodes()) {
            let name = node.name();
            let down = |facts: &Facts| {
                facts.node_suffered(name, &[FaultKind::PowerOff, FaultKind::Freeze], facts.now, facts.now)
            };
            if self.recorder.read(|facts| facts.mounts.contains_key(name) && !down(facts)) {
                let mut survey: Survey = node.agent().ask(Request::Survey).await?;
                // Someone else's node gets devices for other reasons too.
                if self.rig.first().cluster.consent.is_some() {
                    survey.devices.retain(|device| self.recorder.read(|facts| was_mounted(facts, name, device)));
                }
                if self.recorder.read(|facts| facts.surveys.get(name).is_none_or(|last| *last.latest() != survey)) {
                    self.recorder.record(Event::Survey { node: name.to_owned(), survey });
                }
            }
        }
        self.survey_folders().await
    }

    /// A backend may limit how often it is asked. If this list fails, the next of [`Self::watch_backend`] serves.
    async fn await_inventory(&self) -> Result<()> {
        let (started, mut listed) = (Instant::now(), self.listed.subscribe());
        if take_inventory(self.rig, &self.recorder).await.is_ok()
            || tokio::time::timeout(INVENTORY_LIMIT, listed.wait_for(|began| *began > started)).await.is_ok()
        {
            return Ok(());
        }
        take_inventory(self.rig, &self.recorder).await
    }

    /// Lists the backend's volumes for as long as it runs, so that a volume's end has a time.
    pub(super) async fn watch_backend(&self) {
        loop {
            let started = Instant::now();
            // A failure here proves nothing. One that matters comes again when a wait asks.
            if take_inventory(self.rig, &self.recorder).await.is_ok() {
                self.listed.send_replace(started);
            }
            tokio::time::sleep(INVENTORY_EVERY.max(started.elapsed() * 4)).await;
        }
    }
}

fn was_mounted(facts: &Facts, node: &str, device: &str) -> bool {
    let mut mounts = facts.mounts[node].iter().flat_map(|(_, mounts)| mounts);
    mounts.any(|mount| mount.source == device && facts.volumes.values().any(|volume| volume.owns(mount)))
}

fn down_by_itself(facts: &Facts) -> Option<String> {
    let unharmed = |node: &&Node| {
        facts.mounts.contains_key(&node.name) && facts.faults.iter().all(|span| span.fault.target != node.name)
    };
    facts
        .nodes
        .values()
        .filter(|node| node.initial().ready)
        .map(Timeline::latest)
        .filter(unharmed)
        .find(|node| !node.ready)
        .map(|node| node.name.clone())
}

/// Each line of the command's output is a handle, and then perhaps the name that `CreateVolume` was given.
async fn take_inventory(rig: &Rig, recorder: &Arc<Recorder>) -> Result<()> {
    let Some(command) = &rig.subject.definition.list_volumes else { return Ok(()) };
    let began = recorder.now();
    let listing = rig.run(command).await.context("the ListVolumes command failed")?;
    let asset = |line: &str| {
        let mut words = line.split_whitespace().map(String::from);
        Some(Asset { handle: words.next()?, name: words.next().unwrap_or_default() })
    };
    let volumes: Vec<Asset> = listing.trim_start_matches('\u{feff}').lines().filter_map(asset).collect();
    if recorder
        .read(|facts| facts.inventories.last().is_none_or(|(_, last)| last.began < began && last.volumes != volumes))
    {
        recorder.record(Event::Inventory(Inventory { began, volumes }));
    }
    Ok(())
}
