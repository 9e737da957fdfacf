//! What happened around the first finding, in words.

use volquake_history::*;

use crate::text::shortened;

const BEFORE: usize = 40;
const AFTER: usize = 10;
const LONGEST: usize = 400;

pub(super) struct Account {
    /// How many lines are left out before these, and after them.
    pub earlier: usize,
    pub later: usize,
    pub lines: Vec<Line>,
    pub has_finding: bool,
}

pub(super) struct Line {
    pub at: f64,
    pub kind: &'static str,
    pub text: String,
    /// How many times in a row it happened.
    pub times: usize,
}

pub(super) fn describe(call: &CallFacts) -> String {
    let Call { method, subject, node, .. } = &call.call;
    let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let answer = match &call.reply {
        None => "no answer".to_owned(),
        Some((_, Reply { code: Code::Ok, .. })) => "Ok".to_owned(),
        Some((_, Reply { code, injected: true, .. })) => format!("{code}, from a trap"),
        Some((_, Reply { code, message, .. })) => format!("{code}: {message}"),
    };
    shortened(&format!("{method} {subject}{place}: {answer}"), LONGEST)
}

/// Whether a finding points at the call or at its answer.
pub(super) fn offends(call: &CallFacts, findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.t == call.at || call.reply.as_ref().is_some_and(|(at, _)| finding.t == *at))
}

impl Account {
    pub(super) fn new(facts: &Facts, findings: &[Finding]) -> Self {
        let calls = facts.calls.iter().filter(|call| call.succeeded().is_none() || offends(call, findings));
        let mut events: Vec<(At, &str, String)> = (facts.steps.iter().map(|(at, step)| (*at, "step", step.clone())))
            .chain(calls.map(|call| (call.at, "call", describe(call))))
            .chain(facts.warnings.iter().map(|(at, one)| (*at, "warning", format!("{}: {}", one.reason, one.message))))
            .chain(facts.crashes.iter().map(|(at, what)| (*at, "crash", what.clone())))
            .chain(
                (1..)
                    .zip(findings)
                    .map(|(number, one)| (one.t, "finding", format!("{number}. {} is broken", one.rule))),
            )
            .collect();
        events.sort_by_key(|(at, ..)| *at);
        let runs = Vec::from_iter(events.chunk_by(|a, b| (a.1, &a.2) == (b.1, &b.2)));
        let pivot = runs.iter().position(|run| run[0].1 == "finding").unwrap_or(runs.len());
        let (from, to) = (pivot.saturating_sub(BEFORE), runs.len().min(pivot + AFTER));
        let lines = runs[from..to].iter().map(|run| {
            let (at, kind, text) = &run[0];
            Line { at: at.seconds_since(At(0)), kind, text: shortened(text, LONGEST), times: run.len() }
        });
        Account { earlier: from, later: runs.len() - to, lines: lines.collect(), has_finding: !findings.is_empty() }
    }
}
