//! `call-order`: calls follow the lifecycle of the CSI specification, and repeated calls are answered alike.

use std::collections::BTreeMap;

use crate::{Method::*, *};

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let mut by_subject: BTreeMap<&str, Vec<&CallFacts>> = BTreeMap::new();
    for call in &facts.calls {
        by_subject.entry(&call.call.subject).or_default().push(call);
    }
    let mut findings = Vec::new();
    for calls in by_subject.values() {
        let with_past = || calls.iter().enumerate().map(|(index, call)| (*call, &calls[..index]));
        findings.extend(with_past().find_map(|(call, earlier)| out_of_order(facts, call, earlier)));
        findings.extend(with_past().find_map(|(call, _)| not_idempotent(facts, call, calls)));
    }
    findings
}

fn describe(facts: &Facts, call: &CallFacts) -> String {
    let Call { method, subject, node, .. } = &call.call;
    let volume = facts.volumes.values().find(|volume| volume.has_handle(subject));
    let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    format!("{method} of {}{place} at {}", volume.map_or_else(|| subject.clone(), ToString::to_string), call.at)
}

/// The successful `method` calls among `earlier` that no successful opposite call had undone by `at`.
fn outstanding<'a>(earlier: &'a [&CallFacts], method: Method, at: At) -> impl Iterator<Item = &'a CallFacts> {
    let done = move |call: &CallFacts| call.succeeded().is_some_and(|answered| answered < at);
    earlier.iter().copied().filter(move |made| {
        let undoes = |undo: &&CallFacts| {
            let same_place = undo.call.node.is_none() || undo.call.node == made.call.node;
            Some(undo.call.method) == method.opposite()
                && same_place
                && undo.call.path == made.call.path
                && undo.at > made.at
                && done(undo)
        };
        made.call.method == method && done(made) && !earlier.iter().any(undoes)
    })
}

fn out_of_order(facts: &Facts, call: &CallFacts, earlier: &[&CallFacts]) -> Option<Finding> {
    // Only a volume that was followed from its creation, with no call missed, has a known state.
    let created = facts.calls.iter().any(|made| made.created() == Some(&call.call.subject));
    if !created || facts.call_gaps.iter().any(|(at, _)| *at <= call.at) {
        return None;
    }
    let same_node = |other: &&CallFacts| other.call.node == call.call.node;
    let never =
        |method| !earlier.iter().filter(|c| same_node(c)).any(|c| c.call.method == method && c.succeeded().is_some());
    let excused = |made: &CallFacts, kinds: &[FaultKind]| {
        made.call.node.as_ref().is_some_and(|node| facts.node_suffered(node, kinds, made.at, call.at))
    };
    let still = |method, kinds: &[FaultKind]| {
        let mut open = outstanding(earlier, method, call.at).filter(|made| call.call.node.is_none() || same_node(made));
        let made = open.find(|made| !excused(made, kinds))?;
        Some(format!("the {method} of {} had not been undone", made.at))
    };
    // Kubernetes documents a detach with no unstage for a node that is out of service, gone or unhealthy.
    use FaultKind::{CutApi, DeleteNode, Freeze, OutOfService, PowerOff};
    let breach = match call.call.method {
        NodeStageVolume if facts.begin.attaches && earlier.iter().any(|c| c.call.method == ControllerPublishVolume) => {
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
    // The provisioner is the driver's, and deletes only what Kubernetes has released.
    let volume = facts.volumes.values().find(|volume| volume.has_handle(&call.call.subject));
    let (blame, hazard) = match call.call.method {
        DeleteVolume => volume
            .and_then(|volume| facts.destruction(volume))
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

fn not_idempotent(facts: &Facts, call: &CallFacts, same_subject: &[&CallFacts]) -> Option<Finding> {
    let (at, reply) = call.reply.as_ref().filter(|(_, reply)| !reply.injected && !reply.code.is_transient())?;
    let first = same_subject.iter().rev().find(|first| {
        let same = first.call.method == call.call.method && first.call.digest == call.call.digest;
        // Two creations must agree even if they overlap. Any other call must have succeeded before its repeat.
        let limit = if reply.created.is_some() { *at } else { call.at };
        same && first.call.node == call.call.node && first.succeeded().is_some_and(|answered| answered < limit)
    })?;
    let between = |other: &&CallFacts| other.at > first.at && other.at < *at;
    let changed = facts.calls.iter().filter(between).any(|other| {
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
    let mended = |later: &&CallFacts| {
        later.at > call.at
            && later.call.digest == call.call.digest
            && later.call.method == call.call.method
            && later.succeeded().is_some()
    };
    let passing =
        matches!(reply.code, Code::Internal | Code::Unknown) && (!facts.ended || same_subject.iter().any(mended));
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
