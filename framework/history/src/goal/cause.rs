//! Why a goal was missed.

use crate::*;

impl Goal {
    /// What is pending, with the cause and the blame that the rest of the history shows.
    pub(crate) fn explain(&self, facts: &Facts) -> Vec<Pending> {
        let mut pending = self.pending(facts);
        let driver = failing_call(facts).or_else(|| residue::unready_driver(facts, 0).pop().map(|pod| pod.what));
        for item in pending.iter_mut().filter(|item| item.rule.is_some() && item.hazard.is_none()) {
            if let Some(cause) = driver.as_ref().filter(|cause| **cause != item.what) {
                item.blame = Blame::Driver;
                item.what = format!("{}; {cause}", item.what);
            } else if item.blame == Blame::Unknown
                && let Some(cause) = controller_lapse(facts)
            {
                item.blame = facts.controller();
                item.what = format!("{}; {cause}", item.what);
            } else if item.blame == Blame::Unknown {
                if let Some((at, warning)) = facts.warnings.last() {
                    item.what =
                        format!("{}; last warning, at {at}: {}: {}", item.what, warning.reason, warning.message);
                }
                // With no fault so far and nothing against the driver, the cluster was not fit for the test.
                item.rule = item.rule.filter(|_| !facts.faults.is_empty());
            }
        }
        pending
    }
}

/// The newest call that the driver refused or left unanswered, and that no other call put right or called off.
fn failing_call(facts: &Facts) -> Option<String> {
    let mut failures = facts.calls.iter().enumerate().rev().filter(|(_, call)| call.succeeded().is_none());
    failures.find_map(|(index, failed)| {
        let Call { method, subject, node, .. } = &failed.call;
        let settles = |other: &CallFacts| {
            let related = other.call.method == *method || Some(other.call.method) == method.opposite();
            related && other.call.subject == *subject && other.call.node == *node && other.succeeded().is_some()
        };
        // Of two calls that overlap, the first may succeed and the second be refused for that reason.
        let overlaps = |other: &&CallFacts| other.call.method == *method && other.succeeded() > Some(failed.at);
        let overtaken =
            facts.calls[index + 1..].iter().chain(facts.calls[..index].iter().filter(overlaps)).any(settles);
        let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let call = format!("{method} of {subject}{place}, sent at {},", failed.at);
        let stopped = |node: &String| facts.node_suffered(node, &[FaultKind::PowerOff], failed.at, facts.now);
        let trapped = facts.active_faults().any(|fault| fault.kind == FaultKind::Trap);
        match &failed.reply {
            _ if overtaken => None,
            Some((_, reply)) if reply.injected => None,
            Some((_, reply)) => Some(format!("{call} failed with {}: {}", reply.code, reply.message)),
            None if trapped || failed.at.plus_lag() > facts.now || node.as_ref().is_some_and(stopped) => None,
            None => Some(format!("{call} has no answer")),
        }
    })
}

/// Something that only waits for the storage controller.
fn controller_lapse(facts: &Facts) -> Option<String> {
    let half_bound = facts.pvs.values().map(Timeline::latest).filter(|pv| pv.life == Life::Live).find_map(|pv| {
        let claim = facts.claims.get(pv.claim.as_ref()?.uid.as_ref()?)?.latest();
        (claim.life == Life::Live && claim.phase == "Pending")
            .then(|| format!("PV {} points at claim {}, which is not bound", pv.name, claim.name))
    });
    let unattached = |pod: &Pod| {
        let volume = facts
            .volumes
            .get(&pod.volume)
            .filter(|volume| volume.spec.supply == Supply::Driver && facts.begin.attaches)?;
        let node = pod
            .node
            .as_ref()
            .filter(|node| pod.life == Life::Live && facts.active_faults().all(|fault| fault.target != **node))?;
        let mut attachments = facts.attachments.values().map(Timeline::latest);
        (!attachments.any(|attachment| attachment.life != Life::Gone && volume.has_pv(&attachment.pv)))
            .then(|| format!("pod {} is on {node}, and no attachment of {volume} was asked for", pod.name))
    };
    let unstarted = |pod: &&Pod| facts.sessions.iter().all(|session| session.session.pod != pod.uid);
    half_bound.or_else(|| facts.pods.values().map(Timeline::latest).filter(unstarted).find_map(unattached))
}
