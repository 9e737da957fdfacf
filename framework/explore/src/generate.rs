//! Choosing moves. The choice follows from the seed, the capabilities and the plans before, and never from a result.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use strum::IntoEnumIterator;
use volquake_scenario::Capability;

use crate::*;

const MOVES: usize = 5;
/// A plan with few kinds of fault goes deeper into each than one with all of them.
const SHARE_OF_FAULTS: f64 = 0.6;

/// What a move exercises. The rarest are tried first, so that all are reached long before every pair is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Feature {
    Pair(Pair),
    Fault(Fault),
    Operation(Operation),
    Flavour(Flavour),
    FaultIn(Fault, Operation),
    PointIn(Point, Operation),
    OperationOn(Operation, Flavour),
}

impl Move {
    fn head_start(&self) -> f64 {
        match self.pair.operation {
            // The bystander meets every fault in that state.
            Operation::Write => -2.5,
            operation if self.flavour.alters(operation) => 0.9,
            _ => 0.0,
        }
    }

    /// Each with its weight.
    fn features(&self) -> [(Feature, f64); 7] {
        let Move { flavour, pair: pair @ Pair { operation, point, fault } } = *self;
        [
            (Feature::Pair(pair), 4.0),
            // Many operations are a trial in themselves, so having no fault stays rare for long.
            (Feature::Fault(fault), if fault == Fault::None { 0.05 } else { 2.0 }),
            (Feature::Operation(operation), 0.2),
            (Feature::Flavour(flavour), 0.05),
            (Feature::FaultIn(fault, operation), 1.0),
            (Feature::PointIn(point, operation), if point == Point::Afterwards { 0.02 } else { 0.3 }),
            (Feature::OperationOn(operation, flavour), 0.8),
        ]
    }
}

pub struct Generator {
    random: ChaCha8Rng,
    possible: Vec<Move>,
    planned: BTreeMap<Feature, u32>,
    has: BTreeSet<Capability>,
    /// What would allow more moves.
    pub missed: BTreeSet<Capability>,
}

/// The pairs that were run and judged, out of those that the driver and the provider allow.
#[derive(Default)]
pub struct Coverage(pub BTreeMap<Pair, u32>);

impl Coverage {
    pub fn covered(&self) -> usize {
        self.0.values().filter(|runs| **runs > 0).count()
    }
}

fn needs(moves: &[Move]) -> BTreeSet<Capability> {
    Plan::of(moves.to_vec()).scenario("plan").all_needs()
}

impl Generator {
    pub fn new(seed: u64, has: BTreeSet<Capability>) -> Self {
        let all = Pair::all().into_iter().flat_map(|pair| Flavour::iter().map(move |flavour| Move { flavour, pair }));
        let (possible, others): (Vec<_>, Vec<_>) =
            all.filter(Move::makes_sense).partition(|next| needs(&[*next]).is_subset(&has));
        let missed = others.iter().flat_map(|next| &needs(&[*next]) - &has).collect();
        Generator { random: ChaCha8Rng::seed_from_u64(seed), possible, planned: BTreeMap::new(), has, missed }
    }

    pub fn coverage(&self) -> Coverage {
        Coverage(self.possible.iter().map(|next| (next.pair, 0)).collect())
    }

    fn staleness(&self, next: &Move) -> f64 {
        let count = |feature: &Feature| f64::from(self.planned.get(feature).copied().unwrap_or(0));
        next.features().iter().map(|(feature, weight)| weight * count(feature)).sum::<f64>() - next.head_start()
    }
}

impl Iterator for Generator {
    type Item = Plan;

    fn next(&mut self) -> Option<Plan> {
        let mut faults = BTreeSet::from_iter(Fault::iter().filter(|_| self.random.random_bool(SHARE_OF_FAULTS)));
        faults.insert(Fault::None);
        let mut moves: Vec<Move> = Vec::new();
        for _ in 0..MOVES {
            // A volume that is there already saves the time to make one, and brings its past along.
            let cost = |next: &Move| {
                self.staleness(next) + if moves.iter().any(|made| made.flavour == next.flavour) { 0.0 } else { 0.6 }
            };
            let costs = Vec::from_iter(
                self.possible.iter().filter(|next| faults.contains(&next.pair.fault)).map(|next| (cost(next), *next)),
            );
            let least = costs.iter().map(|(cost, _)| *cost).reduce(f64::min)?;
            // Without this, an operation with many points would crowd out one with few.
            let mut best: BTreeMap<Operation, Vec<Move>> = BTreeMap::new();
            costs
                .iter()
                .filter(|(cost, _)| *cost <= least + 0.5)
                .for_each(|(_, next)| best.entry(next.pair.operation).or_default().push(*next));
            let next = *Vec::from_iter(best.values()).choose(&mut self.random)?.choose(&mut self.random)?;
            next.features().into_iter().for_each(|(feature, _)| *self.planned.entry(feature).or_default() += 1);
            moves.push(next);
            if !needs(&moves).is_subset(&self.has) {
                moves.pop();
            }
        }
        Some(Plan::of(moves))
    }
}
