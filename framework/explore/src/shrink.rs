//! Looking for the smallest plan that still breaks a rule, and then seeing how often it does.

use crate::*;

const MOST_ATTEMPTS: usize = 30;
/// An attempt that succeeds makes those beside it needless.
const ATTEMPTS_AT_ONCE: usize = 2;
const REPEATS: usize = 5;
/// Repeats of which none broke the rule.
const NEVER_AGAIN: (usize, usize) = (REPEATS, 0);
/// Waits make a plan repeatable, so one of at most this many steps keeps them.
const SHORT: usize = 8;

pub(crate) struct Shrinker {
    pub best: Plan,
    /// Of the repeats of `best`, how many have ended and how many of those broke the rule.
    pub repeats: (usize, usize),
    /// The kinds of volume that the finding names.
    suspects: Vec<Flavour>,
    candidates: Vec<Plan>,
    tried: Vec<Plan>,
    running: usize,
    repeats_started: usize,
}

/// The most promising first: the last move on a suspect alone, since a scenario stops soon after its first finding.
fn with_fewer_moves(moves: &[Move], suspects: &[Flavour]) -> Vec<Plan> {
    let mut alone = Vec::from_iter(moves.iter().rev().map(|only| vec![*only]));
    alone.sort_by_key(|only| !suspects.contains(&only[0].flavour));
    let without = (0..moves.len()).map(|index| [&moves[..index], &moves[index + 1..]].concat());
    let simpler = (0..moves.len()).flat_map(|index| {
        let with = move |simple| [&moves[..index], &[simple], &moves[index + 1..]].concat();
        simpler(moves[index]).map(with)
    });
    let steps = Plan::of(moves.to_vec()).steps();
    let all = alone.into_iter().chain(without).chain(simpler).filter(|moves| !moves.is_empty());
    all.map(Plan::of).filter(|candidate| candidate.steps() < steps).collect()
}

/// The operation with no fault, the fault with no operation, and the two with no call held.
fn simpler(whole: Move) -> impl Iterator<Item = Move> {
    let Pair { operation, fault, .. } = whole.pair;
    let alone = if operation == Operation::FailOverOff { Fault::Reboot } else { fault };
    let pairs = [
        Pair { fault: alone, ..Pair::calm(Operation::Write) },
        Pair::calm(operation),
        Pair { operation, point: Point::Throughout, fault },
    ];
    pairs.into_iter().filter(Pair::makes_sense).map(move |pair| Move { pair, ..whole })
}

fn with_fewer_steps(plan: &Plan) -> Vec<Plan> {
    let steps = plan.steps();
    let trimmed = [4, 2, 1].into_iter().filter(|fewer| fewer + 1 < steps).map(|fewer| plan.cut(steps - fewer));
    let waits = if steps > SHORT { plan.waits() } else { Vec::new() };
    let hurried = waits.into_iter().map(|place| Plan { hurried: &plan.hurried | &[place].into(), ..plan.clone() });
    trimmed.chain(hurried).collect()
}

fn smaller(plan: &Plan, suspects: &[Flavour]) -> Vec<Plan> {
    [with_fewer_moves(&plan.moves, suspects), with_fewer_steps(plan)].concat()
}

/// On a cluster that had run other plans, volumes had been written and deleted before.
fn with_a_past(moves: &[Move]) -> Vec<Plan> {
    let past = Move { flavour: Flavour::Plain, pair: Pair::calm(Operation::Delete) };
    let write = Move { pair: Pair::calm(Operation::Write), ..past };
    vec![Plan::of(vec![past, write]), Plan::of([&[past], moves].concat())]
}

impl Shrinker {
    pub fn new(found: Plan, suspects: Vec<Flavour>) -> Self {
        let (repeats, tried, running, repeats_started) = Default::default();
        let candidates = smaller(&found, &suspects);
        Shrinker { best: found, repeats, suspects, candidates, tried, running, repeats_started }
    }

    fn adopt(&mut self, best: Plan) {
        self.candidates = smaller(&best, &self.suspects);
        (self.best, self.repeats, self.repeats_started) = (best, (0, 0), 0);
    }

    fn candidate(&self) -> Option<&Plan> {
        let may_try = self.tried.len() < MOST_ATTEMPTS || self.repeats == NEVER_AGAIN;
        self.candidates.iter().find(|plan| may_try && !self.tried.contains(plan))
    }

    pub fn is_done(&self) -> bool {
        self.repeats.0 == REPEATS && self.running == 0 && self.candidate().is_none()
    }

    /// Nothing while the next plan depends on one that is still running.
    pub fn due(&self) -> Option<&Plan> {
        let repeating = self.repeats_started < REPEATS && (self.running == 0 || self.repeats_started > 0);
        match self.candidate() {
            Some(plan) => (self.running < ATTEMPTS_AT_ONCE).then_some(plan),
            None => repeating.then_some(&self.best),
        }
    }

    pub fn next(&mut self) -> Option<Plan> {
        let plan = self.due()?.clone();
        match self.candidate() {
            Some(_) => self.tried.push(plan.clone()),
            None => self.repeats_started += 1,
        }
        self.running += 1;
        Some(plan)
    }

    /// Takes in as much of a plan as was run. Returns whether it broke the rule, and is now the best or a repeat of it.
    pub fn take(&mut self, plan: Plan, broke: bool) -> bool {
        self.running -= 1;
        if self.repeats_started > self.repeats.0 {
            self.repeats = (self.repeats.0 + 1, self.repeats.1 + usize::from(broke));
            if self.repeats == NEVER_AGAIN {
                self.candidates = with_a_past(&self.best.moves);
            }
            return broke;
        }
        let better = broke && (plan.steps() < self.best.steps() || self.repeats == NEVER_AGAIN);
        if better {
            self.adopt(plan);
        }
        better
    }
}
