//! The contents of `report.json`, from which every other report is made.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use volquake_history::{Hazard, Judgement, Measures, Verdict};
use volquake_scenario::Scenario;

use crate::{Gate, Share, Summary};

/// The version of the report format that this release writes.
pub const FORMAT: u32 = 1;
const UNFINISHED: &str = "the run stopped before this scenario ended";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// The command line of the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Share>,
    /// The driver, the Kubernetes release, the provider and so on.
    #[serde(default)]
    pub tested: BTreeMap<String, String>,
    #[serde(default)]
    pub notes: Vec<String>,
    /// Why something of the run remains.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cleanup_errors: Vec<String>,
    #[serde(default)]
    pub gate: Gate,
    /// It follows from the results and the gate.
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
    /// The verdict and the reason that an unmet requirement has replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ungated: Option<(Verdict, Option<String>)>,
    /// What the gate lets through that would otherwise fail the run, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<String>,
    /// The folders of its histories, if they are not named as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
    #[serde(flatten)]
    pub about: About,
}

/// What is known of a case before it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub title: String,
    pub why: String,
    pub links: Vec<String>,
    /// The hazard that the scenario declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known: Option<Hazard>,
    /// The command line that runs this case alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
}

impl From<&Scenario> for About {
    fn from(scenario: &Scenario) -> Self {
        let Scenario { title, why, links, known, .. } = scenario;
        About { title: title.clone(), why: why.trim().into(), links: links.clone(), known: *known, repeat: None }
    }
}

impl CaseResult {
    pub fn new(scenario: &str, tags: &[String], judgement: Judgement) -> Self {
        let (seconds, measures, ungated, excused, folders, about) = Default::default();
        let (scenario, tags) = (scenario.to_owned(), tags.to_vec());
        CaseResult { scenario, tags, seconds, judgement, measures, ungated, excused, folders, about }
    }

    /// What stands for a scenario until it has a result.
    pub fn unfinished(scenario: &str, tags: &[String]) -> Self {
        CaseResult::new(scenario, tags, Judgement::without_history(Verdict::Inconclusive, UNFINISHED.into()))
    }

    pub fn is_finished(&self) -> bool {
        self.judgement.reason.as_deref() != Some(UNFINISHED)
    }

    /// The names of its folders in the report folder. One that would lead elsewhere is left out.
    pub fn folder_names(&self) -> impl Iterator<Item = &String> {
        let names = if self.folders.is_empty() { std::slice::from_ref(&self.scenario) } else { &self.folders };
        names.iter().filter(|name| !name.is_empty() && !name.starts_with('.') && !name.contains('/'))
    }

    /// The reason, the findings and what the gate made of them, a line each.
    pub fn causes(&self) -> Vec<String> {
        let Judgement { reason, findings, .. } = &self.judgement;
        reason.iter().cloned().chain(findings.iter().map(ToString::to_string)).chain(self.excused.clone()).collect()
    }

    /// The causes, and then what was left out and the figures.
    pub fn details(&self) -> Vec<String> {
        let (Judgement { verdict, held, lacks, .. }, mut lines) = (&self.judgement, self.causes());
        if *verdict == Verdict::Known {
            lines.push(format!("held: {}", crate::text::listed(held)));
        }
        if *verdict != Verdict::Skipped {
            lines
                .extend(lacks.iter().map(|lack| format!("left out, for want of {}: {}", lack.capability, lack.reason)));
        }
        let times = self.measures.times().into_iter();
        let noticeable = times.filter_map(|(name, seconds)| Some((name, seconds.filter(|seconds| *seconds >= 0.1)?)));
        lines.extend(noticeable.map(|(name, seconds)| format!("{name} took {seconds:.1} s")));
        lines.extend(self.measures.seconds.iter().map(|(what, seconds)| format!("{what}: {seconds:.3} s")));
        lines
    }
}

impl Report {
    /// How many results have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.results.iter().filter(|result| result.judgement.verdict == verdict).count()
    }

    /// What was tested, when and how, for a reader.
    pub(crate) fn facts(&self) -> Vec<(&str, String)> {
        let run = [
            ("seed", Some(self.seed.to_string())),
            ("shard", self.shard.as_ref().map(|share| share.part.to_string())),
            ("gate", Some(self.gate.to_string())),
            ("started", self.started.map(|started| started.strftime("%Y-%m-%d %H:%M UTC").to_string())),
        ];
        let tested = self.tested.iter().map(|(key, value)| (key.as_str(), value.clone()));
        tested.chain(run.into_iter().filter_map(|(key, value)| Some((key, value?)))).collect()
    }

    /// The command line that runs the case again: alone, if one is known for that.
    pub fn repeat_of<'a>(&'a self, result: &'a CaseResult) -> Option<&'a str> {
        result.about.repeat.as_deref().or(self.command.as_deref())
    }
}
