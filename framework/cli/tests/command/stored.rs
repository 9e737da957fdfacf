//! What users have stored opens whole. `tests/stored` has a folder for each released format, whose files never change.
//!
//! Each report there is from a real run with `--defect ack-before-flush`.

use std::path::PathBuf;

use serde_json::{Value, json};
use volquake_history::Entry;
use volquake_report::{HISTORY_FILE, REPORT_FILE, Report, ReportFolder};

use crate::support::*;

fn formats() -> Vec<PathBuf> {
    let stored = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stored");
    Vec::from_iter((1..=volquake_history::FORMAT.max(volquake_report::FORMAT)).map(|n| stored.join(n.to_string())))
}

/// A later release may add keys.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

#[track_caller]
fn assert_whole(read: Value, text: &str) {
    assert!(holds(&read, &serde_json::from_str(text).unwrap()), "{text}");
}

#[test]
fn reports_and_histories_lose_nothing_and_are_judged_as_they_were() {
    let conclusions = |report: &Report| {
        let mut all = Vec::from_iter(report.results.iter().map(|result| {
            let findings = Vec::from_iter(result.judgement.findings.iter().map(|one| (one.rule, one.blame)));
            (result.scenario.clone(), result.judgement.verdict, findings)
        }));
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    };
    for folder in formats().into_iter().map(|format| format.join("report")) {
        let (bench, report) = (Bench::new(), ReportFolder::read(&folder).unwrap());
        assert_whole(json!(report), &std::fs::read_to_string(folder.join(REPORT_FILE)).unwrap());
        for result in &report.results {
            for line in std::fs::read_to_string(folder.join(&result.scenario).join(HISTORY_FILE)).unwrap().lines() {
                assert_whole(json!(serde_json::from_str::<Entry>(line).unwrap()), line);
            }
        }
        Ran::of(bench.program(volquake(), "check --report-dir volquake-report").arg(&folder)).expect(1, &[]);
        assert_eq!(conclusions(&bench.report()), conclusions(&report));
    }
}

#[test]
fn a_failure_whose_history_was_lost_is_not_checked_into_a_pass() {
    let bench = Bench::new();
    Ran::of(bench.program("cp", "-r").arg(formats()[0].join("report")).arg("report")).expect(0, &[]);
    std::fs::remove_file(bench.path("report/node-shutdown").join(HISTORY_FILE)).unwrap();
    bench.run("check report").expect(3, &["its history is missing; it was failed"]);
}

#[test]
fn scenarios_suites_and_waivers_stay_valid() {
    for folder in formats() {
        let files = ["scenarios.yaml", "suite.yaml", "waivers.yaml"].map(|name| folder.join(name));
        Ran::of(Bench::new().program(volquake(), "validate").args(files)).expect(0, &["a suite of", "waivers: 2"]);
    }
}
