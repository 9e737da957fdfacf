//! Dealing scenarios out, and merging the reports again.

use std::collections::HashMap;

use proptest::prelude::*;
use volquake_history::Verdict;
use volquake_report::*;
use volquake_scenario::{Scenario, Shard};

use crate::support::*;

/// The verdict of each scenario is a function of its name.
fn run(scenarios: &[Scenario]) -> Report {
    let result = |Scenario { name, .. }: &Scenario| match name.len() % 3 {
        0 => failed(name),
        1 => skipped(name),
        _ => case(name, Verdict::Passed),
    };
    let tested = [("kubernetes".to_owned(), "1.34.3".to_owned())].into();
    Report { tested, ..report(&Vec::from_iter(scenarios.iter().map(result))) }
}

fn shards(scenarios: &[Scenario], count: usize) -> Vec<(String, Report)> {
    let shard = |index| {
        let part = Shard { index, count };
        let cases = scenarios.iter().map(|scenario| scenario.name.clone()).collect();
        let share = Share::new(part, scenarios, cases);
        let report = Report { seed: share.seed(), shard: Some(share), ..run(&part.take(scenarios, &HashMap::new())) };
        (format!("s{index}"), report)
    };
    (1..=count).map(shard).collect()
}

#[test]
fn a_missing_doubled_or_mismatched_shard_is_refused() {
    type Shards = Vec<(String, Report)>;
    fn other_steps(all: &mut Shards) {
        let mut scenarios = Scenario::built_in().unwrap();
        scenarios[0].steps.pop();
        all[1] = shards(&scenarios, 3).remove(1);
    }
    type Spoil = fn(&mut Shards);
    let cases: [(Spoil, &str); 12] = [
        (|all| drop(all.remove(1)), "missing shards: 2/3"),
        (|all| all.push(all[0].clone()), "shard 1/3 is there twice"),
        (
            |all| all[2] = shards(&Scenario::built_in().unwrap(), 4).remove(2),
            "number of shards: s1 has 3, and s3 has 4",
        ),
        (other_steps, "the selected scenarios"),
        (|all| all[1].1.seed = 7, "the seed"),
        (|all| all[1].1.gate.strict = true, "s2 has --gate all --strict"),
        (|all| drop(all[1].1.tested.insert("kubernetes".into(), "1.32.3".into())), "kubernetes: s1 has 1.34.3"),
        (|all| drop(all[1].1.tested.insert("defect".into(), "no-fencing".into())), "defect: s1 has none"),
        (|all| all[1].1.shard = None, "s2 is not the report of a --shard run"),
        (|all| drop(all[1].1.results.pop()), "is missing from every shard"),
        (|all| all[1].1.results = all[0].1.results.clone(), "is there twice, in s1 and in s2"),
        (|all| all[1].1.results.push(failed("stray")), "s2 has stray"),
    ];
    let sound = shards(&Scenario::built_in().unwrap(), 3);
    for (spoil, phrase) in cases {
        let mut all = sound.clone();
        spoil(&mut all);
        let error = merge(&all).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
}

#[test]
fn a_shard_that_ran_nothing_is_no_error_and_a_stopped_one_makes_the_whole_inconclusive() {
    let scenarios =
        Vec::from_iter(Scenario::built_in().unwrap().into_iter().filter(|one| one.name.len() % 3 == 2).take(2));
    let mut all = shards(&scenarios, 3);
    all[2].1.tested.clear();
    assert_eq!((all[2].1.results.len(), all[2].1.exit_code(), merge(&all).unwrap().exit_code()), (0, 0, 0));
    all[0].1.results[0] = CaseResult::unfinished(&all[0].1.results[0].scenario, &[]);
    assert_eq!(merge(&all).unwrap().exit_code(), 3);
}

#[test]
fn a_shard_whose_clean_up_failed_keeps_the_whole_from_passing() {
    let mut all = shards(&Scenario::built_in().unwrap()[..2], 2);
    all.iter_mut()
        .flat_map(|(_, shard)| &mut shard.results)
        .for_each(|one| *one = case(&one.scenario, Verdict::Passed));
    assert_eq!(merge(&all).unwrap().exit_code(), 0);
    all[1].1.cleanup_errors.push("volume 7 remains".into());
    let summary = merge(&all).unwrap().summarise();
    assert_eq!((summary.exit_code, summary.headline.as_str()), (3, "The clean-up failed"));
}

proptest! {
    #![proptest_config(quick())]

    #[test]
    fn merged_shards_give_the_results_of_the_whole_run(
        scenarios in proptest::sample::subsequence(Scenario::built_in().unwrap(), 1..30).prop_shuffle(),
        count in 1..8_usize,
    ) {
        let mut all = shards(&scenarios, count);
        all.reverse();
        let (merged, whole) = (merge(&all).unwrap(), run(&scenarios));
        prop_assert_eq!((&merged.results, merged.summarise()), (&whole.results, whole.summarise()));
    }

    #[test]
    fn shards_differ_by_at_most_the_longest_scenario_in_any_order(times in prop::collection::vec(1..400_u16, 1..60), count in 1..8_usize) {
        let measured = HashMap::from_iter(times.iter().enumerate().map(|(name, time)| (name.to_string(), f64::from(*time))));
        let forwards = Vec::from_iter((0..times.len()).map(|name| Scenario { name: name.to_string(), ..Scenario::default() }));
        let backwards = Vec::from_iter(forwards.iter().rev().cloned());
        let mut loads = Vec::new();
        for shard in (1..=count).map(|index| Shard { index, count }) {
            let own = shard.take(&forwards, &measured);
            prop_assert!(own.iter().eq(shard.take(&backwards, &measured).iter().rev()));
            loads.push(own.iter().map(|scenario| measured[&scenario.name] as u16).sum::<u16>());
        }
        prop_assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= *times.iter().max().unwrap());
    }

    #[test]
    fn a_shard_is_read_only_if_it_is_one_of_its_count(index in 0..5_usize, count in 0..5_usize) {
        let parsed = format!("{index}/{count}").parse::<Shard>().ok();
        prop_assert_eq!(parsed, (index >= 1 && index <= count).then_some(Shard { index, count }));
    }
}
