//! Waivers: their file, what they let through, and when they are stale.

use proptest::prelude::*;
use volquake_history::{Verdict::*, *};
use volquake_report::{WaiverUse::*, *};
use volquake_scenario::yaml::Source;

use crate::support::*;

fn waiver(fields: &str) -> String {
    format!("{{{fields}, reason: ticket 12, expires: 2030-06-15}}")
}

fn parse(text: &str) -> Result<Vec<Waiver>, String> {
    WaiverFile::parse(&Source::new("w.yaml", text)).map_err(|error| error.to_string())
}

#[test]
fn each_kind_of_gate_honours_a_waiver_that_fits_until_its_last_day_and_no_other() {
    let mut unchecked = case("a", Passed);
    unchecked.judgement.not_checked.push(Unchecked { rule: Rule::NoLeak, reason: "no list".into() });
    let requiring = |name: &str| Gate { required: vec![name.into()], ..Gate::default() };
    let known = broken("a", Known, &[Blame::Kubernetes]);
    let cases = [
        (Gate::default(), failed("a.2"), "scenario: a", "scenario: b"),
        (Gate::default(), failed("a"), "rule: in-use", "rule: durability"),
        (Gate::default(), failed("a"), "scenario: a, blame: driver", "scenario: a, blame: kubernetes"),
        (Gate { driver_only: true, ..Gate::default() }, failed("a"), "rule: in-use", "unchecked: in-use"),
        (Gate { strict: true, ..Gate::default() }, known, "scenario: a", "capability: fencing"),
        (requiring("fencing"), skipped("a"), "capability: fencing", "capability: block"),
        (requiring("a"), skipped("a"), "scenario: a", "scenario: a, rule: in-use"),
        (requiring("no-leak"), unchecked, "unchecked: no-leak", "rule: no-leak"),
    ];
    for (gate, result, fitting, other) in cases {
        let results = [result.clone(), case("z", Passed)];
        let with = |waiver: &str| gated(&waiving(gate.clone(), waiver), &results);
        let report = with(&waiver(fitting));
        assert_eq!((report.exit_code(), report.summarise().waivers[0].status), (0, InUse), "{fitting}");
        assert_eq!(report.results[0].judgement, result.judgement, "the verdict stands");
        assert!(report.results[0].excused[0].ends_with("is waived until 2030-06-15: ticket 12"));

        assert_eq!(with(&waiver(other)).exit_code(), 1, "{other}");
        let late = with(&waiver(fitting).replace("06-15", "06-14"));
        assert_eq!((late.exit_code(), late.summarise().waivers[0].status), (1, Expired), "{fitting}");
    }
}

#[test]
fn a_waiver_hides_neither_another_finding_nor_an_inconclusive_run() {
    let gate = waiving(Gate::default(), &waiver("blame: kubernetes"));
    assert_eq!(gated(&gate, &[broken("a", Failed, &[Blame::Kubernetes, Blame::Driver])]).exit_code(), 1);
    assert_eq!(gated(&waiving(gate, &waiver("scenario: a")), &[case("a", Inconclusive)]).exit_code(), 3);
}

#[test]
fn the_declared_hazard_beside_a_waived_finding_counts_only_under_strict() {
    let mut result = broken("a", Failed, &[Blame::Kubernetes, Blame::Driver]);
    result.about.known = Some(Hazard::ImportedVolumeDeleted);
    result.judgement.findings[0].hazard = result.about.known;
    for (strict, code) in [(false, 0), (true, 1)] {
        let gate = waiving(Gate { strict, ..Gate::default() }, &waiver("blame: driver"));
        assert_eq!(gated(&gate, &[result.clone()]).exit_code(), code);
    }
}

