//! `volquake run`.

use std::{cell::LazyCell, sync::Arc};

use anyhow::Result;
use volquake_history::Judgement;
use volquake_report::{About, CaseResult, Share, round_name};
use volquake_runner::{Job, Outcome};
use volquake_scenario::{Capability, Scenario, Step};

use crate::{invocation, options::*, reporting::Reporter, say, session::Needs, subject::Driver, target::Target};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    sharding: ShardOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    driver: DriverOptions,
    #[command(flatten)]
    pub running: RunOptions,
    /// Run each scenario this many times. One whose rounds disagree is reported as flaky
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeat: u16,
    /// Print each scenario's steps, faults included, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    gate: GateOptions,
}

/// The most volumes that one of the scenarios makes, with its bystander.
pub fn most_volumes<'a>(scenarios: impl Iterator<Item = &'a Scenario>) -> usize {
    let count = |scenario: &Scenario| scenario.all_steps().iter().filter(|step| matches!(step, Step::Claim(_))).count();
    1 + scenarios.map(count).max().unwrap_or(0)
}

fn print_steps(steps: &[Step], lacks: &dyn Fn(Capability) -> Option<String>) {
    for step in steps {
        match step {
            Step::IfCapable { needs, steps } => match Step::conditions(needs, steps).find_map(lacks) {
                Some(reason) => say(format_args!("  ({} steps are left out: {reason})", steps.len())),
                None => print_steps(steps, lacks),
            },
            _ => say(format_args!("  {step}")),
        }
    }
}

/// What the report says of each scenario, with the command that runs it alone.
fn describe(scenarios: &[Scenario], selection: &SelectionOptions) -> Result<Vec<About>> {
    let (built_in, from_files) = (Scenario::built_in()?, LazyCell::new(|| selection.words_for_each()));
    let about = |scenario: &Scenario| {
        let words = if built_in.contains(scenario) {
            Some(vec![scenario.name.clone()])
        } else {
            from_files.get(&scenario.name).cloned()
        };
        About { repeat: words.map(|words| invocation::alike("run", words)), ..scenario.into() }
    };
    Ok(scenarios.iter().map(about).collect())
}

impl Run {
    pub fn run(self) -> Result<u8> {
        let whole = self.selection.clone().resolve(Some("smoke"))?;
        let gate = self.gate.resolve(whole.iter().map(|scenario| scenario.name.as_str()))?;
        let scenarios = self.sharding.take(&whole)?;
        let target = Target::new(&self.cluster)?;
        let driver = Driver::load(&self.driver, &target)?;
        let definition = driver.definition()?;
        let lacks = |scenario: &Scenario| volquake_runner::lacks(scenario, &definition, target.lacks());
        if self.dry_run {
            for scenario in &scenarios {
                say(scenario.full_name());
                match lacks(scenario) {
                    lacks if lacks.is_empty() => {
                        print_steps(&scenario.steps, &|need| definition.lacks(need).or_else(|| target.lacks()(need)))
                    }
                    lacks => say(format_args!("  skipped: {}", Judgement::skipped(lacks).reason.unwrap_or_default())),
                }
            }
            if let Some(selector) = &self.cluster.disrupt_nodes {
                say(format_args!(
                    "Nodes a and b are chosen among those that match {selector}. A proxy stands at the driver's sockets throughout."
                ));
            }
            return Ok(0);
        }

        let needs = Needs {
            target: &target,
            driver: &driver,
            archives: &self.driver.image,
            volumes: most_volumes(scenarios.iter()),
        };
        let (mut results, mut runnable) = (Vec::new(), Vec::new());
        let abouts = describe(&scenarios, &self.selection)?;
        let scenarios = Vec::from_iter(scenarios.into_iter().map(Arc::new));
        for round in 1..=self.repeat {
            for (scenario, about) in scenarios.iter().zip(&abouts) {
                let (name, lacking) = (round_name(&scenario.name, round), lacks(scenario));
                let result = if lacking.is_empty() {
                    runnable.push((name.clone(), scenario.clone()));
                    CaseResult::unfinished(&name, &scenario.tags)
                } else {
                    CaseResult::new(&name, &scenario.tags, Judgement::skipped(lacking))
                };
                results.push(CaseResult { about: about.clone(), ..result });
            }
        }
        if !runnable.is_empty() {
            needs.check()?;
        }
        let cases = (1..=self.repeat).flat_map(|round| whole.iter().map(move |one| round_name(&one.name, round)));
        let share = self.sharding.shard.map(|shard| Share::new(shard, &whole, cases.collect()));
        let reporter = Reporter::of_shard(&self.running, gate, results, share)?;
        if runnable.is_empty() {
            return reporter.finish(Outcome::default());
        }

        let outcome = needs.with_session(async |session| {
            let defect = self.driver.defect.map(|defect| ("defect".to_owned(), defect.to_string()));
            reporter.describe(session.tested.clone().into_iter().chain(defect));
            let subject = session.subject(&driver, self.driver.defect)?;
            let settings = session.settings(&self.running, runnable.len());
            let jobs = runnable.into_iter().map(|(name, scenario)| Job::new(name, scenario, subject.clone())).collect();
            let outcome = volquake_runner::run(jobs, &settings, &|progress| reporter.take(progress)).await;
            session.keep(&outcome.kept).map(|()| outcome)
        })?;
        reporter.finish(outcome)
    }
}
