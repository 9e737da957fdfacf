//! `reclaim`: a Retain volume is never destroyed. A Delete volume that lingers shows at a deadline.

use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    facts.volumes.values().filter_map(|volume| retained_but_destroyed(facts, volume)).collect()
}

fn retained_but_destroyed(facts: &Facts, volume: &VolumeFacts) -> Option<Finding> {
    let Destruction { at, evidence, blame, .. } = facts.destruction(volume)?;
    let retained = facts.pvs_of(volume).filter_map(|pv| pv.at(at)).all(|pv| pv.policy == Policy::Retain);
    if !retained || facts.ordered(&Order::Dispose(volume.name().to_owned()), at) {
        return None;
    }
    let records: usize = facts.sessions_on(volume.name()).map(|session| session.acks().count()).sum();
    let writer = facts.sessions_on(volume.name()).next_back().map(|last| format!(", last from {}", last.session.node));
    let message = format!(
        "{volume} has the Retain policy, but was destroyed after {records} acknowledged writes{}: {evidence}",
        writer.unwrap_or_default()
    );
    Some(Finding::new(Rule::Reclaim, blame, at, message))
}
