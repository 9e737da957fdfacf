//! The contents of `report.json`, from which every other report is made.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use volquake_history::{Judgement, Measures, Verdict};

/// The version of the report format that this release writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub seed: u64,
    /// The driver, the Kubernetes release, the provider and so on.
    #[serde(default)]
    pub tested: BTreeMap<String, String>,
    #[serde(default)]
    pub notes: Vec<String>,
    /// It follows from the results.
    #[serde(default)]
    pub summary: Summary,
    pub results: Vec<CaseResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    pub scenario: String,
    #[serde(default)]
    pub tags: Vec<String>,
    pub seconds: f64,
    #[serde(flatten)]
    pub judgement: Judgement,
    #[serde(default)]
    pub measures: Measures,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub verdicts: BTreeMap<String, usize>,
    /// For each missing capability, with the reason, the scenarios that were skipped or shortened.
    pub untested: BTreeMap<String, BTreeSet<String>>,
    /// For each rule that lacked evidence, with the reason, the scenarios in which it did.
    pub not_checked: BTreeMap<String, BTreeSet<String>>,
}

impl CaseResult {
    pub fn new(scenario: &str, tags: &[String], judgement: Judgement) -> Self {
        CaseResult {
            scenario: scenario.to_owned(),
            tags: tags.to_vec(),
            seconds: 0.0,
            judgement,
            measures: Measures::default(),
        }
    }

    /// What stands for a scenario until it has a result.
    pub fn unfinished(scenario: &str, tags: &[String]) -> Self {
        CaseResult::new(
            scenario,
            tags,
            Judgement::without_history(Verdict::Inconclusive, "the run stopped before this scenario ended".into()),
        )
    }

    pub fn full_name(&self) -> String {
        self.tags.iter().fold(self.scenario.clone(), |name, tag| format!("{name} [{tag}]"))
    }

    /// The reason, the findings and the figures, a line each.
    pub fn details(&self) -> Vec<String> {
        let Judgement { verdict, reason, findings, held, lacks, .. } = &self.judgement;
        let mut lines: Vec<String> = reason.iter().cloned().chain(findings.iter().map(ToString::to_string)).collect();
        if *verdict == Verdict::Known {
            lines.push(format!("held: {}", Vec::from_iter(held.iter().map(ToString::to_string)).join(", ")));
        }
        if *verdict != Verdict::Skipped {
            lines
                .extend(lacks.iter().map(|lack| format!("left out, for want of {}: {}", lack.capability, lack.reason)));
        }
        lines.extend(self.measures.failover_seconds.map(|seconds| format!("failover took {seconds:.1} s")));
        lines
    }
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.results.iter().filter(|result| result.judgement.verdict == verdict).count()
    }

    pub fn summarise(&self) -> Summary {
        let verdicts = Verdict::iter().map(|verdict| (verdict.to_string(), self.count(verdict))).collect();
        let mut summary = Summary { verdicts, ..Summary::default() };
        for CaseResult { scenario, judgement, .. } in &self.results {
            for lack in &judgement.lacks {
                summary
                    .untested
                    .entry(format!("{}: {}", lack.capability, lack.reason))
                    .or_default()
                    .insert(scenario.clone());
            }
            for unchecked in &judgement.not_checked {
                summary
                    .not_checked
                    .entry(format!("{}: {}", unchecked.rule, unchecked.reason))
                    .or_default()
                    .insert(scenario.clone());
            }
        }
        summary
    }
}
