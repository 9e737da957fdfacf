//! The report folder and the exit code.

use proptest::{prelude::*, test_runner::RngSeed};
use volquake_history::*;
use volquake_report::*;

fn case(verdict: Verdict, blames: &[Blame], message: &str) -> CaseResult {
    let findings = blames
        .iter()
        .map(|&blame| Finding { rule: Rule::InUse, blame, message: message.into(), t: At(0), hazard: None })
        .collect();
    CaseResult::new(
        "case",
        &[],
        Judgement { reason: None, findings, ..Judgement::without_history(verdict, String::new()) },
    )
}

fn report(results: &[CaseResult]) -> Report {
    Report { format: volquake_report::FORMAT, results: results.to_vec(), ..Report::default() }
}

#[test]
fn the_exit_code_follows_the_worst_verdict_that_the_gate_counts() {
    use Verdict::*;
    let (all, strict, driver) =
        (Gate::default(), Gate { strict: true, ..Gate::default() }, Gate { driver_only: true, ..Gate::default() });
    let (kubernetes, mixed) = (&[Blame::Kubernetes][..], &[Blame::Kubernetes, Blame::Unknown][..]);
    let cases = [
        (&all, vec![case(Passed, &[], ""), case(Known, kubernetes, ""), case(Skipped, &[], "")], 0),
        (&strict, vec![case(Known, kubernetes, "")], 1),
        (&all, vec![case(Inconclusive, &[], ""), case(Failed, kubernetes, "")], 1),
        (&driver, vec![case(Inconclusive, &[], ""), case(Failed, kubernetes, "")], 3),
        (&driver, vec![case(Failed, kubernetes, "")], 0),
        (&driver, vec![case(Failed, mixed, "")], 1),
        (&all, vec![case(Skipped, &[], "")], 2),
    ];
    for (gate, results, code) in cases {
        assert_eq!(gate.exit_code(&report(&results)), code, "{gate:?} {results:?}");
    }
}

#[test]
fn a_required_capability_turns_its_skip_into_a_failure_under_any_gate() {
    for (required, verdict, code) in [("Fencing", Verdict::Failed, 1), ("block", Verdict::Skipped, 2)] {
        let gate = Gate { driver_only: true, required: vec![required.into()], strict: false };
        let mut result = CaseResult::new(
            "case",
            &[],
            Judgement::skipped(vec![Lack { capability: "fencing".into(), reason: "no".into() }]),
        );
        gate.enforce(&mut result);
        assert_eq!((result.judgement.verdict, gate.exit_code(&report(&[result.clone()]))), (verdict, code));
    }
}

#[test]
fn a_new_run_removes_the_last_ones_files_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let first = ReportFolder::claim(folder.path()).unwrap();
    first.write(&report(&[case(Verdict::Passed, &[], "")])).unwrap();
    assert!(ReportFolder::claim(folder.path()).err().unwrap().to_string().contains("another run"));
    drop(first);
    std::fs::create_dir(folder.path().join("case")).unwrap();
    let [history, notes] = [HISTORY_FILE, "notes.txt"].map(|name| folder.path().join("case").join(name));
    [&history, &notes].iter().for_each(|file| std::fs::write(file, "x").unwrap());
    drop(ReportFolder::claim(folder.path()).unwrap());
    assert_eq!((history.exists(), notes.exists()), (false, true));

    std::fs::write(folder.path().join("report.json"), "{\"another\": \"tool\"}").unwrap();
    assert!(ReportFolder::claim(folder.path()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_message_stays_text_in_both_reports(message in r#"(\]\]>|<a href="x">|&amp;|\x1b\[31m|\x00|\u{ffff}|\r|'|.){0,12}"#) {
        let folder = tempfile::tempdir().unwrap();
        let written = report(&[case(Verdict::Failed, &[Blame::Driver], &message)]);
        ReportFolder::claim(folder.path()).unwrap().write(&written).unwrap();
        prop_assert_eq!(ReportFolder::read(folder.path()).unwrap().results, written.results);

        let xml = std::fs::read_to_string(folder.path().join("junit.xml")).unwrap();
        let document = roxmltree::Document::parse(&xml).unwrap();
        let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
        let output: String = failure.parent().unwrap().descendants().filter(|node| node.is_text()).filter_map(|node| node.text()).collect();
        prop_assert_eq!(failure.attribute("type"), Some("in-use"));
        prop_assert!(output.contains(&printable(&message)), "{}", xml);
        prop_assert!(failure.attribute("message").unwrap().ends_with(&printable(&message).replace('\t', " ")), "{}", xml);
    }
}
