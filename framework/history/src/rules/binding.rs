//! `binding`: a claim has one volume and a volume has one claim.

use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let breaches = facts
        .claims
        .values()
        .filter_map(claim_moved)
        .chain(facts.pvs.values().filter_map(|pv| volume_shared(facts, pv)));
    breaches.map(|(at, message)| Finding::new(Rule::Binding, facts.controller(), at, message)).collect()
}

/// A claim names one volume at a time, so being bound both ways to two means that it changed volumes.
fn claim_moved(claim: &Timeline<Claim>) -> Option<(At, String)> {
    let mut bound = claim.iter().filter(|(_, state)| state.phase == "Bound" || state.was_bound);
    let (_, first) = bound.next()?;
    let (at, second) = bound.find_map(|(at, state)| Some((at, state.pv.as_ref().filter(|_| state.pv != first.pv)?)))?;
    let before = first.pv.as_ref().map_or("a volume that it no longer names".into(), |pv| format!("PV {pv}"));
    Some((at, format!("claim {} was bound to {before}, and at {at} to PV {second}", first.name)))
}

fn volume_shared(facts: &Facts, timeline: &Timeline<Pv>) -> Option<(At, String)> {
    let pv = timeline.latest();
    let names_it = |claim: &Claim| claim.site == pv.site && claim.pv.as_ref() == Some(&pv.name);
    fn holder(state: &Pv) -> Option<(&String, &String)> {
        let claim = state.claim.as_ref().filter(|_| state.phase != "Released")?;
        Some((&claim.name, claim.uid.as_ref()?))
    }
    let states = Vec::from_iter(timeline.iter());
    states.windows(2).find_map(|pair| {
        let ((since, before), (at, after)) = (pair[0], pair[1]);
        let ((previous, held), (name, uid)) = (holder(before)?, holder(after)?);
        // An imported PV starts out with the UID of a claim that was gone before it came.
        let claim = facts
            .claims
            .get(held)
            .filter(|claim| claim.at(timeline.first_seen()).is_none_or(|then| then.life != Life::Gone))?;
        // A watch that listed again may have missed the release.
        let seen_throughout = !facts.watch_gaps.iter().any(|gap| (since..=at).contains(gap));
        (held != uid && claim.first(names_it).is_some() && seen_throughout).then(|| {
            (at, format!("PV {} passed from claim {previous} to claim {name} at {at} without a release", pv.name))
        })
    })
}
