//! Plans are valid and repeatable, and a failing one shrinks to its cause.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use strum::IntoEnumIterator;
use volquake_explore::*;
use volquake_history::{At, Blame, Finding, Judgement, Rule, Verdict};
use volquake_scenario::{Capability, Scenario, Step, Wait, yaml::Source};

fn everything() -> BTreeSet<Capability> {
    Capability::iter().collect()
}

#[track_caller]
fn assert_reads_back(plan: &Plan) {
    let scenario = plan.scenario("plan");
    let read = Scenario::parse_all(&Source::new("plan.yaml", &scenario.to_yaml()));
    assert_eq!(read.unwrap_or_else(|error| panic!("{error}\n{}", scenario.to_yaml())), [scenario]);
}

#[test]
fn every_move_is_a_valid_scenario_by_itself() {
    let moves = Pair::all().into_iter().flat_map(|pair| Flavour::iter().map(move |flavour| Move { flavour, pair }));
    moves.filter(Move::makes_sense).step_by(3).for_each(|only| assert_reads_back(&Plan::of(vec![only])));
}

#[test]
fn a_seed_fixes_the_plans_and_they_soon_have_every_operation_and_fault() {
    let plans = |seed| Vec::from_iter(Generator::new(seed, everything()).take(20));
    assert_eq!(plans(1), plans(1));
    assert_ne!(plans(1), plans(2));
    let pairs = Vec::from_iter(plans(3).into_iter().flat_map(|plan| plan.moves).map(|next| next.pair));
    assert_eq!(BTreeSet::from_iter(pairs.iter().map(|pair| pair.fault)), Fault::iter().collect());
    assert_eq!(BTreeSet::from_iter(pairs.iter().map(|pair| pair.operation)), Operation::iter().collect());
    let faulted = Vec::from_iter(pairs.iter().filter(|pair| pair.fault != Fault::None));
    assert_eq!(BTreeSet::from_iter(&faulted).len(), faulted.len());
}

/// Runs a search to its end against storage that breaks a rule at some step, and returns its only discovery.
fn discover(seed: u64, breaks_at: impl Fn(&[Step], &Trial) -> Option<usize>) -> Discovery {
    let mut search = Search::new(seed, everything(), 1);
    while let Some(trial) = if search.tally.plans < 25 { search.explore() } else { search.shrink() } {
        assert_reads_back(&trial.plan);
        let breach = breaks_at(&trial.plan.scenario("plan").steps, &trial);
        // A scenario goes on for a moment after its first finding.
        search.take(trial, breach.map_or(usize::MAX, |place| place + 3), &judgement(breach));
    }
    assert!(!search.is_shrinking());
    assert_eq!(search.discoveries.len(), 1);
    search.discoveries.remove(0)
}

fn judgement(breach: Option<usize>) -> Judgement {
    let finding = |step| Finding {
        rule: Rule::Durability,
        blame: Blame::Driver,
        message: format!("lost {step} records"),
        t: At(0),
        hazard: None,
    };
    let verdict = if breach.is_some() { Verdict::Failed } else { Verdict::Passed };
    Judgement { findings: Vec::from_iter(breach.map(finding)), ..Judgement::without_history(verdict, String::new()) }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 8, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn plans_are_valid_and_need_only_what_is_there(seed: u64, lacking in prop::collection::vec(1..Capability::iter().count(), 0..8)) {
        let has = BTreeSet::from_iter(Capability::iter().enumerate().filter(|(index, _)| !lacking.contains(index)).map(|(_, has)| has));
        for plan in Generator::new(seed, has.clone()).take(15) {
            assert_reads_back(&plan);
            prop_assert!(plan.scenario("plan").all_needs().is_subset(&has));
        }
    }

    #[test]
    fn repeats_of_a_finding_are_grouped_and_its_plan_shrinks(seed: u64) {
        let found = discover(seed, |steps, _| steps.iter().position(|step| matches!(step, Step::PowerOff(_))));
        prop_assert!(found.times > 1 && found.repeats() == (5, 5));
        let steps = found.scenario().steps;
        prop_assert!(steps.len() <= 4 && matches!(steps.last(), Some(Step::PowerOff(_))), "{steps:?}");
    }

    #[test]
    fn a_finding_that_rests_on_an_earlier_plan_gets_a_plan_that_shows_it_alone(seed: u64) {
        let starts = |steps: &[Step]| steps.iter().position(|step| matches!(step, Step::StartPod(_)));
        let after_a_deletion = |steps: &[Step]| {
            let deleted = steps.iter().position(|step| matches!(step, Step::Wait(Wait::Reclaimed(_))))?;
            Some(deleted + starts(&steps[deleted..])?)
        };
        let found = discover(seed, |steps, trial| if trial.needs_new_cluster() { after_a_deletion(steps) } else { starts(steps) });
        let steps = found.scenario().steps;
        prop_assert_eq!(found.repeats(), (5, 5));
        prop_assert!(steps.len() <= 8 && after_a_deletion(&steps).is_some(), "{steps:?}");
    }
}
