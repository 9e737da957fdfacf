//! `volquake run`.

use std::sync::Arc;

use anyhow::Result;
use volquake_history::Judgement;
use volquake_report::{CaseResult, Progress};
use volquake_runner::{Job, Outcome};
use volquake_scenario::{Capability, Scenario, Step};

use crate::{options::*, reporting::Reporter, say, session::Needs, subject::Driver, target::Target};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    driver: DriverOptions,
    #[command(flatten)]
    running: RunOptions,
    /// Run each scenario this many times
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
            Step::IfCapable { needs, steps } => {
                match needs.iter().copied().chain(steps.iter().flat_map(Step::needs)).find_map(lacks) {
                    Some(reason) => say(format_args!("  ({} steps are left out: {reason})", steps.len())),
                    None => print_steps(steps, lacks),
                }
            }
            _ => say(format_args!("  {step}")),
        }
    }
}

impl Run {
    pub fn run(self) -> Result<u8> {
        let scenarios = self.selection.resolve(Some("smoke"))?;
        let gate = self.gate.resolve(scenarios.iter().map(|scenario| &scenario.name))?;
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
        let scenarios: Vec<Arc<Scenario>> = scenarios.into_iter().map(Arc::new).collect();
        let name = |scenario: &Scenario, round| {
            if round == 1 { scenario.name.clone() } else { format!("{}.{round}", scenario.name) }
        };
        let cases = (1..=self.repeat)
            .flat_map(|round| scenarios.iter().map(move |scenario| (name(scenario, round), scenario.clone())));
        let (runnable, skipped): (Vec<_>, Vec<_>) = cases.clone().partition(|(_, scenario)| lacks(scenario).is_empty());
        if !runnable.is_empty() {
            needs.check()?;
        }
        let reporter = Reporter::new(
            &self.running,
            gate,
            cases.map(|(name, scenario)| CaseResult::unfinished(&name, &scenario.tags)).collect(),
        )?;
        for (name, scenario) in skipped {
            reporter.take(Progress::Finished(CaseResult::new(
                &name,
                &scenario.tags,
                Judgement::skipped(lacks(&scenario)),
            )));
        }
        if runnable.is_empty() {
            return reporter.finish(Outcome::default());
        }

        let outcome = needs.with_session(async |session| {
            let defect = self.driver.defect.map(|defect| ("defect".to_owned(), defect.to_string()));
            reporter.describe(session.tested.clone().into_iter().chain(defect));
            let subject = session.subject(&driver, self.driver.defect)?;
            let jobs =
                runnable.into_iter().map(|(name, scenario)| Job { name, scenario, subject: subject.clone() }).collect();
            let outcome =
                volquake_runner::run(jobs, &session.settings(&self.running), &|progress| reporter.take(progress)).await;
            session.keep(&outcome.kept).map(|()| outcome)
        })?;
        reporter.finish(outcome)
    }
}
