//! `in-use`: nothing takes a volume away from a running pod.
//!
//! A pod counts as running at a moment only if its container answered a request that was sent later.

use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let taken = facts.volumes.values().flat_map(|volume| {
        let end = facts.destruction(volume);
        facts.sessions_on(volume.name()).filter_map(move |session| taken_from(facts, session, volume, end.as_ref()))
    });
    taken.chain(facts.pods.values().filter_map(|pod| admitted_to_deleted_claim(facts, pod))).collect()
}

struct Loss {
    at: At,
    blame: Blame,
    how: String,
    hazard: Option<Hazard>,
}

fn loss(at: At, blame: Blame, how: String) -> Loss {
    Loss { at, blame, how, hazard: None }
}

fn taken_from(
    facts: &Facts,
    session: &SessionFacts,
    volume: &VolumeFacts,
    end: Option<&Destruction>,
) -> Option<Finding> {
    let running = |loss: &Loss| loss.at < session.alive_until;
    let mut losses: Vec<Loss> = (teardown_calls(facts, session, volume).chain(unmounts(facts, session, volume)))
        .chain(reclamations(facts, session, volume))
        .chain(end.map(|end| Loss {
            hazard: end.hazard,
            ..loss(end.at, end.blame, format!("it was deleted: {}", end.evidence))
        }))
        .filter(running)
        .chain(detachments(facts, session, volume).filter(|loss| running(loss) || stranded(facts, session, loss.at)))
        .chain(failed_write(facts, session))
        .filter(|loss| loss.at > session.opened && !facts.use_ended(session, loss.at))
        .collect();
    losses.sort_by_key(|loss| loss.at);

    // The first loss is the cause, and the others follow from it.
    let &Loss { at, blame, hazard, .. } = losses.first()?;
    let how: Vec<&str> = losses.iter().take(5).map(|loss| loss.how.as_str()).collect();
    let Session { name, node, .. } = &session.session;
    let last = session
        .acks()
        .next_back()
        .map(|(at, write)| format!(". Its last acknowledged record is {}, at {at}", write.record));
    let message =
        format!("{volume} was taken from running pod {name} on {node}: {}{}", how.join("; "), last.unwrap_or_default());
    Some(Finding { hazard, ..Finding::new(Rule::InUse, blame, at, message) })
}

/// Whether the pod could not answer at `at` because its node was down, while the scenario had not deleted it.
fn stranded(facts: &Facts, session: &SessionFacts, at: At) -> bool {
    let Session { pod, node, .. } = &session.session;
    facts.node_suffered(node, &[FaultKind::PowerOff, FaultKind::Freeze], at, at)
        && !facts.ordered(&Order::DeletePod(pod.clone()), at)
        && facts.pods.get(pod).and_then(|pod| pod.at(at.plus_lag())).is_some_and(|pod| pod.life != Life::Gone)
}

fn teardown_calls<'a>(
    facts: &'a Facts,
    session: &'a SessionFacts,
    volume: &'a VolumeFacts,
) -> impl Iterator<Item = Loss> {
    (facts.calls_between(session.opened, session.alive_until).filter(|call| call.is_on(&session.session.node)))
        .filter(|call| {
            call.is(Method::NodeUnstageVolume, volume)
                || (call.is(Method::NodeUnpublishVolume, volume) && call.is_for_pod(&session.session.pod))
        })
        .map(|call| loss(call.at, Blame::Kubernetes, format!("the kubelet called {} at {}", call.call.method, call.at)))
}

fn unmounts<'a>(facts: &'a Facts, session: &'a SessionFacts, volume: &'a VolumeFacts) -> impl Iterator<Item = Loss> {
    let Session { pod, node, .. } = &session.session;
    // Had the kubelet asked for it, its call would come first.
    let blame = if facts.sees_calls_on(node, session.opened) { volume.keeper() } else { Blame::Unknown };
    let table = facts.mounts.get(node).into_iter();
    table.flat_map(|table| table.changes(session.opened, session.alive_until)).flat_map(move |(at, before, after)| {
        (before.iter().filter(move |mount| volume.owns(mount) && (mount.is_target_of(pod) || mount.is_staging())))
            .filter(|mount| after.iter().all(|kept| kept.path != mount.path))
            .map(move |mount| {
                let kind = if mount.is_staging() { "staging" } else { "pod's" };
                loss(at, blame, format!("its {kind} mount was gone at {at}"))
            })
    })
}

