//! What has changed from one report to the next.

use std::collections::HashMap;

use strum::Display;

use crate::{
    Gate, Report, Rounds, Standing,
    gate::{Charge, Outcome, Ruling},
};

/// How much slower a failover or a recovery may become.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub percent: f64,
    /// A smaller rise is noise, whatever its share.
    pub seconds: f64,
    /// No time may be longer, whatever it was before.
    pub limit: Option<f64>,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Weight {
    Regression,
    Inconclusive,
    Changed,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub weight: Weight,
    /// A scenario, or something that was tested.
    pub subject: String,
    pub what: String,
}

pub struct Comparison(pub Vec<Change>);

fn rulings<'a>(rounds: &Rounds<'a>, gate: &'a Gate) -> Vec<Ruling<'a>> {
    rounds.results.iter().flat_map(|result| gate.rulings(result)).collect()
}

/// What fails or is left out now, and did not before.
fn new_charges(old: Option<&Rounds>, new: &Rounds, gate: &Gate) -> Vec<(Weight, String)> {
    let before = old.map(|old| rulings(old, gate)).unwrap_or_default();
    let (mut seen, mut changes) = (Vec::new(), Vec::new());
    for Ruling { charge, text, outcome } in rulings(new, gate) {
        let same = || before.iter().filter(|earlier| earlier.charge == charge);
        // Only a scenario that ran to its end shows which of its steps it can run.
        let ran = old.is_some_and(|old| matches!(old.standing(), Standing::Passed | Standing::Known));
        let is_new = same().next().is_none();
        let change = match (outcome, charge) {
            _ if seen.contains(&charge) => None,
            (Outcome::Fails, _) if same().all(|earlier| earlier.outcome != Outcome::Fails) => {
                Some((Weight::Regression, format!("new failure: {text}")))
            }
            (Outcome::Harmless, Charge::Lacks(capability)) if is_new && ran && new.standing() != Standing::Skipped => {
                let weight = if is_waived(new, charge, gate) { Weight::Changed } else { Weight::Regression };
                Some((weight, format!("steps are newly left out, for want of {capability}")))
            }
            (_, Charge::Unchecked(rule)) if is_new && ran => Some((Weight::Changed, format!("{rule} is not checked"))),
            (_, Charge::Broken(..)) if is_new => Some((Weight::Changed, format!("new, but let through: {text}"))),
            _ => None,
        };
        seen.extend(change.is_some().then_some(charge));
        changes.extend(change);
    }
    changes
}

fn is_waived(rounds: &Rounds, charge: Charge, gate: &Gate) -> bool {
    gate.waivers.iter().any(|waiver| gate.honours(waiver) && waiver.covers(rounds.results[0], charge))
}

fn new_standing(old: Option<&Rounds>, new: &Rounds, gate: &Gate) -> Option<(Weight, String)> {
    let (before, now) = (old.map(Rounds::standing), new.standing());
    let cause = || new.causes(gate).into_iter().next().unwrap_or_default();
    match (before, now) {
        (_, Standing::Inconclusive) => Some((Weight::Inconclusive, cause())),
        (None, _) => Some((Weight::Changed, format!("added, and {now}"))),
        (Some(before), _) if before == now => None,
        (Some(before), Standing::Skipped) => {
            let lacks = rulings(new, gate);
            let waived = !lacks.is_empty() && lacks.iter().all(|lack| is_waived(new, lack.charge, gate));
            let weight = if waived { Weight::Changed } else { Weight::Regression };
            Some((weight, format!("newly skipped, and was {before}: {}", cause())))
        }
        (Some(before), _) => Some((Weight::Changed, format!("was {before}, and is {now}"))),
    }
}

fn slowdowns(old: Option<&Rounds>, new: &Rounds, tolerance: Tolerance) -> Vec<(Weight, String)> {
    let Tolerance { percent, seconds, limit } = tolerance;
    // A scenario that failed stopped early, so its times are of other events.
    let whole = |rounds: &&Rounds| matches!(rounds.standing(), Standing::Passed | Standing::Known);
    let before = old.filter(whole).map_or([None; 2], |old| old.times().map(|(_, time)| time));
    let slower = new.times().into_iter().zip(before).filter_map(|((name, now), before)| match (now?, before, limit) {
        (now, _, Some(limit)) if now > limit => Some(format!("{name} took {now:.1} s, past the limit of {limit} s")),
        (now, Some(before), _) if now - before > seconds.max(before * percent / 100.0) => {
            Some(format!("{name} took {now:.1} s, up from {before:.1} s by more than {percent}% and {seconds} s"))
        }
        _ => None,
    });
    slower.map(|what| (Weight::Regression, what)).collect()
}

impl Comparison {
    /// Both reports must have been through the same gate.
    pub fn new(old: &Report, new: &Report, tolerance: Tolerance) -> Self {
        let mut changes = Vec::new();
        let mut note = |subject: &str, (weight, what)| changes.push(Change { weight, subject: subject.into(), what });
        for (key, now) in &new.tested {
            if let Some(before) = old.tested.get(key).filter(|before| *before != now) {
                note(key, (Weight::Changed, format!("was {before}, and is {now}")));
            }
        }
        let earlier = old.scenarios();
        let mut unmatched = HashMap::<_, _>::from_iter(earlier.iter().map(|rounds| (rounds.name, rounds)));
        for now in &new.scenarios() {
            let before = unmatched.remove(now.name);
            let mut found = new_charges(before, now, &new.gate);
            let explained = found.iter().any(|(weight, _)| *weight == Weight::Regression);
            found.extend(new_standing(before, now, &new.gate).filter(|_| !explained));
            found.into_iter().chain(slowdowns(before, now, tolerance)).for_each(|change| note(now.name, change));
        }
        for rounds in earlier.iter().filter(|rounds| unmatched.contains_key(rounds.name)) {
            note(rounds.name, (Weight::Regression, format!("missing, and was {}", rounds.standing())));
        }
        changes.sort_by_key(|change| change.weight);
        Comparison(changes)
    }

    pub fn exit_code(&self) -> u8 {
        match self.0.first().map(|change| change.weight) {
            Some(Weight::Regression) => 1,
            Some(Weight::Inconclusive) => 3,
            _ => 0,
        }
    }
}
