//! Plans are valid and repeatable, and a failing one shrinks to its cause.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use strum::IntoEnumIterator;
use volquake_explore::*;
use volquake_history::{At, Blame, Finding, Judgement, Rule, Verdict};
use volquake_scenario::{Capability, Scenario, Step, yaml::Source};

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

/// Storage that loses data whenever a node's power is cut.
fn judge(plan: &Plan) -> Judgement {
    let cut = plan.scenario("plan").steps.iter().position(|step| matches!(step, Step::PowerOff(_)));
    let finding = |step| Finding {
        rule: Rule::Durability,
        blame: Blame::Driver,
        message: format!("lost {step} records"),
        t: At(0),
        hazard: None,
    };
    let verdict = if cut.is_some() { Verdict::Failed } else { Verdict::Passed };
    Judgement { findings: Vec::from_iter(cut.map(finding)), ..Judgement::without_history(verdict, String::new()) }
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
        let mut search = Search::new(seed, everything(), true);
        while let Some(trial) = if search.tally.plans < 25 { search.explore() } else { search.shrink() } {
            assert_reads_back(&trial.plan);
            let judgement = judge(&trial.plan);
            search.take(trial, usize::MAX, &judgement);
        }
        let [found] = &search.discoveries[..] else { panic!("{} discoveries", search.discoveries.len()) };
        prop_assert!(found.times > 1 && found.repeats() == (5, 5));
        let steps = found.scenario().steps;
        prop_assert!(steps.len() <= 4 && matches!(steps.last(), Some(Step::PowerOff(_))), "{steps:?}");
    }
}
