//! Deciding what to run next, and grouping what is found. Its memory does not grow with the number of plans.

use std::collections::BTreeSet;

use strum::IntoEnumIterator;
use volquake_history::{Finding, Judgement, Unchecked, Verdict};
use volquake_scenario::{Capability, Scenario};

use crate::{shrink::Shrinker, *};

/// A plan to run.
pub struct Trial {
    pub plan: Plan,
    /// The discovery that it is an attempt to shrink or repeat.
    shrinks: Option<usize>,
}

impl Trial {
    /// A finding is replayed on a new cluster, so it must not rest on what earlier plans have left in the backend.
    pub fn needs_new_cluster(&self) -> bool {
        self.shrinks.is_some()
    }
}

/// One breach, however often it was found.
pub struct Discovery {
    pub name: String,
    /// As the smallest plan so far showed it.
    pub judgement: Judgement,
    pub times: usize,
    signatures: BTreeSet<String>,
    shrinker: Shrinker,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub plans: usize,
    pub inconclusive: usize,
    /// In plans that were judged.
    pub faults: usize,
}

pub struct Search {
    generator: Generator,
    /// How many of the first failures are shrunk.
    shrinks: usize,
    pub coverage: Coverage,
    pub discoveries: Vec<Discovery>,
    pub tally: Tally,
    /// Each rule that lacked evidence in some plan.
    pub not_checked: Vec<Unchecked>,
}

/// The finding that made the verdict. Later ones mostly follow from it.
fn cause(judgement: &Judgement) -> Option<&Finding> {
    let mut findings = judgement.findings.iter();
    findings.clone().find(|finding| finding.hazard.is_none()).or(findings.next())
}

/// The rule, the blame and the start of the message, without the words that name a time or a thing.
fn signature(finding: &Finding) -> String {
    let words = finding.message.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    let gist = finding.hazard.map_or_else(|| Vec::from_iter(words.take(10)).join(" "), |hazard| hazard.to_string());
    format!("{} {} {gist}", finding.rule, finding.blame)
}

impl Discovery {
    pub fn is_known(&self) -> bool {
        self.judgement.verdict == Verdict::Known
    }

    /// How often the smallest plan was run again, and how often it broke the rule again.
    pub fn repeats(&self) -> (usize, usize) {
        self.shrinker.repeats
    }

    pub fn scenario(&self) -> Scenario {
        let finding = cause(&self.judgement).map(ToString::to_string).unwrap_or_default();
        let why = match self.repeats() {
            (0, _) => format!("Not repeated yet. {finding}"),
            (runs, broke) => format!("Reproduced {broke} times in {runs}. {finding}"),
        };
        Scenario { why, ..self.shrinker.best.scenario(&self.name) }
    }
}

impl Search {
    pub fn new(seed: u64, has: BTreeSet<Capability>, shrinks: usize) -> Self {
        let generator = Generator::new(seed, has);
        Search {
            coverage: generator.coverage(),
            generator,
            shrinks,
            discoveries: Vec::new(),
            tally: Tally::default(),
            not_checked: Vec::new(),
        }
    }

    /// Whether some moves are left out for want of it.
    pub fn misses(&self, capability: Capability) -> bool {
        self.generator.missed.contains(&capability)
    }

    pub fn failures(&self) -> usize {
        self.discoveries.iter().filter(|found| !found.is_known()).count()
    }

    fn unshrunk(&mut self) -> impl Iterator<Item = (usize, &mut Discovery)> {
        let failures = self.discoveries.iter_mut().enumerate().filter(|(_, found)| !found.is_known());
        failures.take(self.shrinks).filter(|(_, found)| !found.shrinker.is_done())
    }

    pub fn is_shrinking(&mut self) -> bool {
        self.unshrunk().next().is_some()
    }

    /// Whether [`Search::shrink`] has a trial now.
    pub fn has_attempt(&mut self) -> bool {
        self.unshrunk().any(|(_, found)| found.shrinker.due().is_some())
    }

    pub fn explore(&mut self) -> Option<Trial> {
        Some(Trial { plan: self.generator.next()?, shrinks: None })
    }

    pub fn shrink(&mut self) -> Option<Trial> {
        self.unshrunk().find_map(|(index, found)| Some(Trial { plan: found.shrinker.next()?, shrinks: Some(index) }))
    }

    /// Takes in how a trial ended, after that many of its steps had begun. Returns the discovery that it changed, with
    /// whether its history is now that discovery's evidence.
    pub fn take(
        &mut self,
        Trial { plan, shrinks }: Trial,
        steps: usize,
        judgement: &Judgement,
    ) -> Option<(&Discovery, bool)> {
        let finding = cause(judgement).filter(|_| matches!(judgement.verdict, Verdict::Failed | Verdict::Known));
        let plan = plan.cut(steps);
        if let Some(index) = shrinks {
            let found = &mut self.discoveries[index];
            let kind = |finding: Option<&Finding>| finding.map(|finding| (finding.rule, finding.blame, finding.hazard));
            let broke = kind(finding) == kind(cause(&found.judgement));
            let evidence = found.shrinker.take(plan, broke);
            if evidence {
                found.judgement = judgement.clone();
                found.signatures.extend(finding.map(signature));
            }
            return Some((found, evidence));
        }
        self.tally.plans += 1;
        if judgement.verdict == Verdict::Inconclusive {
            self.tally.inconclusive += 1;
            return None;
        }
        let new = Vec::from_iter(judgement.not_checked.iter().filter(|gap| !self.not_checked.contains(gap)).cloned());
        self.not_checked.extend(new);
        for Move { pair, .. } in &plan.moves {
            *self.coverage.0.entry(*pair).or_default() += 1;
            self.tally.faults += usize::from(pair.fault != Fault::None || pair.operation.fails_over());
        }
        let (finding, number) = (finding?, self.discoveries.len());
        let named = |flavour: &Flavour| finding.message.contains(&format!("volume {flavour}-"));
        let index = self.discoveries.iter().position(|found| found.signatures.contains(&signature(finding)));
        self.discoveries.extend(index.is_none().then(|| Discovery {
            name: format!(
                "{}-{}",
                finding.hazard.map_or(finding.rule.to_string(), |hazard| hazard.to_string()),
                number + 1
            ),
            judgement: judgement.clone(),
            times: 0,
            signatures: [signature(finding)].into(),
            shrinker: Shrinker::new(plan, Flavour::iter().filter(named).collect()),
        }));
        let found = &mut self.discoveries[index.unwrap_or(number)];
        found.times += 1;
        Some((found, index.is_none()))
    }
}
