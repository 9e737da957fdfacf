//! From verdicts to an exit code.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use volquake_history::{Blame, Finding, Rule, Verdict};
use volquake_scenario::Capability;

use crate::{CaseResult, Report, Waiver};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// A `known` result fails the run.
    pub strict: bool,
    /// Only findings that may be the driver's fault fail the run.
    pub driver_only: bool,
    /// Capabilities, rules and scenarios that must not be skipped or left unchecked.
    pub required: Vec<String>,
    pub waivers: Vec<Waiver>,
    /// The day against which waivers expire. With none, all have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<Date>,
}

/// Something in a result for which a gate can fail the run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Charge<'a> {
    Broken(Rule, Blame),
    Lacks(&'a str),
    Unchecked(Rule),
    /// A failure that no finding explains, such as a defect that `selftest` missed.
    Other,
}

pub(crate) struct Ruling<'a> {
    pub charge: Charge<'a>,
    /// In words.
    pub text: String,
    pub outcome: Outcome<'a>,
}

#[derive(PartialEq)]
pub(crate) enum Outcome<'a> {
    Fails,
    /// Neither `--strict` nor `--require` asks for it.
    Harmless,
    NotTheDriver,
    Waived(&'a Waiver),
}

impl Gate {
    pub(crate) fn rulings<'a>(&'a self, result: &'a CaseResult) -> Vec<Ruling<'a>> {
        let judgement = &result.judgement;
        let (verdict, reason) = result.ungated.clone().unwrap_or((judgement.verdict, judgement.reason.clone()));
        let required = |name: &str| self.required.iter().any(|required| required.eq_ignore_ascii_case(name));
        let rule = |charge: Charge<'a>, counts: bool, text| {
            let waiver = || self.waivers.iter().find(|waiver| self.honours(waiver) && waiver.covers(result, charge));
            let elsewhere = matches!(charge, Charge::Broken(_, Blame::Kubernetes | Blame::Controller));
            let unwaived = if self.driver_only && elsewhere { Outcome::NotTheDriver } else { Outcome::Fails };
            let outcome = if counts { waiver().map_or(unwaived, Outcome::Waived) } else { Outcome::Harmless };
            Ruling { charge, text, outcome }
        };

        let declared = |finding: &Finding| finding.hazard.is_some() && finding.hazard == result.about.known;
        let findings = judgement.findings.iter().filter(|_| matches!(verdict, Verdict::Failed | Verdict::Known));
        let mut rulings = Vec::from_iter(findings.map(|finding| {
            let counts = self.strict || verdict == Verdict::Failed && !declared(finding);
            rule(Charge::Broken(finding.rule, finding.blame), counts, finding.to_string())
        }));
        let unexplained = judgement.findings.is_empty();
        if verdict == Verdict::Failed && (unexplained || reason.is_some()) || verdict == Verdict::Known && unexplained {
            let counts = self.strict || verdict == Verdict::Failed;
            rulings.push(rule(Charge::Other, counts, reason.unwrap_or_else(|| verdict.to_string())));
        }
        rulings.extend(judgement.lacks.iter().map(|lack| {
            let text = format!("{} is required, but {}", lack.capability, lack.reason);
            // Any other lack is a remark on steps that did run.
            let left_out = Capability::iter().any(|capability| capability.to_string() == lack.capability);
            rule(
                Charge::Lacks(&lack.capability),
                required(&lack.capability) || left_out && required(result.base_name()),
                text,
            )
        }));
        rulings.extend(judgement.not_checked.iter().map(|unchecked| {
            let text = format!("{} is required, but was not checked: {}", unchecked.rule, unchecked.reason);
            rule(Charge::Unchecked(unchecked.rule), required(&unchecked.rule.to_string()), text)
        }));
        rulings
    }

    pub(crate) fn honours(&self, waiver: &Waiver) -> bool {
        self.today.is_some_and(|today| today <= waiver.expires)
    }

    /// Turns a skip, or an unchecked rule, into a failure if it is required, and notes what is excused. It first
    /// undoes what another gate did.
    pub fn enforce(&self, result: &mut CaseResult) {
        if let Some(ungated) = result.ungated.take() {
            (result.judgement.verdict, result.judgement.reason) = ungated;
        }
        let (mut unmet, mut excused) = (Vec::new(), Vec::new());
        for Ruling { charge, text, outcome } in self.rulings(result) {
            match (outcome, charge) {
                (Outcome::Fails, Charge::Lacks(_) | Charge::Unchecked(_)) => unmet.push(text),
                (Outcome::Waived(waiver), _) => {
                    excused.push(format!("{charge} is waived until {}: {}", waiver.expires, waiver.reason))
                }
                (Outcome::NotTheDriver, _) => excused.push(format!("{charge} does not count under --gate driver")),
                _ => {}
            }
        }
        excused.dedup();
        result.excused = excused;
        if !unmet.is_empty() {
            let judgement = &mut result.judgement;
            result.ungated = Some((judgement.verdict, judgement.reason.replace(unmet.join("; "))));
            judgement.verdict = Verdict::Failed;
        }
    }

    pub fn fails(&self, result: &CaseResult) -> bool {
        self.rulings(result).iter().any(|ruling| ruling.outcome == Outcome::Fails)
    }

    /// Whether waivers cover all that is held against the result.
    pub(crate) fn waives(&self, result: &CaseResult) -> bool {
        let counted =
            Vec::from_iter(self.rulings(result).into_iter().filter(|ruling| ruling.outcome != Outcome::Harmless));
        !counted.is_empty() && counted.iter().all(|ruling| matches!(ruling.outcome, Outcome::Waived(_)))
    }
}

impl std::fmt::Display for Charge<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Charge::Broken(rule, blame) => write!(f, "{rule} (blame: {blame})"),
            Charge::Lacks(capability) => write!(f, "the lack of {capability}"),
            Charge::Unchecked(rule) => write!(f, "leaving {rule} unchecked"),
            Charge::Other => f.write_str("the failure"),
        }
    }
}

/// As the options that ask for it.
impl std::fmt::Display for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "--gate {}", if self.driver_only { "driver" } else { "all" })?;
        f.write_str(if self.strict { " --strict" } else { "" })?;
        self.required.iter().try_for_each(|name| write!(f, " --require {name}"))
    }
}

impl Report {
    /// Puts every result through this gate, in place of the one that it went through before.
    pub fn apply(&mut self, gate: Gate) {
        self.results.iter_mut().for_each(|result| gate.enforce(result));
        self.gate = gate;
    }

    pub fn exit_code(&self) -> u8 {
        if self.results.iter().any(|result| self.gate.fails(result)) {
            1
        } else if self.count(Verdict::Inconclusive) > 0 || !self.cleanup_errors.is_empty() {
            3
        } else if self.count(Verdict::Skipped) == self.results.len() && self.shard.is_none() {
            // One shard may well be dealt nothing that can run. The merged report tells whether all were.
            2
        } else {
            0
        }
    }
}
