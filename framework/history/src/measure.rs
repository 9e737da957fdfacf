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
    Measures {
        acknowledged_writes: facts.sessions.iter().map(|session| session.acks().count()).sum(),
        failover_seconds,
        seconds: start_delays(facts).chain(flood_latencies(facts)).collect(),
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
