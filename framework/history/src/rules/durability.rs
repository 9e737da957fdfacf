//! `durability`: every acknowledged write is there when the volume is next read.

use std::{cell::OnceCell, collections::BTreeSet};

use foldhash::{HashMap, HashSet};

use super::ranges;
use crate::*;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for volume in facts.volumes.values() {
        let mut reads =
            Vec::from_iter(facts.sessions_on(volume.name()).flat_map(|s| s.reads.iter().map(move |read| (s, read))));
        reads.sort_by_key(|(_, (_, read))| read.began);
        // Later reads would only repeat the first loss.
        let mut debts = Debts::new(facts, volume);
        findings
            .extend(reads.into_iter().find_map(|(reader, (at, read))| lost(debts.by(read.began), reader, *at, read)));
        findings.extend(facts.sessions_on(volume.name()).find_map(|reader| corrupt(volume, reader)));
        findings.extend(destroyed(facts, volume));
    }
    findings
}

/// A write that must be in its slot, unless a later one replaced it.
#[derive(Clone, Copy)]
struct Owed<'a> {
    acked: At,
    write: &'a Write,
    node: &'a str,
}

/// What a volume owes, as time passes: the writes acknowledged on it, or on the volume that it copies.
struct Debts<'a> {
    facts: &'a Facts,
    volume: &'a VolumeFacts,
    /// For each session, its node and the writes that are not due yet.
    coming: Vec<(&'a str, &'a [(At, Write)])>,
    /// The newest write to each slot.
    owed: HashMap<u32, Owed<'a>>,
    /// The slot and the record of every write, whatever its outcome.
    attempts: OnceCell<BTreeSet<(u32, u64)>>,
}

impl<'a> Debts<'a> {
    fn new(facts: &'a Facts, volume: &'a VolumeFacts) -> Self {
        let coming = lineage(facts, volume).flat_map(|(volume, copied)| {
            facts.sessions_on(volume).map(move |SessionFacts { session, writes, .. }| {
                let count = writes.partition_point(|(at, _)| copied.is_none_or(|copied| *at <= copied));
                (session.node.as_str(), &writes[..count])
            })
        });
        Debts { facts, volume, coming: coming.collect(), owed: HashMap::default(), attempts: OnceCell::new() }
    }

    /// Moves on to that time.
    fn by(&mut self, time: At) -> &Self {
        self.coming.retain_mut(|(node, writes)| {
            while let Some(((acked, write), rest)) = writes.split_first().filter(|((at, _), _)| *at <= time) {
                if write.outcome == Outcome::Acked {
                    let new = Owed { acked: *acked, write, node };
                    let owed = self.owed.entry(write.slot).or_insert(new);
                    if owed.write.record < write.record {
                        *owed = new;
                    }
                }
                *writes = rest;
            }
            !writes.is_empty()
        });
        self
    }

    /// A later write that was cut short, or that ran beside the read, may leave its slot torn.
    fn is_contested(&self, owed: &Write, read: &Read) -> bool {
        let attempts = self.attempts.get_or_init(|| {
            let sessions = lineage(self.facts, self.volume).flat_map(|(volume, _)| self.facts.sessions_on(volume));
            sessions.flat_map(|session| &session.writes).map(|(_, write)| (write.slot, write.record)).collect()
        });
        let next = attempts.range((owed.slot, owed.record)..).nth(1);
        next.is_some_and(|(slot, record)| *slot == owed.slot && *record <= read.last_record)
    }

    /// The owed writes that a read found missing, stale and torn.
    fn losses(&self, read: &Read, contents: &Contents) -> [Vec<&Owed<'a>>; 3] {
        let found: HashMap<u32, u64> = contents.records.iter().copied().collect();
        let torn_slots: HashSet<u32> = contents.torn.iter().copied().collect();
        let (mut missing, mut stale, mut torn) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, owed) in &self.owed {
            match found.get(slot) {
                Some(record) if *record >= owed.write.record => {}
                Some(_) => stale.push(owed),
                None if !torn_slots.contains(slot) => missing.push(owed),
                None if !self.is_contested(owed.write, read) => torn.push(owed),
                None => {}
            }
        }
        [missing, stale, torn]
    }
}

/// The volume, then its source and so on, each with the time up to which its writes were copied.
pub(super) fn lineage<'a>(facts: &'a Facts, volume: &'a VolumeFacts) -> impl Iterator<Item = (&'a str, Option<At>)> {
    let source = |origin: &&Origin| facts.volumes.get(&origin.volume)?.spec.origin.as_ref();
    let origins = std::iter::successors(volume.spec.origin.as_ref(), source).take(facts.volumes.len());
    std::iter::once((volume.name(), None)).chain(origins.map(|origin| (origin.volume.as_str(), Some(origin.asked))))
}

/// The numbers of the acknowledged records that the `durability` finding at `at` is about.
pub fn lost_records(facts: &Facts, at: At) -> Vec<u64> {
    let mut records = Vec::new();
    for volume in facts.volumes.values() {
        let read = facts.sessions_on(volume.name()).flat_map(|session| &session.reads).find(|(seen, _)| *seen == at);
        let mut debts = Debts::new(facts, volume);
        if let Some((_, read @ Read { result: Ok(contents), .. })) = read {
            records.extend(debts.by(read.began).losses(read, contents).iter().flatten().map(|owed| owed.write.record));
        } else if destroyed(facts, volume).is_some_and(|finding| finding.t == at) {
            records.extend(debts.by(at).owed.values().map(|owed| owed.write.record));
        }
    }
    records
}

fn lost(
    debts @ Debts { facts, volume, owed, .. }: &Debts,
    reader: &SessionFacts,
    at: At,
    read: &Read,
) -> Option<Finding> {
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

    let [missing, stale, torn] = debts.losses(read, contents);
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
        Debts::new(facts, volume).by(at).owed.len(),
        claim.site,
    );
    Some(Finding { hazard, ..Finding::new(Rule::Durability, blame, at, message) })
}
