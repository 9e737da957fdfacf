//! Figures that a history yields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    pub acknowledged_writes: usize,
    /// From the loss of a writer's node to the first write that another node has acknowledged on that volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover_seconds: Option<f64>,
    /// Delays that a scenario is about, each under a description.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seconds: BTreeMap<String, f64>,
    /// The longest time from the end of a fault until its node was Ready and every waiting pod had written again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_seconds: Option<f64>,
}

impl Measures {
    /// Each time by its name.
    pub fn times(&self) -> [(&'static str, Option<f64>); 2] {
        [("failover", self.failover_seconds), ("recovery", self.recovery_seconds)]
    }
}

/// Nothing if the fault never ended, or if nothing was waiting for that.
fn recovery(facts: &Facts, writers: &[(&SessionFacts, &Timeline<Pod>)], span: &FaultSpan) -> Option<f64> {
    let healed = span.healed?;
    let node = facts.nodes.get(&span.fault.target).filter(|node| node.at(healed).is_some_and(|node| !node.ready));
    let ready = node.and_then(|node| node.iter().find(|(at, node)| *at > healed && node.ready)).map(|(at, _)| at);
    let mut resumed = BTreeMap::new();
    for (session, pod) in writers.iter().filter(|(session, _)| session.alive_until > healed) {
        if let Some(pod) = pod.at(healed).filter(|pod| pod.life == Life::Live)
            && let Some((at, _)) =
                session.writes_after(healed).iter().find(|(_, write)| write.outcome == Outcome::Acked)
        {
            resumed.entry(&pod.uid).or_insert(*at);
        }
    }
    resumed.into_values().chain(ready).max().map(|at| at.seconds_since(healed))
}

pub fn measure(facts: &Facts) -> Measures {
    let lost =
        |span: &&FaultSpan| matches!(span.fault.kind, FaultKind::PowerOff | FaultKind::Freeze | FaultKind::CutApi);
    let failover_seconds = facts.faults.iter().filter(lost).find_map(|span| {
        let mut there = facts.sessions.iter().filter(|s| s.session.node == span.fault.target && s.opened < span.began);
        there.find_map(|old| {
            let successors = facts.sessions_on(&old.session.volume).filter(|new| new.session.node != old.session.node);
            let (resumed, _) = successors.filter(|new| new.opened > span.began).find_map(|new| new.acks().next())?;
            Some(resumed.seconds_since(span.began))
        })
    });
    let writers = Vec::from_iter(
        facts.sessions.iter().filter_map(|session| Some((session, facts.pods.get(&session.session.pod)?))),
    );
    // If something never came back, the time that the rest took would mislead.
    let all_back = facts.stalls.is_empty() && facts.active_faults().next().is_none();
    Measures {
        acknowledged_writes: facts.sessions.iter().map(|session| session.acks().count()).sum(),
        failover_seconds,
        seconds: start_delays(facts).chain(flood_latencies(facts)).collect(),
        recovery_seconds: (facts.faults.iter().filter(|_| all_back))
            .filter_map(|span| recovery(facts, &writers, span))
            .reduce(f64::max),
    }
}

/// Of the pods whose files were audited, and of the slowest in a crowd.
fn start_delays(facts: &Facts) -> impl Iterator<Item = (String, f64)> {
    const CROWD: usize = 10;
    let delay =
        |session: &SessionFacts| Some(session.opened.seconds_since(facts.pods.get(&session.session.pod)?.first_seen()));
    let audited = facts.sessions.iter().filter_map(move |session| {
        let (_, found) = session.ownership.as_ref()?;
        Some((format!("start of pod {}, on {} files", session.session.name, found.files), delay(session)?))
    });
    let crowds = facts.volumes.keys().filter_map(move |volume| {
        let delays = Vec::from_iter(facts.sessions_on(volume).filter_map(delay));
        let slowest = delays.iter().copied().reduce(f64::max).filter(|_| delays.len() >= CROWD)?;
        Some((format!("slowest start of {} pods on volume {volume}", delays.len()), slowest))
    });
    audited.chain(crowds)
}

fn flood_latencies(facts: &Facts) -> impl Iterator<Item = (String, f64)> {
    let flood = facts.faults.iter().find(|span| span.fault.kind == FaultKind::Flood);
    let periods =
        flood.map(|span| [("before", At(0)..span.began), ("during", span.began..span.healed.unwrap_or(facts.now))]);
    periods.into_iter().flatten().filter_map(|(when, period)| {
        let writes =
            facts.sessions.iter().flat_map(SessionFacts::acks).filter(|(_, write)| period.contains(&write.began));
        let mut latencies = Vec::from_iter(writes.map(|(acked, write)| acked.seconds_since(write.began)));
        latencies.sort_by(f64::total_cmp);
        Some((format!("median write {when} the flood"), *latencies.get(latencies.len() / 2)?))
    })
}
