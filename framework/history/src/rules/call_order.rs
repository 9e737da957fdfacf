//! `call-order`: calls follow the lifecycle of the CSI specification, and repeated calls are answered alike.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Method::*, *};

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let mut by_subject: BTreeMap<&str, Vec<&CallFacts>> = BTreeMap::new();
    for call in &facts.calls {
        by_subject.entry(&call.call.subject).or_default().push(call);
    }
    let created = BTreeSet::from_iter(facts.calls.iter().filter_map(CallFacts::created));
    let first_gap = facts.call_gaps.first().map_or(At(u64::MAX), |(at, _)| *at);
    let mut findings = Vec::new();
    for (subject, calls) in &by_subject {
        // Only a volume that was followed from its creation, with no call missed, has a known state.
        let mut followed = calls.iter().take_while(|call| created.contains(subject) && call.at < first_gap);
        let mut past = Past::default();
        findings.extend(followed.find_map(|call| {
            past.settle(call.at);
            let breach = out_of_order(facts, call, &past);
            past.add(facts, call);
            breach
        }));

        let mut successes: BTreeMap<_, Vec<&CallFacts>> = BTreeMap::new();
        for call in calls.iter().filter(|call| call.succeeded().is_some()) {
            successes.entry((call.call.method, call.call.digest)).or_default().push(call);
        }
        let alike = |call: &CallFacts| successes.get(&(call.call.method, call.call.digest));
        findings.extend(calls.iter().find_map(|call| not_idempotent(facts, call, alike(call)?)));
    }
    findings
}

/// What the calls so far have done to one volume.
#[derive(Default)]
struct Past<'a> {
    asked_to_attach: bool,
    /// Each method that has succeeded, with its node.
    succeeded: BTreeSet<(Method, &'a Option<String>)>,
    /// The successful calls that attach, stage or publish, until they are undone.
    made: Vec<&'a CallFacts>,
    /// The successful calls that undo them, until they are answered.
    undoing: Vec<&'a CallFacts>,
}

impl<'a> Past<'a> {
    fn add(&mut self, facts: &Facts, call: &'a CallFacts) {
        self.asked_to_attach |= call.call.method == ControllerPublishVolume;
        if call.succeeded().is_some() {
            self.succeeded.insert((call.call.method, &call.call.node));
            match call.call.method {
                ControllerPublishVolume | NodeStageVolume | NodePublishVolume if !self.is_repeat(facts, call) => {
                    self.made.push(call)
                }
                ControllerUnpublishVolume | NodeUnstageVolume | NodeUnpublishVolume => self.undoing.push(call),
                _ => {}
            }
        }
    }

    /// A repeat makes nothing new, so a fault since the first call still excuses a detach. A power cut ends what was made.
    fn is_repeat(&self, facts: &Facts, CallFacts { at, call, .. }: &CallFacts) -> bool {
        let same = |made: &&&CallFacts| {
            (made.call.method, &made.call.node, &made.call.path) == (call.method, &call.node, &call.path)
        };
        let lost = |made: &CallFacts| {
            call.node.as_ref().is_some_and(|node| facts.node_suffered(node, &[FaultKind::PowerOff], made.at, *at))
        };
        self.undoing.is_empty() && self.made.iter().rfind(same).is_some_and(|made| !lost(made))
    }

    fn settle(&mut self, now: At) {
        for undo in self.undoing.extract_if(.., |undo| is_done(undo, now)) {
            self.made.retain(|made| {
                let same_place = undo.call.node.is_none() || undo.call.node == made.call.node;
                let opposite = Some(undo.call.method) == made.call.method.opposite();
                !(opposite && same_place && undo.call.path == made.call.path && undo.at > made.at)
            });
        }
    }
}

fn is_done(call: &CallFacts, by: At) -> bool {
    call.succeeded().is_some_and(|answered| answered < by)
}

fn describe(facts: &Facts, call: &CallFacts) -> String {
    let Call { method, subject, node, .. } = &call.call;
    let volume = facts.volumes.values().find(|volume| volume.has_handle(subject));
    let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    format!("{method} of {}{place} at {}", volume.map_or_else(|| subject.clone(), ToString::to_string), call.at)
}

