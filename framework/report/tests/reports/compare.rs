//! What counts as a regression.

use volquake_history::{Verdict::*, *};
use volquake_report::*;

use crate::support::*;

const USUAL: Tolerance = Tolerance { percent: 50.0, seconds: 5.0, limit: None };

fn timed(name: &str, failover: f64, recovery: f64) -> CaseResult {
    let measures =
        Measures { failover_seconds: Some(failover), recovery_seconds: Some(recovery), ..Measures::default() };
    CaseResult { measures, ..case(name, Passed) }
}

#[track_caller]
fn expect(gate: &Gate, tolerance: Tolerance, old: &[CaseResult], new: &[CaseResult], code: u8, phrase: &str) {
    let comparison = Comparison::new(&gated(gate, old), &gated(gate, new), tolerance);
    let first = comparison.0.first().map_or("no change", |change| &change.what);
    assert!(comparison.exit_code() == code && first.contains(phrase), "{:?}", comparison.0);
}

#[test]
fn only_what_got_worse_is_a_regression() {
    let passed = || vec![case("a", Passed)];
    let mut shortened = case("a", Passed);
    shortened.judgement.lacks = skipped("a").judgement.lacks;
    let cases = [
        (passed(), passed(), 0, "no change"),
        (passed(), vec![failed("a")], 1, "new failure: in-use (blame: driver)"),
        (vec![], vec![failed("a")], 1, "new failure"),
        (vec![failed("a")], vec![failed("a")], 0, "no change"),
        (vec![broken("a", Failed, &[Blame::Kubernetes])], vec![failed("a")], 1, "new failure"),
        (vec![broken("a", Known, &[Blame::Driver])], vec![failed("a")], 1, "new failure"),
        (passed(), vec![case("a", Failed)], 1, "new failure"),
        (passed(), vec![case("a", Passed), failed("a.2")], 1, "new failure"),
        (vec![failed("a")], passed(), 0, "was failed, and is passed"),
        (passed(), vec![skipped("a")], 1, "newly skipped"),
        (vec![failed("a")], vec![skipped("a")], 1, "newly skipped"),
        (vec![skipped("a")], vec![skipped("a")], 0, "no change"),
        (passed(), vec![shortened], 1, "newly left out, for want of fencing"),
        (passed(), vec![case("b", Passed)], 1, "missing"),
        (vec![case("a", Passed), case("a.2", Passed)], passed(), 0, "no change"),
        (passed(), vec![CaseResult::unfinished("a", &[])], 3, "the run stopped"),
    ];
    for (old, new, code, phrase) in cases {
        expect(&Gate::default(), USUAL, &old, &new, code, phrase);
    }
}

#[test]
fn a_time_must_rise_past_both_margins_or_pass_the_limit() {
    let (gate, old) = (Gate::default(), [timed("a", 20.0, 1.0)]);
    expect(&gate, USUAL, &old, &[timed("a", 30.0, 6.0)], 0, "no change");
    expect(&gate, USUAL, &old, &[timed("a", 30.1, 1.0)], 1, "failover took 30.1 s, up from 20.0 s");
    expect(&gate, USUAL, &old, &[timed("a", 20.0, 6.1)], 1, "recovery took 6.1 s");
    expect(&gate, Tolerance { limit: Some(19.0), ..USUAL }, &old, &old, 1, "past the limit of 19 s");
    let one_outlier = [timed("a", 90.0, 1.0), timed("a.2", 20.0, 1.0), timed("a.3", 21.0, 1.0)];
    expect(&gate, USUAL, &old, &one_outlier, 0, "no change");
}

#[test]
fn the_gate_and_its_waivers_apply() {
    let (old, known) = ([case("a", Passed)], [broken("a", Known, &[Blame::Kubernetes])]);
    let driver = Gate { driver_only: true, ..Gate::default() };
    expect(&driver, USUAL, &old, &[broken("a", Failed, &[Blame::Kubernetes])], 0, "new, but let through");
    expect(&Gate::default(), USUAL, &old, &known, 0, "new, but let through");
    expect(&Gate { strict: true, ..Gate::default() }, USUAL, &old, &known, 1, "new failure");
    let gate = waiving(driver, "{capability: fencing, reason: r, expires: 2030-06-15}");
    expect(&gate, USUAL, &old, &[skipped("a")], 0, "newly skipped");
}
