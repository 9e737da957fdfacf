//! Literal results, and report folders made of them.

use std::path::Path;

use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
use volquake_history::*;
use volquake_report::*;
use volquake_scenario::yaml::Source;

use crate::story::Story;

pub fn quick() -> ProptestConfig {
    ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn case(name: &str, verdict: Verdict) -> CaseResult {
    CaseResult::new(name, &[], Judgement { reason: None, ..Judgement::without_history(verdict, String::new()) })
}

/// With a finding of `in-use` for each blame.
pub fn broken(name: &str, verdict: Verdict, blames: &[Blame]) -> CaseResult {
    let finding = |&blame| Finding { rule: Rule::InUse, blame, message: "it broke".into(), t: At(0), hazard: None };
    let mut result = case(name, verdict);
    result.judgement.findings = blames.iter().map(finding).collect();
    result
}

pub fn failed(name: &str) -> CaseResult {
    broken(name, Verdict::Failed, &[Blame::Driver])
}

pub fn skipped(name: &str) -> CaseResult {
    CaseResult::new(name, &[], Judgement::skipped(vec![Lack { capability: "fencing".into(), reason: "no".into() }]))
}

/// Today is the 15th of June, 2030. `waivers` is a YAML list without its brackets.
pub fn waiving(gate: Gate, waivers: &str) -> Gate {
    let waivers = WaiverFile::parse(&Source::new("w.yaml", &format!("waivers: [{waivers}]"))).unwrap();
    Gate { waivers, today: "2030-06-15".parse().ok(), ..gate }
}

pub fn gated(gate: &Gate, results: &[CaseResult]) -> Report {
    let mut report = Report { format: volquake_report::FORMAT, results: results.to_vec(), ..Report::default() };
    report.apply(gate.clone());
    report
}

pub fn report(results: &[CaseResult]) -> Report {
    gated(&Gate::default(), results)
}

/// Node `a` loses power, and node `b` then finds only the first of three acknowledged writes.
pub fn lost_writes() -> Story {
    let mut story = Story::running();
    story.later().write(0, 1).write(0, 2).fault(FaultKind::PowerOff, "a").later();
    story.open("data", "b").read(1, &[(0, 1)], &[]).clone()
}

/// Saves the story as the history of the named case, and returns its result.
pub fn told(folder: &Path, name: &str, story: &Story) -> CaseResult {
    std::fs::create_dir_all(folder.join(name).join(LOG_FOLDER)).unwrap();
    std::fs::write(folder.join(name).join(HISTORY_FILE), story.text()).unwrap();
    CaseResult { seconds: 1.0, ..CaseResult::new(name, &[], story.judge()) }
}

pub struct Written(pub tempfile::TempDir);

impl Written {
    /// `make` may save histories and logs in the folder.
    pub fn with(make: impl FnOnce(&Path) -> Report) -> Self {
        let folder = tempfile::tempdir().unwrap();
        ReportFolder::claim(folder.path()).unwrap().write(&make(folder.path())).unwrap();
        Written(folder)
    }

    pub fn new(report: &Report) -> Self {
        Written::with(|_| report.clone())
    }

    pub fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Each JUnit case as its name, and the tag, type and message of its outcome.
    pub fn cases(&self) -> Vec<[String; 4]> {
        let xml = self.file("junit.xml");
        let document = roxmltree::Document::parse(&xml).unwrap();
        let read = |case: roxmltree::Node| {
            let outcome = case.children().find(|node| !node.has_tag_name("system-out"));
            let attribute = |name| outcome.and_then(|outcome| outcome.attribute(name));
            [
                case.attribute("name"),
                outcome.map(|node| node.tag_name().name()),
                attribute("type"),
                attribute("message"),
            ]
            .map(|text| text.unwrap_or_default().to_owned())
        };
        document.descendants().filter(|node| node.has_tag_name("testcase")).map(read).collect()
    }
}
