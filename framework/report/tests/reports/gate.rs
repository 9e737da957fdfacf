//! The exit code, and flakes.

use volquake_history::{Verdict::*, *};
use volquake_report::*;

use crate::support::*;

#[test]
fn the_exit_code_follows_the_worst_verdict_that_the_gate_counts() {
    let (all, strict, driver) =
        (Gate::default(), Gate { strict: true, ..Gate::default() }, Gate { driver_only: true, ..Gate::default() });
    let kubernetes = |verdict| broken("k", verdict, &[Blame::Kubernetes]);
    let cases = [
        (&all, vec![case("a", Passed), kubernetes(Known), skipped("b")], 0),
        (&strict, vec![kubernetes(Known)], 1),
        (&all, vec![case("a", Inconclusive), kubernetes(Failed)], 1),
        (&driver, vec![case("a", Inconclusive), kubernetes(Failed)], 3),
        (&driver, vec![kubernetes(Failed)], 0),
        (&driver, vec![broken("a", Failed, &[Blame::Kubernetes, Blame::Unknown])], 1),
        (&driver, vec![case("a", Failed)], 1),
        (&all, vec![skipped("a")], 2),
    ];
    for (gate, results, code) in cases {
        assert_eq!(gated(gate, &results).exit_code(), code, "{gate:?} {results:?}");
    }
}

#[test]
fn a_requirement_turns_a_skip_into_a_failure_under_any_gate_and_another_gate_undoes_that() {
    for (required, verdict, code) in [("Fencing", Failed, 1), ("a", Failed, 1), ("block", Skipped, 2)] {
        let gate = Gate { driver_only: true, required: vec![required.into()], ..Gate::default() };
        let mut report = gated(&gate, &[skipped("a.2")]);
        assert_eq!((report.results[0].judgement.verdict, report.exit_code()), (verdict, code));
        report.apply(Gate::default());
        assert_eq!(report.results, [skipped("a.2")]);
    }
}

#[test]
fn a_required_scenario_fails_for_steps_that_were_left_out_but_not_for_a_remark() {
    for (capability, code) in [("fencing", 1), ("true-power-loss", 0)] {
        let mut result = case("a", Passed);
        result.judgement.lacks.push(Lack { capability: capability.into(), reason: "no".into() });
        assert_eq!(gated(&Gate { required: vec!["a".into()], ..Gate::default() }, &[result]).exit_code(), code);
    }
}

#[test]
fn a_flake_is_a_flake_in_every_report_and_a_pass_in_none() {
    let rounds = [case("a", Passed), case("b", Passed), failed("a.2"), case("b.2", Passed), case("a.3", Passed)];
    let (report, how) = (report(&rounds), "1 failed, 2 passed in 3 rounds");
    let (written, summary) = (Written::new(&report), report.summarise());
    assert_eq!((summary.exit_code, summary.flaky["a"].as_str()), (1, how));
    assert_eq!(summary.tally(), "1 passed, 0 failed, 0 known, 0 skipped, 0 inconclusive, 1 flaky");
    let message = format!("flaky: {how}: in-use (blame: driver): it broke");
    assert_eq!(written.cases(), [["a", "failure", "flaky", &message], ["b", "", "", ""]]);
    assert!(written.file("summary.md").contains("| a | flaky |") && written.file(HTML_FILE).contains(how));
}

#[test]
fn a_flake_that_the_gate_lets_through_is_still_named_and_a_stopped_round_is_no_flake() {
    let hazard = report(&[case("a", Passed), broken("a.2", Known, &[Blame::Kubernetes])]);
    assert_eq!(hazard.summarise().headline, "Passed the gate, with 1 of 1 scenario flaky");
    assert_eq!(Written::new(&hazard).cases()[0][1..3], ["skipped", "flaky"]);

    let stopped = report(&[case("a", Passed), CaseResult::unfinished("a.2", &[])]);
    assert_eq!((stopped.scenarios()[0].standing(), stopped.exit_code()), (Standing::Inconclusive, 3));
    assert_eq!(Written::new(&stopped).cases()[0][1..3], ["error", "inconclusive"]);
}
