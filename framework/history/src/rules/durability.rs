//! `durability`: every acknowledged write is there when the volume is next read.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::ranges;
use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for volume in facts.volumes.values() {
        // Later reads would only repeat the first loss.
        let mut reads = facts.sessions_on(volume.name()).flat_map(|s| s.reads.iter().map(move |read| (s, read)));
        findings.extend(reads.find_map(|(reader, (at, read))| lost(facts, volume, reader, *at, read)));
        findings.extend(facts.sessions_on(volume.name()).find_map(|reader| corrupt(volume, reader)));
        findings.extend(destroyed(facts, volume));
    }
    findings
}

/// A write that must be in its slot, unless a later one replaced it.
struct Owed<'a> {
    acked: At,
    write: &'a Write,
    node: &'a str,
}

/// The newest write to each slot that was acknowledged by `by`, here or on the volume that this one copies.
fn owed<'a>(facts: &'a Facts, volume: &'a VolumeFacts, by: At) -> HashMap<u32, Owed<'a>> {
    let mut owed: HashMap<u32, Owed> = HashMap::new();
    for (volume, copied) in lineage(facts, volume) {
        for session in facts.sessions_on(volume) {
            for (acked, write) in session.acks().take_while(|(acked, _)| *acked <= copied.map_or(by, |at| at.min(by))) {
                if owed.get(&write.slot).is_none_or(|older| older.write.record < write.record) {
                    owed.insert(write.slot, Owed { acked, write, node: &session.session.node });
                }
            }
        }
    }
    owed
}

/// The volume, then its source and so on, each with the time up to which its writes were copied.
pub(super) fn lineage<'a>(facts: &'a Facts, volume: &'a VolumeFacts) -> impl Iterator<Item = (&'a str, Option<At>)> {
    let source = |origin: &&Origin| facts.volumes.get(&origin.volume)?.spec.origin.as_ref();
    let origins = std::iter::successors(volume.spec.origin.as_ref(), source).take(facts.volumes.len());
    std::iter::once((volume.name(), None)).chain(origins.map(|origin| (origin.volume.as_str(), Some(origin.asked))))
}

/// The owed writes that a read found missing, stale and torn.
fn losses<'o, 'a>(
    facts: &Facts,
    volume: &VolumeFacts,
    owed: &'o HashMap<u32, Owed<'a>>,
    read: &Read,
    contents: &Contents,
) -> [Vec<&'o Owed<'a>>; 3] {
    // A later write that was cut short, or that ran beside the read, may leave its slot torn.
    let mut contested = HashSet::new();
    for session in lineage(facts, volume).flat_map(|(volume, _)| facts.sessions_on(volume)) {
        let later = |write: &&Write| owed.get(&write.slot).is_some_and(|owed| write.record > owed.write.record);
        let writes = session.writes.iter().map(|(_, write)| write).filter(|write| write.record <= read.last_record);
        contested.extend(writes.filter(later).map(|write| write.slot));
    }
    let found: HashMap<u32, u64> = contents.records.iter().copied().collect();
    let torn_slots: HashSet<u32> = contents.torn.iter().copied().collect();
    let (mut missing, mut stale, mut torn) = (Vec::new(), Vec::new(), Vec::new());
    for (slot, owed) in owed {
        match found.get(slot) {
            Some(record) if *record >= owed.write.record => {}
            Some(_) => stale.push(owed),
            None if !torn_slots.contains(slot) => missing.push(owed),
            None if !contested.contains(slot) => torn.push(owed),
            None => {}
        }
    }
    [missing, stale, torn]
}

/// The numbers of the acknowledged records that the `durability` finding at `at` is about.
pub fn lost_records(facts: &Facts, at: At) -> HashSet<u64> {
    let mut records = HashSet::new();
    for volume in facts.volumes.values() {
        let read = facts.sessions_on(volume.name()).flat_map(|session| &session.reads).find(|(seen, _)| *seen == at);
        if let Some((_, read @ Read { result: Ok(contents), .. })) = read {
            let owed = owed(facts, volume, read.began);
            records.extend(losses(facts, volume, &owed, read, contents).iter().flatten().map(|owed| owed.write.record));
        } else if destroyed(facts, volume).is_some_and(|finding| finding.t == at) {
            records.extend(owed(facts, volume, at).values().map(|owed| owed.write.record));
        }
    }
    records
}

fn lost(facts: &Facts, volume: &VolumeFacts, reader: &SessionFacts, at: At, read: &Read) -> Option<Finding> {
    let owed = owed(facts, volume, read.began);
    let Session { name, node, .. } = &reader.session;
    let finding = |message| Some(Finding::new(Rule::Durability, volume.keeper(), at, message));
    let contents = match &read.result {
        Ok(contents) => contents,
        Err(_) if owed.is_empty() || facts.use_ended(reader, at) => return None,
        Err(_) if facts.storage_disturbed(node, reader.opened, at) => return None,
        Err(error) => {
            let count = owed.len();
            return finding(format!(
                "{volume} holds {count} acknowledged records, but pod {name} on {node} could not read it at {at}: {error}"
            ));
        }
    };

    let [missing, stale, torn] = losses(facts, volume, &owed, read, contents);
    let all = || missing.iter().chain(&stale).chain(&torn);
    let (first, last) = (all().map(|owed| owed.acked).min()?, all().map(|owed| owed.acked).max()?);
    let writers = Vec::from_iter(all().map(|owed| owed.node).collect::<BTreeSet<_>>()).join(" and ");
    let kinds: Vec<String> = [("missing", &missing), ("stale", &stale), ("torn", &torn)]
        .iter()
        .filter(|(_, lost)| !lost.is_empty())
        .map(|(kind, lost)| format!("{kind}: {}", ranges(lost.iter().map(|owed| owed.write.record))))
        .collect();
    let faults: Vec<String> = (facts.faults.iter().filter(|span| span.began >= first && span.began <= at))
        .map(|span| format!("{} {} at {}", span.fault.kind, span.fault.target, span.began))
        .collect();
    let since = if faults.is_empty() { String::new() } else { format!(", after {}", faults.join(", ")) };
    finding(format!(
        "{volume} lost {} of {} acknowledged records ({}). They were fsynced on {writers} from {first} to {last}; \
         pod {name} on {node} read the volume at {at}{since}",
        all().count(),
        owed.len(),
        kinds.join("; "),
    ))
}

fn corrupt(volume: &VolumeFacts, reader: &SessionFacts) -> Option<Finding> {
    let (at, Some(errors)) = reader.fs_check.as_ref()? else { return None };
    let message = format!("the filesystem of {volume} is corrupt on {} at {at}: {errors}", reader.session.node);
    Some(Finding::new(Rule::Durability, volume.keeper(), *at, message))
}

fn destroyed(facts: &Facts, volume: &VolumeFacts) -> Option<Finding> {
    let Destruction { at, evidence, blame, hazard } = facts.destruction(volume)?;
    let claim = facts
        .claims_of(volume.name())
        .filter_map(|claim| claim.at(at))
        .find(|claim| claim.life == Life::Live && !facts.ordered(&Order::DeleteClaim(claim.uid.clone()), at))?;
    let message = format!(
        "{volume} was destroyed with {} acknowledged records, though its claim in the {} cluster was not deleted: {evidence}",
        owed(facts, volume, at).len(),
        claim.site,
    );
    Some(Finding { hazard, ..Finding::new(Rule::Durability, blame, at, message) })
}
