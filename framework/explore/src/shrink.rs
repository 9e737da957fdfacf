//! Looking for the smallest plan that still breaks a rule, and then seeing how often it does.

use std::collections::VecDeque;

use crate::*;

const MOST_ATTEMPTS: usize = 30;
const REPEATS: usize = 5;

pub(crate) struct Shrinker {
    pub best: Plan,
    /// Of the repeats of `best`, how many have ended and how many of those broke the rule.
    pub repeats: (usize, usize),
    candidates: VecDeque<Plan>,
    tried: Vec<Plan>,
    running: usize,
    repeats_started: usize,
}

/// The most promising first: the last move alone, since a scenario stops soon after its first finding.
fn smaller(plan: &Plan) -> VecDeque<Plan> {
    let moves = &plan.moves;
    let alone = moves.iter().rev().map(|only| vec![*only]);
    let without = (0..moves.len()).map(|index| [&moves[..index], &moves[index + 1..]].concat());
    let simpler = (0..moves.len()).flat_map(|index| {
        let with = move |simple| [&moves[..index], &[simple], &moves[index + 1..]].concat();
        simpler(moves[index]).map(with)
    });
    let whole = alone.chain(simpler).chain(without).filter(|moves| !moves.is_empty()).map(Plan::of);
    let trimmed = [4, 2, 1].map(|more| Plan { trimmed: plan.trimmed + more, ..plan.clone() });
    let hurry =
        |places: &[usize]| Plan { hurried: plan.hurried.iter().chain(places).copied().collect(), ..plan.clone() };
    let waits = plan.waits();
    let hurried = [waits.as_slice()].into_iter().chain(waits.chunks(1)).map(hurry);
    whole.chain(trimmed).chain(hurried).filter(|candidate| candidate.steps() < plan.steps()).collect()
}

/// The operation with no fault, the fault with no operation, and the two with no call held.
fn simpler(whole: Move) -> impl Iterator<Item = Move> {
    let Pair { operation, fault, .. } = whole.pair;
    let alone = if operation == Operation::FailOverOff { Fault::Reboot } else { fault };
    let pairs = [
        Pair::calm(operation),
        Pair { fault: alone, ..Pair::calm(Operation::Write) },
        Pair { operation, point: Point::Throughout, fault },
    ];
    pairs.into_iter().filter(Pair::makes_sense).map(move |pair| Move { pair, ..whole })
}

impl Shrinker {
    pub fn new(best: Plan) -> Self {
        Shrinker {
            candidates: smaller(&best),
            best,
            repeats: (0, 0),
            tried: Vec::new(),
            running: 0,
            repeats_started: 0,
        }
    }

    fn has_candidates(&self) -> bool {
        self.tried.len() < MOST_ATTEMPTS && self.candidates.iter().any(|plan| !self.tried.contains(plan))
    }

    pub fn is_done(&self) -> bool {
        self.repeats.0 == REPEATS
    }

    /// Nothing while the next plan depends on one that is still running.
    pub fn next(&mut self) -> Option<Plan> {
        let plan = if self.has_candidates() {
            let plan = self.candidates.iter().find(|plan| !self.tried.contains(plan))?.clone();
            self.tried.push(plan.clone());
            plan
        } else if self.repeats_started < REPEATS && (self.running == 0 || self.repeats_started > 0) {
            self.repeats_started += 1;
            self.best.clone()
        } else {
            return None;
        };
        self.running += 1;
        Some(plan)
    }

    /// Whether the plan has become the best, or is a repeat of it.
    pub fn take(&mut self, plan: &Plan, broke: bool) -> bool {
        self.running -= 1;
        if self.repeats_started > 0 {
            self.repeats = (self.repeats.0 + 1, self.repeats.1 + usize::from(broke));
        } else if broke && plan.steps() < self.best.steps() {
            (self.best, self.candidates) = (plan.clone(), smaller(plan));
        }
        self.best == *plan
    }
}
