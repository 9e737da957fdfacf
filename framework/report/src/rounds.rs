//! The results of one scenario, of which `--repeat` makes several.

use std::collections::{BTreeMap, HashMap};

use strum::{Display, EnumIter};
use volquake_history::Verdict;

use crate::{CaseResult, Gate, Report, text::listed};

/// What a scenario's rounds come to, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Failed,
    /// Rounds that reached a conclusion disagree.
    Flaky,
    Inconclusive,
    Known,
    Skipped,
    Passed,
}

impl From<Verdict> for Standing {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Failed => Standing::Failed,
            Verdict::Inconclusive => Standing::Inconclusive,
            Verdict::Known => Standing::Known,
            Verdict::Skipped => Standing::Skipped,
            Verdict::Passed => Standing::Passed,
        }
    }
}

/// The name of a round's result and folder. Rounds count from 1.
pub fn round_name(scenario: &str, round: u16) -> String {
    if round == 1 { scenario.to_owned() } else { format!("{scenario}.{round}") }
}

impl CaseResult {
    /// The scenario's name without the round's number.
    pub fn base_name(&self) -> &str {
        let numbered = self.scenario.rsplit_once('.').filter(|(_, round)| round.parse::<u16>().is_ok());
        numbered.map_or(&self.scenario, |(name, _)| name)
    }

    pub fn standing(&self) -> Standing {
        self.judgement.verdict.into()
    }
}

pub struct Rounds<'a> {
    pub name: &'a str,
    /// At least one.
    pub results: Vec<&'a CaseResult>,
}

impl Report {
    /// The results by scenario, in the order of the run.
    pub fn scenarios(&self) -> Vec<Rounds<'_>> {
        let (mut places, mut all) = (HashMap::new(), Vec::new());
        for result in &self.results {
            let place = *places.entry(result.base_name()).or_insert_with(|| {
                all.push(Rounds { name: result.base_name(), results: Vec::new() });
                all.len() - 1
            });
            all[place].results.push(result);
        }
        all
    }

    /// Those that fail the run come first, and then the others by their standing.
    pub(crate) fn worst_first(&self) -> Vec<Rounds<'_>> {
        let mut all = self.scenarios();
        all.sort_by_cached_key(|rounds| (!rounds.fails(&self.gate), rounds.standing()));
        all
    }
}

impl<'a> Rounds<'a> {
    /// The name with its tags.
    pub fn full_name(&self) -> String {
        self.results[0].tags.iter().fold(self.name.to_owned(), |name, tag| format!("{name} [{tag}]"))
    }

    /// The round to show for all: the one that weighs most on the exit code.
    pub fn worst(&self, gate: &Gate) -> &'a CaseResult {
        let weight = |result: &&&CaseResult| {
            (!gate.fails(result), result.standing() != Standing::Inconclusive, result.standing())
        };
        self.results.iter().min_by_key(weight).expect("a scenario has a result")
    }

    pub fn fails(&self, gate: &Gate) -> bool {
        self.results.iter().any(|result| gate.fails(result))
    }

    fn tally(&self) -> BTreeMap<Standing, usize> {
        let mut tally = BTreeMap::new();
        self.results.iter().for_each(|result| *tally.entry(result.standing()).or_default() += 1);
        tally
    }

    pub fn standing(&self) -> Standing {
        let tally = self.tally();
        match tally.keys().filter(|standing| **standing != Standing::Inconclusive).count() {
            0 | 1 => tally.into_keys().next().expect("a scenario has a result"),
            _ => Standing::Flaky,
        }
    }

    /// Such as "1 failed, 2 passed in 3 rounds", unless all rounds agree.
    pub fn disagreement(&self) -> Option<String> {
        let tally = self.tally();
        let counts = listed(tally.iter().map(|(standing, count)| format!("{count} {standing}")));
        (tally.len() > 1).then(|| format!("{counts} in {} rounds", self.results.len()))
    }

    /// The causes of the worst round, after the disagreement if there is one.
    pub fn causes(&self, gate: &Gate) -> Vec<String> {
        self.disagreement().into_iter().chain(self.worst(gate).causes()).collect()
    }

    pub fn seconds(&self) -> f64 {
        self.results.iter().map(|result| result.seconds).sum()
    }

    /// The median of each of the [times](volquake_history::Measures::times), over the rounds that have it.
    pub fn times(&self) -> [(&'static str, Option<f64>); 2] {
        std::array::from_fn(|which| {
            let mut all = Vec::from_iter(self.results.iter().filter_map(|result| result.measures.times()[which].1));
            all.sort_by(f64::total_cmp);
            (self.results[0].measures.times()[which].0, all.get(all.len() / 2).copied())
        })
    }
}
