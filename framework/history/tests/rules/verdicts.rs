//! Verdicts, and reading saved histories.

use proptest::prelude::*;
use volquake_history::*;

use crate::story::*;

#[test]
fn a_run_that_proves_nothing_is_inconclusive() {
    let unfired = Event::Deadline(Goal::Trapped { method: Method::CreateVolume, after: At(0) });
    for story in [
        Story::new().open("data", "a"),
        Story::running().add(Event::Trouble("oops".into())),
        Story::running().add(unfired),
    ] {
        assert_eq!(story.judge().verdict, Verdict::Inconclusive);
    }
}

#[test]
fn a_run_that_was_stopped_gave_the_driver_no_time_to_put_a_passing_trouble_right() {
    for story in [
        Story::running().call(Method::NodeStageVolume, "a", Code::Internal),
        Story::running().list(&[HANDLE]).list(&[]),
    ] {
        assert_eq!(story.judge().verdict, Verdict::Failed);
        assert_eq!(story.add(Event::Trouble("the run was interrupted".into())).judge().verdict, Verdict::Inconclusive);
    }
}

#[test]
fn a_crash_voids_the_findings_near_it_but_not_earlier_ones() {
    let mut story = Story::running();
    story.read(0, &[], &[]);
    assert_eq!(story.clone().add(Event::Crash("a died".into())).judge().verdict, Verdict::Inconclusive);
    assert_eq!(story.later().add(Event::Crash("a died".into())).judge().verdict, Verdict::Failed);
}

#[test]
fn a_rule_without_its_evidence_is_not_checked() {
    let unchecked = |story: &Story| Vec::from_iter(story.judge().not_checked.iter().map(|unchecked| unchecked.rule));
    assert_eq!(unchecked(&Story::running()), [Rule::Durability, Rule::NoLeak, Rule::Isolation]);
    assert_eq!(unchecked(Story::running().read(0, &[(0, 1)], &[]).list(&[HANDLE])), []);
}

#[test]
fn a_history_saved_on_windows_is_judged_alike() {
    let text = format!("\u{feff}{}\r\n", Story::running().text().replace('\n', "\r\n"));
    assert_eq!(judge(&read_history(text.as_bytes()).unwrap()), Story::running().judge());
}

#[test]
fn a_damaged_or_newer_history_is_refused_with_its_line() {
    let error = |text: String| read_history(text.as_bytes()).unwrap_err().to_string();
    let text = Story::running().text();
    assert!(error(text.replace("\"format\":1", "\"format\":2")).contains("format 2"));
    assert!(error(text.replacen("mounts", "mounds", 1)).starts_with("line 3: "));
    assert!(error(text.replace("\"session\":0", "\"session\":9")).contains("session 9 was never opened"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_history_that_is_cut_off_never_passes(cut: prop::sample::Index) {
        let text = Story::running().read(0, &[(0, 1)], &[]).text();
        match read_history(&text.as_bytes()[..cut.index(text.len() - 1)]) {
            Ok(facts) => prop_assert_eq!(judge(&facts).verdict, Verdict::Inconclusive),
            Err(error) => prop_assert!(matches!(error, HistoryError::Empty)),
        }
    }

    #[test]
    fn a_history_with_lines_missing_or_numbers_changed_is_judged_or_refused(
        keep in prop::collection::vec(prop::bool::weighted(0.9), 64),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&[0, 1, 9, u64::MAX][..])), 0..3),
    ) {
        let mut story = Story::running();
        story.list(&[HANDLE]).open("data", "b").write(1, 1).write(0, 2).read(1, &[], &[]).list(&[]).add(Event::Deadline(Goal::Empty));
        let mut text: String = story.text().split_inclusive('\n').zip(keep).filter_map(|(line, keep)| keep.then_some(line)).collect();
        for (place, number) in changes {
            let starts = Vec::from_iter(text.match_indices(':').map(|(at, _)| at + 1).filter(|at| text.as_bytes()[*at].is_ascii_digit()));
            let start = *place.get(&starts);
            text.replace_range(start..start + text[start..].find([',', '}']).unwrap(), &number.to_string());
        }
        if let Ok(facts) = read_history(text.as_bytes()) {
            prop_assert!(measure(&facts).acknowledged_writes <= 3);
            let Judgement { verdict, findings, .. } = judge(&facts);
            prop_assert_eq!(verdict == Verdict::Failed, !findings.is_empty());
        }
    }
}
