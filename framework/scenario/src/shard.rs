//! Dealing a selection out to several machines.

use std::{collections::HashMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use volquake_history::Site;

use crate::{Action, Import, InputError, NewPod, Scenario, Step, Trap, Wait};

const MAX_SHARDS: usize = 1000;

/// The `index`th of `count` parts of a run, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Scenario {
    /// A rough time on the sandbox, from the steps alone, so that every machine arrives at the same one.
    pub fn expected_seconds(&self) -> f64 {
        let cost = |step: &&Step| match step {
            Step::TaintOutOfService(_) | Step::Import(Import { cluster: Site::Second, .. }) => 6.0,
            Step::Wait(Wait::NotReady(_)) => 5.0,
            Step::KillPlugin(_) | Step::RollPlugin(_) | Step::Trap(Trap { action: Action::KillPlugin, .. }) => 3.5,
            Step::Trap(Trap { action: Action::Delay(time) | Action::TimeOut(time), .. })
            | Step::Wait(Wait::Elapsed(time)) => time.as_secs_f64(),
            Step::KillController { times, .. } => 2.0 * *times as f64,
            Step::PowerOn(_) | Step::Verify(_) | Step::KillProcess(_) | Step::BackendFault(_) => 2.0,
            Step::Wait(Wait::CleanedUp(_)) => 3.5,
            Step::StartPod(NewPod { background: false, .. }) => 1.5,
            _ => 0.15,
        };
        // What makes a scenario slow is a timer of Kubernetes, such as the six minutes before a forced detach.
        let least = if self.has_tag("Slow") { 360.0 } else { 0.0 };
        (9.0 + self.all_steps().iter().map(cost).sum::<f64>()).max(least)
    }
}

impl Shard {
    /// This shard's scenarios, in their order. The longest are dealt first, each to the shard that has least so far.
    /// `measured` times, by name, replace the expected ones.
    pub fn take(self, scenarios: &[Scenario], measured: &HashMap<String, f64>) -> Vec<Scenario> {
        let seconds =
            |scenario: &Scenario| measured.get(&scenario.name).copied().unwrap_or_else(|| scenario.expected_seconds());
        let mut longest_first = Vec::from_iter(scenarios.iter().map(seconds).zip(0..scenarios.len()));
        longest_first.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| scenarios[a.1].name.cmp(&scenarios[b.1].name)));
        let (mut loads, mut own) = (vec![0.0_f64; self.count], Vec::new());
        for (seconds, place) in longest_first {
            let lightest = (0..self.count).min_by(|a, b| loads[*a].total_cmp(&loads[*b])).unwrap_or_default();
            loads[lightest] += seconds;
            own.extend((lightest + 1 == self.index).then_some(place));
        }
        own.sort_unstable();
        own.into_iter().map(|place| scenarios[place].clone()).collect()
    }
}

impl FromStr for Shard {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let number = |part: &str| part.trim().parse().ok();
        let numbers = text.split_once('/').and_then(|(index, count)| number(index).zip(number(count)));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) && count <= MAX_SHARDS => Ok(Shard { index, count }),
            _ => Err(InputError(format!("a shard is K/N, such as 1/3, with K from 1 to N and N at most {MAX_SHARDS}"))),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = InputError;

    fn try_from(text: String) -> Result<Self, InputError> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> String {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