#[test]
fn every_report_shows_the_waivers_and_flags_one_that_is_no_longer_needed() {
    let waivers = ["scenario: a", "scenario: b", "scenario: c", "scenario: elsewhere"].map(waiver).join(",");
    let report = gated(&waiving(Gate::default(), &waivers), &[failed("a"), case("b", Passed), skipped("c")]);
    let uses = Vec::from_iter(report.summarise().waivers.iter().map(|waiver| waiver.status));
    assert_eq!(uses, [InUse, Unneeded, Untried, Untried]);

    let written = Written::new(&report);
    assert_eq!(
        written.cases()[0][1..],
        ["skipped", "waived", "in-use (blame: driver) is waived until 2030-06-15: ticket 12"]
    );
    for name in ["summary.md", HTML_FILE] {
        for phrase in ["Passed the gate, with 1 of 3 scenarios excused", "ticket 12", "stale: what it waives did not"] {
            assert!(written.file(name).contains(phrase), "{name}: {phrase}");
        }
    }
    assert_eq!(ReportFolder::read(written.0.path()).unwrap().gate, report.gate);
}

#[test]
fn the_drivers_gate_changes_no_outcome_in_junit() {
    let results = [broken("a", Failed, &[Blame::Kubernetes]), broken("b", Failed, &[Blame::Driver, Blame::Kubernetes])];
    for driver_only in [false, true] {
        let waivers = ["scenario: a", "blame: driver"].map(waiver).join(",");
        let report = gated(&waiving(Gate { driver_only, ..Gate::default() }, &waivers), &results);
        let outcomes = Vec::from_iter(Written::new(&report).cases().into_iter().map(|[_, outcome, ..]| outcome));
        assert_eq!(outcomes, ["skipped", "failure"]);
        assert_eq!(report.exit_code(), u8::from(!driver_only));
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "waivers:\n  - scenario: a\n    rule: in-use\n    reason: Ticket 12\n    expires: 2030-06-15\n";
    let saved = "\u{feff}# ours\r\n---\r\nWaivers:\r\n- Scenario: A  # why\r\n  RULE: In-Use\r\n  Reason: >\r\n    Ticket\r\n    12\r\n  Expires: '2030-06-15'";
    assert_eq!((parse(saved), parse(clean).unwrap().len()), (parse(clean), 1));
    assert_eq!([parse(""), parse("# none\n"), parse("waivers:\n")], [Ok(vec![]), Ok(vec![]), Ok(vec![])]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let cases = [
        ("{scenario: a, expires: 2030-06-15}", "missing field `reason`"),
        ("{scenario: a, reason: ' ', expires: 2030-06-15}", "needs a reason"),
        ("{scenario: a, reason: r}", "missing field `expires`"),
        ("{scenario: a, reason: r, expires: 01/02/2030}", "YYYY-MM-DD"),
        ("{scenario: a, reason: r, expires: 2030-02-30}", "is not a day"),
        ("{reason: r, expires: 2030-06-15}", "needs a scenario"),
        (&waiver("rule: durabilty"), "did you mean `durability`?"),
        (&waiver("senario: a"), "did you mean `scenario`?"),
        (&waiver("rule: in-use, capability: block"), "write one for each"),
    ];
    for (entry, phrase) in cases {
        let error = parse(&format!("waivers:\n  - {entry}")).unwrap_err();
        assert!(error.starts_with("w.yaml:2: ") && error.contains(phrase), "{error}");
    }
    let many = format!("waivers: [{}]", vec![waiver("scenario: a"); 1001].join(","));
    assert!(parse(&many).unwrap_err().contains("at most 1000"));
}

proptest! {
    #![proptest_config(quick())]

    #[test]
    fn a_damaged_file_is_refused_or_still_has_a_reason_and_a_subject(at in 0..70_usize, cut in 0..9_usize, junk in r"[\[\]{}:,&*!a0 \n-]{0,3}") {
        let mut text = format!("waivers: [{}]{:9}", waiver("scenario: abc"), "");
        text.replace_range(at..at + cut.min(text.len() - at), &junk);
        match parse(&text) {
            Ok(waivers) => prop_assert!(waivers.iter().all(|waiver| !waiver.reason.is_empty() && waiver.scenario.is_some())),
            Err(error) => prop_assert!(error.starts_with("w.yaml"), "{}", error),
        }
    }
}
