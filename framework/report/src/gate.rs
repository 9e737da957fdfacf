//! From verdicts to an exit code.

use volquake_history::{Blame, Verdict};

use crate::{CaseResult, Report};

#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// A `known` result fails the run.
    pub strict: bool,
    /// Findings that blame Kubernetes do not fail the run.
    pub driver_only: bool,
    /// Capabilities, rules and scenarios that must not be skipped or left unchecked.
    pub required: Vec<String>,
}

impl Gate {
    /// Turns a skip, or an unchecked rule, into a failure if it is required.
    pub fn enforce(&self, result: &mut CaseResult) {
        let judgement = &mut result.judgement;
        let required = |name: &str| self.required.iter().any(|required| required.eq_ignore_ascii_case(name));
        let lacks = judgement.lacks.iter().filter(|lack| required(&lack.capability) || required(&result.scenario));
        let unchecked = judgement.not_checked.iter().filter(|unchecked| required(&unchecked.rule.to_string()));
        let unmet: Vec<String> =
            (lacks.map(|lack| format!("{} is required, but {}", lack.capability, lack.reason)))
                .chain(unchecked.map(|unchecked| {
                    format!("{} is required, but was not checked: {}", unchecked.rule, unchecked.reason)
                }))
                .collect();
        if !unmet.is_empty() {
            (judgement.verdict, judgement.reason) = (Verdict::Failed, Some(unmet.join("; ")));
        }
    }

    pub fn fails(&self, result: &CaseResult) -> bool {
        let judgement = &result.judgement;
        // A failure has a reason only if no finding caused it.
        let counts = !self.driver_only || judgement.findings.iter().any(|finding| finding.blame != Blame::Kubernetes);
        match judgement.verdict {
            Verdict::Failed => counts || judgement.reason.is_some(),
            Verdict::Known => self.strict && counts,
            _ => false,
        }
    }

    pub fn exit_code(&self, report: &Report) -> u8 {
        if report.results.iter().any(|result| self.fails(result)) {
            1
        } else if report.count(Verdict::Inconclusive) > 0 {
            3
        } else if report.count(Verdict::Skipped) == report.results.len() {
            2
        } else {
            0
        }
    }
}
