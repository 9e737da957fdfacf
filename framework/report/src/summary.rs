//! What a report says before it comes to the scenarios.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::{
    Report, Rounds, Standing, WaiverUse,
    text::{counted, listed},
};

/// The headline of a run that needs no further word.
pub(crate) const PASSED: &str = "Passed";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub exit_code: u8,
    /// The exit code in a sentence.
    pub headline: String,
    /// How many scenarios have each standing.
    pub verdicts: BTreeMap<String, usize>,
    /// For each flaky scenario, how its rounds went.
    pub flaky: BTreeMap<String, String>,
    /// For each missing capability, with the reason, the scenarios that were skipped or shortened.
    pub untested: BTreeMap<String, BTreeSet<String>>,
    /// For each rule that lacked evidence, with the reason, the scenarios in which it did.
    pub not_checked: BTreeMap<String, BTreeSet<String>>,
    pub waivers: Vec<WaiverStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaiverStatus {
    pub subject: String,
    pub reason: String,
    pub expires: String,
    pub status: WaiverUse,
}

impl Summary {
    pub fn count(&self, standing: Standing) -> usize {
        self.verdicts.get(&standing.to_string()).copied().unwrap_or_default()
    }

    /// Such as "4 passed, 0 failed, 1 known, 0 skipped, 0 inconclusive".
    pub fn tally(&self) -> String {
        use Standing::*;
        let flaky = Some(Flaky).filter(|flaky| self.count(*flaky) > 0);
        let shown = [Passed, Failed, Known, Skipped, Inconclusive].into_iter().chain(flaky);
        listed(shown.map(|standing| format!("{} {standing}", self.count(standing))))
    }

    /// Each gap, as its kind, its cause and the scenarios that have it.
    pub fn gaps(&self) -> Vec<(&'static str, &str, &BTreeSet<String>)> {
        let kinds = [("untested", &self.untested), ("not checked", &self.not_checked)].into_iter();
        kinds.flat_map(|(kind, gaps)| gaps.iter().map(move |(cause, names)| (kind, cause.as_str(), names))).collect()
    }
}

impl Report {
    pub fn summarise(&self) -> Summary {
        let verdicts = Standing::iter().map(|standing| (standing.to_string(), 0)).collect();
        let mut summary = Summary { exit_code: self.exit_code(), verdicts, ..Summary::default() };
        for rounds in self.scenarios() {
            *summary.verdicts.entry(rounds.standing().to_string()).or_default() += 1;
            if rounds.standing() == Standing::Flaky {
                summary.flaky.extend(rounds.disagreement().map(|how| (rounds.name.to_owned(), how)));
            }
            for judgement in rounds.results.iter().map(|result| &result.judgement) {
                for lack in &judgement.lacks {
                    let cause = format!("{}: {}", lack.capability, lack.reason);
                    summary.untested.entry(cause).or_default().insert(rounds.name.into());
                }
                for unchecked in &judgement.not_checked {
                    let cause = format!("{}: {}", unchecked.rule, unchecked.reason);
                    summary.not_checked.entry(cause).or_default().insert(rounds.name.into());
                }
            }
        }
        summary.waivers.extend(self.gate.waivers.iter().zip(self.waiver_uses()).map(|(waiver, status)| WaiverStatus {
            subject: waiver.subject(),
            reason: waiver.reason.clone(),
            expires: waiver.expires.to_string(),
            status,
        }));
        Summary { headline: self.headline(&summary), ..summary }
    }

    fn headline(&self, summary: &Summary) -> String {
        let scenarios = self.scenarios();
        let share = |count: usize| format!("{count} of {}", counted(scenarios.len(), "scenario"));
        let excused = scenarios.iter().filter(|rounds| rounds.results.iter().any(|result| !result.excused.is_empty()));
        let open = |rounds: &&Rounds| rounds.results.iter().any(|result| result.standing() == Standing::Inconclusive);
        match (summary.exit_code, excused.count(), summary.flaky.len()) {
            (1, ..) => format!("Failed: {}", share(scenarios.iter().filter(|rounds| rounds.fails(&self.gate)).count())),
            (3, ..) if !scenarios.iter().any(|rounds| open(&rounds)) => "The clean-up failed".into(),
            (3, ..) => format!("Inconclusive: {}", share(scenarios.iter().filter(open).count())),
            _ if summary.count(Standing::Skipped) == scenarios.len() => "Nothing ran".into(),
            (_, 0, 0) => PASSED.into(),
            (_, 0, flaky) => format!("Passed the gate, with {} flaky", share(flaky)),
            (_, excused, _) => format!("Passed the gate, with {} excused", share(excused)),
        }
    }
}