fn out_of_order(facts: &Facts, call: &CallFacts, past: &Past) -> Option<Finding> {
    let never = |method| !past.succeeded.contains(&(method, &call.call.node));
    let excused = |made: &CallFacts, kinds: &[FaultKind]| {
        made.call.node.as_ref().is_some_and(|node| facts.node_suffered(node, kinds, made.at, call.at))
    };
    let still = |method, kinds: &[FaultKind]| {
        let mut open = past.made.iter().filter(|made| made.call.method == method && is_done(made, call.at));
        let made =
            open.find(|made| (call.call.node.is_none() || made.call.node == call.call.node) && !excused(made, kinds))?;
        Some(format!("the {method} of {} had not been undone", made.at))
    };
    // Kubernetes documents a detach with no unstage for a node that is out of service, gone or unhealthy.
    use FaultKind::{CutApi, DeleteNode, Freeze, OutOfService, PowerOff};
    let breach = match call.call.method {
        NodeStageVolume if facts.begin.attaches && past.asked_to_attach => {
            never(ControllerPublishVolume).then(|| "no ControllerPublishVolume had succeeded for that node".to_owned())
        }
        NodePublishVolume if call.call.staged => {
            never(NodeStageVolume).then(|| "no NodeStageVolume had succeeded there".to_owned())
        }
        NodeUnstageVolume => still(NodePublishVolume, &[PowerOff]),
        ControllerUnpublishVolume => [NodePublishVolume, NodeStageVolume]
            .into_iter()
            .find_map(|method| still(method, &[PowerOff, OutOfService, DeleteNode, CutApi, Freeze])),
        DeleteVolume => still(ControllerPublishVolume, &[]),
        _ => None,
    }?;
    let volume = facts.volumes.values().find(|volume| volume.has_handle(&call.call.subject));
    let (blame, hazard) = match call.call.method {
        // A PV is released whether or not it is attached. The driver's provisioner must wait for its own cluster's detach.
        DeleteVolume => volume
            .and_then(|volume| facts.destruction(volume))
            .filter(|end| end.hazard.is_some())
            .map_or((Blame::Driver, None), |end| (end.blame, end.hazard)),
        ControllerUnpublishVolume => {
            let hazard = volume
                .zip(call.call.node.as_ref())
                .and_then(|(volume, node)| facts.unstage_forgotten(volume, node, call.at));
            (if hazard.is_some() { Blame::Kubernetes } else { facts.controller() }, hazard)
        }
        _ => (Blame::Kubernetes, None),
    };
    let message = format!("{} came while {breach}", describe(facts, call));
    Some(Finding { hazard, ..Finding::new(Rule::CallOrder, blame, call.at, message) })
}

/// `alike` are the successful calls with the same arguments.
fn not_idempotent(facts: &Facts, call: &CallFacts, alike: &[&CallFacts]) -> Option<Finding> {
    let (at, reply) = call.reply.as_ref().filter(|(_, reply)| !reply.injected && !reply.code.is_transient())?;
    if reply.code == Code::Ok && reply.created.is_none() {
        return None;
    }
    // Two creations must agree even if they overlap. Any other call must have succeeded before its repeat.
    let limit = if reply.created.is_some() { *at } else { call.at };
    let earlier = &alike[..alike.partition_point(|first| first.at < limit)];
    let first = earlier.iter().rfind(|first| first.call.node == call.call.node && is_done(first, limit))?;
    let changed = facts.calls_between(first.at, *at).any(|other| {
        let ours = other.call.subject == call.call.subject || first.created() == Some(&other.call.subject);
        let repeat = other.call.method == call.call.method && other.call.node == call.call.node;
        ours && !repeat && other.call.method.opposite().is_some() && undoes_or_moves(other, call)
    });
    let disturbed = call
        .call
        .node
        .as_ref()
        .is_some_and(|node| facts.node_suffered(node, &[FaultKind::PowerOff, FaultKind::Freeze], first.at, *at))
        || facts.faults_during(first.at, *at).any(|f| matches!(f.kind, FaultKind::CutStorage | FaultKind::Backend));
    // These two may be a backend's passing trouble, which only the end of the history can rule out.
    let mended = alike.last().is_some_and(|later| later.at > call.at);
    let passing = matches!(reply.code, Code::Internal | Code::Unknown) && (!facts.ran_its_course() || mended);
    let answer = match (&reply.created, first.created()) {
        _ if changed || facts.call_gaps.iter().any(|(gap, _)| *gap > first.at && gap < at) => return None,
        (Some(second), Some(original)) if second != original => {
            format!("made {second}, where the first made {original}")
        }
        _ if reply.code != Code::Ok && !disturbed && !passing => {
            format!("failed with {}: {}", reply.code, reply.message)
        }
        _ => return None,
    };
    let message = format!("{} repeated the successful call of {}, but {answer}", describe(facts, call), first.at);
    Some(Finding::new(Rule::CallOrder, Blame::Driver, *at, message))
}

/// Whether `other` changes what a repeat of `call` may find: it undoes the call or what the call builds on.
fn undoes_or_moves(other: &CallFacts, call: &CallFacts) -> bool {
    Some(other.call.method) == call.call.method.opposite()
        || matches!(other.call.method, DeleteVolume | ControllerUnpublishVolume | NodeUnstageVolume)
}
