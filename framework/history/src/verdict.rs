//! From findings to a verdict.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoEnumIterator};

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    Known,
    Skipped,
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unchecked {
    pub rule: Rule,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why the verdict is `known`, `skipped` or `inconclusive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The rules that were checked, and held.
    #[serde(default)]
    pub held: Vec<Rule>,
    #[serde(default)]
    pub not_checked: Vec<Unchecked>,
    /// The capabilities whose absence skipped the scenario or some of its steps.
    #[serde(default)]
    pub lacks: Vec<Lack>,
}

impl Judgement {
    /// A judgement of a scenario that has no history.
    pub fn without_history(verdict: Verdict, reason: String) -> Self {
        let (findings, held, not_checked, lacks) = Default::default();
        Judgement { verdict, reason: Some(reason), findings, held, not_checked, lacks }
    }

    pub fn skipped(lacks: Vec<Lack>) -> Self {
        let reasons: Vec<String> =
            lacks.iter().map(|lack| format!("needs {}: {}", lack.capability, lack.reason)).collect();
        Judgement { lacks, ..Judgement::without_history(Verdict::Skipped, reasons.join("; ")) }
    }
}

/// Every finding so far, oldest first.
pub fn findings(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Rule::iter().flat_map(|rule| rule.findings(facts)).collect();
    // A crash is noticed a moment after its first effects.
    if let Some((crash, _)) = facts.crashes.first() {
        findings.retain(|finding| finding.t.plus_lag() < *crash);
    }
    findings.sort_by_key(|finding| finding.t);
    findings
}

pub fn judge(facts: &Facts) -> Judgement {
    let findings = findings(facts);
    let doubt = doubt(facts);
    let (verdict, reason) = if findings.iter().any(|finding| !facts.expects(finding.hazard)) {
        (Verdict::Failed, None)
    } else if doubt.is_some() {
        (Verdict::Inconclusive, doubt)
    } else if let Some(hazard) = findings.first().and_then(|finding| finding.hazard) {
        (Verdict::Known, Some(hazard.explanation().to_owned()))
    } else {
        (Verdict::Passed, None)
    };
    // A scenario stops at its first failure, so only one that ran to its end can vouch for a rule.
    let complete = matches!(verdict, Verdict::Passed | Verdict::Known);
    let unbroken = || Rule::iter().filter(|rule| complete && findings.iter().all(|finding| finding.rule != *rule));
    let held = unbroken().filter(|rule| rule.lacks(facts).is_none()).collect();
    let not_checked =
        unbroken().filter_map(|rule| Some(Unchecked { rule, reason: rule.lacks(facts)?.to_owned() })).collect();
    Judgement { verdict, reason, findings, held, not_checked, lacks: facts.left_out.clone() }
}

/// Why the history cannot support a pass.
fn doubt(facts: &Facts) -> Option<String> {
    let stalled = || {
        let unexpected = |pending: &&Pending| !facts.expects(pending.hazard);
        let stall = facts
            .stalls
            .iter()
            .find(|stall| stall.pending.is_empty() || stall.pending.iter().any(|item| unexpected(&item)))?;
        let what = stall.pending.iter().find(unexpected).map_or("a wait ran out", |pending| &pending.what);
        Some(format!("at the deadline, {}: {what}", stall.at))
    };
    let wrote = facts.sessions.iter().any(|session| session.acks().next().is_some());
    (facts.crashes.first().map(|(at, what)| format!("{what} at {at}, and no fault had asked for it")))
        .or_else(|| facts.troubles.first().cloned())
        .or_else(stalled)
        .or_else(|| (!facts.ended).then(|| "the history stops before the scenario's end".to_owned()))
        .or_else(|| (!wrote).then(|| "the workload had no write acknowledged".to_owned()))
}
