//! `single-writer`: two nodes never have writes accepted on one ReadWriteOnce volume in the same period,
//! nor two pods on a ReadWriteOncePod volume.

use super::ranges;
use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let exclusive = facts.volumes.values().filter(|volume| volume.spec.access != Access::ReadWriteMany);
    exclusive
        .filter_map(|volume| {
            let sessions = || facts.sessions_on(volume.name());
            let meet = |one: &SessionFacts, other: &SessionFacts| {
                one.opened < other.alive_until && other.opened < one.alive_until
            };
            let mut pairs =
                sessions().flat_map(|old| sessions().filter(move |new| meet(old, new)).map(move |new| (old, new)));
            pairs.find_map(|(old, new)| overlap(facts, volume, old, new))
        })
        .collect()
}

/// `old` had the volume open before a write of `new` began, and began an accepted write after that one was accepted.
fn overlap(facts: &Facts, volume: &VolumeFacts, old: &SessionFacts, new: &SessionFacts) -> Option<Finding> {
    let one_pod_only = volume.spec.access == Access::ReadWriteOncePod;
    if old.session.pod == new.session.pod || old.session.node == new.session.node && !one_pod_only {
        return None;
    }
    let accepted = |(_, write): &&(At, Write)| write.outcome == Outcome::Acked;
    let (taken, first) = new.writes_after(old.opened).iter().find(accepted)?;
    let late: Vec<_> = old.writes_after(*taken).iter().filter(accepted).collect();
    let at = late.first()?.0;
    let message = format!(
        "{volume} had two writers: record {} from pod {} on {} was accepted at {taken}, and after that, from {at}, \
         so were records {} from pod {} on {}, which had held the volume since {}",
        first.record,
        new.session.name,
        new.session.node,
        ranges(late.iter().map(|(_, write)| write.record)),
        old.session.name,
        old.session.node,
        old.opened,
    );

    let mounts = facts.mounts.get(&old.session.node).and_then(|table| table.at(at));
    let target = mounts.and_then(|mounts| mounts.iter().find(|mount| mount.is_target_of(&old.session.pod)));
    let shared_filesystem = !volume.spec.block && target.is_some_and(|mount| !mount.source.starts_with("/dev/"));
    let attached = facts.attachments.values().filter_map(|attachment| attachment.at(at));
    let attached_twice = attached.filter(|a| a.life == Life::Live && volume.has_pv(&a.pv)).count() > 1;
    let hazard = (shared_filesystem && !facts.begin.attaches).then_some(Hazard::SharedFilesystemWriters);
    let blame = match () {
        () if attached_twice => facts.controller(),
        () if hazard.is_some() || one_pod_only => Blame::Kubernetes,
        () => Blame::Driver,
    };
    Some(Finding { hazard, ..Finding::new(Rule::SingleWriter, blame, at, message) })
}