fn detachments<'a>(facts: &'a Facts, session: &'a SessionFacts, volume: &'a VolumeFacts) -> impl Iterator<Item = Loss> {
    let Session { pod, node, .. } = &session.session;
    let gone = facts.pods.get(pod).and_then(|pod| pod.first(|state| state.life == Life::Gone)).unwrap_or(At(u64::MAX));
    let objects = (facts.attachments.values())
        // An attachment that ended before the pod was admitted belonged to an earlier pod, however late its watch.
        .filter(|attachment| attachment.at(session.opened).is_some_and(|state| state.life == Life::Live))
        .filter(move |attachment| attachment.latest().node == *node && volume.has_pv(&attachment.latest().pv))
        .filter_map(|attachment| attachment.first(|state| state.life != Life::Live))
        .map(|at| loss(at, facts.controller(), format!("its VolumeAttachment was deleted at {at}")));
    let calls = (facts.calls_between(session.opened, gone.max(session.alive_until)))
        .filter(move |call| call.is(Method::ControllerUnpublishVolume, volume) && call.is_on(node))
        .map(|call| loss(call.at, facts.controller(), format!("ControllerUnpublishVolume was called at {}", call.at)));
    objects.chain(calls)
}

/// What the storage controller must not do to the volume of a pod, unless a person has taken its protection off.
fn reclamations(facts: &Facts, session: &SessionFacts, volume: &VolumeFacts) -> Vec<Loss> {
    let Some(site) = facts.pods.get(&session.session.pod).map(|pod| pod.latest().site) else { return Vec::new() };
    let removal = |kind: &str, uid: &String, gone: Option<At>| {
        let at = gone.filter(|at| !facts.ordered(&Order::Unprotect(uid.clone()), *at))?;
        Some(loss(at, facts.controller(), format!("its {kind} was removed at {at}")))
    };
    let claims = (facts.claims_of(volume.name()).filter(|claim| claim.latest().site == site))
        .filter_map(|claim| removal("claim", &claim.latest().uid, claim.first(|state| state.life == Life::Gone)));
    let pvs = (facts.pvs_of(volume).filter(|pv| pv.latest().site == site)).filter_map(|pv| {
        removal("PV", &pv.latest().uid, pv.first(|state| state.life == Life::Gone && state.phase != "Released"))
    });
    let scrubs = (facts.scrubbers.values().filter(|scrubber| volume.has_pv(&scrubber.latest().pv)))
        .map(Timeline::first_seen)
        .map(|at| loss(at, facts.controller(), format!("a scrubber was started on it at {at}")));
    claims.chain(pvs).chain(scrubs).collect()
}

fn failed_write(facts: &Facts, session: &SessionFacts) -> Option<Loss> {
    let (at, record, error) = session.writes.iter().find_map(|(at, write)| match &write.outcome {
        Outcome::Failed(error) => Some((*at, write.record, error)),
        _ => None,
    })?;
    (!facts.storage_disturbed(&session.session.node, session.opened, at) && !facts.is_read_only(session)).then(|| {
        loss(
            at,
            facts.volumes[&session.session.volume].keeper(),
            format!("the write of record {record} failed at {at} with \"{error}\""),
        )
    })
}

/// A claim that is being deleted takes no new pod, or the pod could hold it for ever or lose it at any time.
fn admitted_to_deleted_claim(facts: &Facts, timeline: &Timeline<Pod>) -> Option<Finding> {
    let (pod, at) = (timeline.latest(), timeline.first(|pod| pod.node.is_some())?);
    let deleted = (facts.claims_of(&pod.volume))
        .filter(|claim| claim.at(at).is_some_and(|state| state.site == pod.site && state.life == Life::Terminating))
        .find_map(|claim| claim.first(|state| state.life == Life::Terminating))
        .filter(|deleted| deleted.plus_lag() < timeline.first_seen())?;
    let message =
        format!("pod {} was scheduled at {at}, though claim {} was deleted at {deleted}", pod.name, pod.volume);
    Some(Finding::new(Rule::InUse, Blame::Kubernetes, at, message))
}
