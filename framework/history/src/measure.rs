//! Figures that a history yields.

use serde::{Deserialize, Serialize};

use crate::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    pub acknowledged_writes: usize,
    /// From the loss of a writer's node to the first write that another node has acknowledged on that volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover_seconds: Option<f64>,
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
    }
}
