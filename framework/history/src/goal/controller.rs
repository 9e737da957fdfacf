//! The goals that depend on the storage controller alone.

use crate::*;

fn unless(facts: &Facts, met: bool, what: impl FnOnce() -> String) -> Vec<Pending> {
    Vec::from_iter((!met).then(|| Pending::new(Rule::Recovery, facts.controller(), what())))
}

fn live_claims<'a>(facts: &'a Facts, volume: &'a str) -> impl Iterator<Item = &'a Claim> {
    facts.claims_of(volume).map(Timeline::latest).filter(|claim| claim.life != Life::Gone)
}

fn in_phase(facts: &Facts, volume: &str, phase: &str) -> bool {
    live_claims(facts, volume).next().is_some() && live_claims(facts, volume).all(|claim| claim.phase == phase)
}

pub(super) fn bound(facts: &Facts, name: &str) -> Vec<Pending> {
    let Some(volume) = facts.volumes.get(name) else { return Vec::new() };
    let (bound, what) = (in_phase(facts, name, "Bound"), || format!("claim {name} is not bound"));
    match (volume.spec.supply, &volume.handle) {
        // Whose turn it is shows only in the rest of the history.
        (Supply::Driver, handle) => {
            Vec::from_iter((!bound || handle.is_none()).then(|| Pending::new(Rule::Recovery, Blame::Unknown, what())))
        }
        (Supply::HostPath, Some(folder)) if bound => {
            let made = facts.folders.as_ref().is_some_and(|all| all.latest().contains(folder));
            unless(facts, made, || format!("claim {name} is bound to the folder {folder}, which does not exist"))
        }
        _ => unless(facts, bound && facts.pvs_of(volume).any(|pv| pv.latest().phase == "Bound"), what),
    }
}

pub(super) fn lost(facts: &Facts, name: &str) -> Vec<Pending> {
    unless(facts, in_phase(facts, name, "Lost"), || format!("claim {name} is not Lost"))
}

pub(super) fn released(facts: &Facts, name: &str) -> Vec<Pending> {
    let held =
        |pv: &Pv| pv.life != Life::Gone && pv.phase == "Bound" && pv.claim.as_ref().is_some_and(|to| to.name == name);
    let mut pvs = facts.volumes.get(name).into_iter().flat_map(|volume| facts.pvs_of(volume));
    let released = live_claims(facts, name).next().is_none() && !pvs.any(|pv| held(pv.latest()));
    unless(facts, released, || format!("volume {name} is not released"))
}

pub(super) fn available(facts: &Facts, name: &str) -> Vec<Pending> {
    let free = |pv: &Pv| pv.phase == "Available" && pv.claim.as_ref().is_none_or(|claim| claim.uid.is_none());
    unless(facts, facts.pv_named(name).is_some_and(free), || format!("PV {name} is not Available"))
}

pub(super) fn matched(facts: &Facts, pairs: usize) -> Vec<Pending> {
    let claim_of = |pv: &Pv| facts.claims.get(pv.claim.as_ref()?.uid.as_ref()?).map(Timeline::latest);
    let is_static =
        |claim: &&Claim| facts.volumes.get(&claim.name).is_some_and(|volume| volume.spec.supply == Supply::Static);
    let taken = facts.pvs.values().map(Timeline::latest).filter_map(|pv| Some((pv, claim_of(pv).filter(is_static)?)));
    let (whole, half): (Vec<_>, Vec<_>) =
        taken.partition(|(pv, claim)| claim.phase == "Bound" && claim.pv.as_ref() == Some(&pv.name));
    let what = || {
        format!(
            "{} of {pairs} pairs are bound, and {} PVs point at a claim that is not theirs",
            whole.len(),
            half.len()
        )
    };
    unless(facts, whole.len() >= pairs && half.is_empty(), what)
}

pub(super) fn scrubbing(facts: &Facts, name: &str) -> Vec<Pending> {
    let runs = |scrubber: &Scrubber| scrubber.pv == name && scrubber.running && scrubber.life == Life::Live;
    unless(facts, facts.scrubbers.values().map(Timeline::latest).any(runs), || format!("no scrubber runs on PV {name}"))
}

pub(super) fn in_service(facts: &Facts, name: &str) -> Vec<Pending> {
    let back = facts.nodes.get(name).is_some_and(|node| node.latest().ready && !node.latest().out_of_service);
    unless(facts, back, || format!("node {name} is not back in service"))
}
