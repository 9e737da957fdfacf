//! `binding`: a claim has one volume and a volume has one claim.

use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let claims = facts.claims.values().filter_map(claim_moved);
    claims.chain(facts.pvs.values().filter_map(|pv| volume_shared(facts, pv))).collect()
}

fn finding(at: At, message: String) -> Finding {
    Finding::new(Rule::Binding, Blame::Kubernetes, at, message)
}

/// A claim names one volume at a time, so being bound both ways to two means that it changed volumes.
fn claim_moved(claim: &Timeline<Claim>) -> Option<Finding> {
    let mut bound = claim
        .iter()
        .filter(|(_, state)| state.phase == "Bound")
        .filter_map(|(at, state)| Some((at, state.pv.as_ref()?)));
    let (_, first) = bound.next()?;
    let (at, second) = bound.find(|(_, pv)| *pv != first)?;
    Some(finding(at, format!("claim {} was bound to PV {first}, and at {at} to PV {second}", claim.latest().name)))
}

fn volume_shared(facts: &Facts, timeline: &Timeline<Pv>) -> Option<Finding> {
    let pv = timeline.latest();
    let names_it =
        |claim: &Claim| claim.site == pv.site && claim.phase == "Bound" && claim.pv.as_ref() == Some(&pv.name);
    let mut holder: Option<(At, &str, &str)> = None;
    for (at, state) in timeline.iter() {
        let Some(ClaimRef { name, uid: Some(uid) }) = state.claim.as_ref().filter(|_| state.phase != "Released") else {
            holder = None;
            continue;
        };
        if facts.claims.get(uid).is_none_or(|claim| claim.first(names_it).is_none()) {
            continue;
        }
        // A watch that listed again may have missed the release.
        let seen_throughout = |since: At| !facts.watch_gaps.iter().any(|gap| (since..=at).contains(gap));
        if let Some((_, previous, _)) = holder.filter(|(since, _, held)| held != uid && seen_throughout(*since)) {
            let message =
                format!("PV {} passed from claim {previous} to claim {name} at {at} without a release", pv.name);
            return Some(finding(at, message));
        }
        holder = Some((at, name, uid));
    }
    None
}
