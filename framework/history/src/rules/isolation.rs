//! `isolation`: a pod gets no data that is not its own, and no access that it did not ask for.

use foldhash::HashMap;

use super::{durability::lineage, ranges};
use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let writes =
        facts.sessions.iter().flat_map(|s| s.writes.iter().map(|(_, w)| (w.record, s.session.volume.as_str())));
    let written_to: HashMap<u64, &str> = writes.collect();
    let findings = facts.sessions.iter().flat_map(|s| {
        foreign_data(facts, s, &written_to).into_iter().chain(writable(facts, s)).chain(wrong_group(facts, s))
    });
    findings.collect()
}

fn foreign_data(facts: &Facts, reader: &SessionFacts, written_to: &HashMap<u64, &str>) -> Option<Finding> {
    let Session { name, node, volume, .. } = &reader.session;
    let volume = &facts.volumes[volume];
    let own: Vec<&str> = lineage(facts, volume).map(|(name, _)| name).collect();
    reader.reads.iter().find_map(|(at, read)| {
        let contents = read.result.as_ref().ok()?;
        let owners = contents.records.iter().filter_map(|(_, record)| Some((*record, *written_to.get(record)?)));
        let strangers: Vec<(u64, &str)> = owners.filter(|(_, owner)| !own.contains(owner)).collect();
        let what = match strangers.first() {
            Some((_, owner)) => {
                format!("records {} of volume {owner}", ranges(strangers.iter().map(|(record, _)| *record)))
            }
            None if contents.foreign.is_empty() => return None,
            None => format!("{} records from outside the scenario", contents.foreign.len()),
        };
        let message = format!("pod {name} on {node} read {volume} at {at} and found {what}");
        // A static volume holds another's records if it was bound again with no scrub.
        let unscrubbed = volume.spec.supply == Supply::Static && !strangers.is_empty();
        Some(Finding::new(Rule::Isolation, if unscrubbed { facts.controller() } else { volume.keeper() }, *at, message))
    })
}

fn wrong_group(facts: &Facts, session: &SessionFacts) -> Option<Finding> {
    let (at, Ownership { group, files, strays }) = session.ownership.as_ref().filter(|(_, found)| found.strays > 0)?;
    let Session { name, volume, .. } = &session.session;
    let message = format!(
        "pod {name} has the group {group}, but {strays} of the {files} files of {} have not",
        facts.volumes[volume]
    );
    Some(Finding::new(Rule::Isolation, Blame::Kubernetes, *at, message))
}

fn writable(facts: &Facts, session: &SessionFacts) -> Option<Finding> {
    let Session { name, node, volume, .. } = &session.session;
    let (at, write) = session.acks().next().filter(|_| facts.is_read_only(session))?;
    let message = format!(
        "pod {name} on {node} has {} read-only, but wrote record {} at {at}",
        facts.volumes[volume], write.record
    );
    Some(Finding::new(Rule::Isolation, Blame::Unknown, at, message))
}
