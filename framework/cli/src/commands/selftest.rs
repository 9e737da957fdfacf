//! `volquake selftest`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use strum::IntoEnumIterator;
use volquake_history::{Blame, Judgement, Verdict};
use volquake_reference::Defect;
use volquake_report::{CaseResult, Gate, Progress};
use volquake_runner::Job;
use volquake_scenario::{Capability, Scenario, Selection};

use super::run::most_volumes;
use crate::{invocation, options::*, reporting::Reporter, session::Needs, subject::Driver, target::Target};

#[derive(clap::Args)]
pub struct Selftest {
    /// With none, all of them. Those of the controller are left out where it cannot run
    #[arg(value_name = "DEFECT", value_parser = one_of::<Defect>(), ignore_case = true)]
    defects: Vec<Defect>,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    running: RunOptions,
}

/// The name of a scenario's run with a defect, or with none.
fn trial_name(defect: Option<Defect>, scenario: &str) -> String {
    format!("{}.{scenario}", defect.map_or("clean".into(), |defect| defect.to_string()))
}

/// How one scenario did with a defect and without it.
struct Trial<'a> {
    scenario: &'static str,
    with: &'a CaseResult,
    without: &'a CaseResult,
}

impl Trial<'_> {
    fn verdict(&self, defect: Defect) -> Verdict {
        let (with, without) = (&self.with.judgement, &self.without.judgement);
        let blame = if defect.is_in_controller() { Blame::Controller } else { Blame::Driver };
        let by_rule = with
            .findings
            .iter()
            .any(|finding| finding.rule.to_string() == defect.catch().rule && finding.blame == blame);
        match (with.verdict, without.verdict) {
            (Verdict::Failed, Verdict::Passed | Verdict::Known) if by_rule => Verdict::Passed,
            (Verdict::Skipped, _) => Verdict::Skipped,
            (Verdict::Inconclusive, _) | (_, Verdict::Inconclusive) => Verdict::Inconclusive,
            _ => Verdict::Failed,
        }
    }

    fn with_defect(&self) -> String {
        let rules: BTreeSet<String> =
            self.with.judgement.findings.iter().map(|finding| finding.rule.to_string()).collect();
        format!("{} {}", self.with.judgement.verdict, Vec::from_iter(rules).join(", ")).trim_end().to_owned()
    }
}

/// Nothing until all of the defect's runs have ended.
fn trials(defect: Defect, results: &BTreeMap<String, CaseResult>) -> Option<Vec<Trial<'_>>> {
    let trial = |&scenario| {
        Some(Trial {
            scenario,
            with: results.get(&trial_name(Some(defect), scenario))?,
            without: results.get(&trial_name(None, scenario))?,
        })
    };
    defect.catch().scenarios.iter().map(trial).collect()
}

/// `passed` means that the defect was caught, by its rule and with the right blame, in each of its scenarios.
fn conclude(defect: Defect, trials: &[Trial]) -> CaseResult {
    let worst_first = [Verdict::Failed, Verdict::Inconclusive, Verdict::Passed, Verdict::Skipped];
    let verdict = worst_first.into_iter().find(|verdict| trials.iter().any(|trial| trial.verdict(defect) == *verdict));
    let accounts = trials.iter().map(|trial| {
        format!("{}: {} with it, {} without", trial.scenario, trial.with_defect(), trial.without.judgement.verdict)
    });
    let reason = format!("must break {}; {}", defect.catch().rule, Vec::from_iter(accounts).join("; "));
    let mut result = CaseResult::new(
        &defect.to_string(),
        &[],
        Judgement::without_history(verdict.unwrap_or(Verdict::Inconclusive), reason),
    );
    result.about.repeat = Some(invocation::alike("selftest", [defect.to_string()]));
    for trial in trials {
        result.seconds += trial.with.seconds;
        result.folders.push(trial.with.scenario.clone());
        result.judgement.findings.extend(trial.with.judgement.findings.clone());
        result.judgement.lacks.extend(trial.with.judgement.lacks.clone());
    }
    result
}

fn matrix(defects: &[Defect], results: &BTreeMap<String, CaseResult>) -> Vec<String> {
    let row = |[a, b, c, d, e, f]: [&str; 6]| format!("{a:29} {b:29} {c:14} {d:8} {e:7} {f}");
    let mut lines =
        vec![String::new(), row(["defect", "scenario", "must break", "without", "caught", "with the defect"])];
    for &defect in defects {
        for trial in trials(defect, results).unwrap_or_default() {
            let (without, caught) = (
                trial.without.judgement.verdict.to_string(),
                match trial.verdict(defect) {
                    Verdict::Passed => "yes",
                    Verdict::Skipped => "-",
                    _ => "NO",
                },
            );
            lines.push(row([
                &defect.to_string(),
                trial.scenario,
                defect.catch().rule,
                &without,
                caught,
                &trial.with_defect(),
            ]));
        }
    }
    lines
}

impl Selftest {
    pub fn run(self) -> Result<u8> {
        let target = Target::new(&self.cluster)?;
        self.defects.iter().try_for_each(|defect| target.controller(Some(*defect)).map(drop))?;
        let by_default = |defect: &Defect| self.defects.is_empty() && target.controller(Some(*defect)).is_ok();
        let defects =
            Vec::from_iter(Defect::iter().filter(|defect| by_default(defect) || self.defects.contains(defect)));
        let names = defects.iter().flat_map(|defect| defect.catch().scenarios).map(|name| name.to_string()).collect();
        let scenarios: Vec<Arc<Scenario>> =
            Selection { scenarios: names, ..Selection::default() }.resolve(None)?.into_iter().map(Arc::new).collect();
        let needs = Needs {
            target: &target,
            driver: &Driver::reference(true, None),
            archives: &[],
            volumes: most_volumes(scenarios.iter().map(Arc::as_ref)),
        };
        needs.check()?;
        let reporter = Reporter::new(
            &self.running,
            Gate::default(),
            defects.iter().map(|defect| CaseResult::unfinished(&defect.to_string(), &[])).collect(),
        )?;

        let results = Mutex::new(BTreeMap::new());
        let take = |progress: Progress| {
            reporter.show(&progress);
            if let Progress::Finished(result) = progress {
                let mut results = results.lock().expect("no reporter panics");
                results.insert(result.scenario.clone(), result);
                defects
                    .iter()
                    .filter_map(|&defect| Some(conclude(defect, &trials(defect, &results)?)))
                    .for_each(|result| reporter.save(result));
            }
        };
        let mut outcome = needs.with_session(async |session| {
            reporter.describe(session.tested.clone());
            let subject = |attach, defect| session.subject(&Driver::reference(attach, defect), defect);
            let (clean, mut jobs) = ([subject(false, None)?, subject(true, None)?], Vec::new());
            // A defect of the controller is compared with that controller, not with Kubernetes' own.
            let in_controller = Vec::from_iter(defects.iter().filter(|defect| defect.is_in_controller()));
            let clean_controller = in_controller
                .first()
                .map(|_| session.with_reference_controller(&Driver::reference(true, None)))
                .transpose()?;
            for scenario in &scenarios {
                let attach = !scenario.all_needs().contains(&Capability::NoAttach);
                let job = |defect, subject| Job::new(trial_name(defect, &scenario.name), scenario.clone(), subject);
                let of_controller =
                    in_controller.iter().any(|defect| defect.catch().scenarios.contains(&scenario.name.as_str()));
                jobs.push(job(
                    None,
                    clean_controller.as_ref().filter(|_| of_controller).unwrap_or(&clean[usize::from(attach)]).clone(),
                ));
                for &defect in
                    defects.iter().filter(|defect| defect.catch().scenarios.contains(&scenario.name.as_str()))
                {
                    jobs.push(job(Some(defect), subject(attach, Some(defect))?));
                }
            }
            let settings = session.settings(&self.running, jobs.len());
            let outcome = volquake_runner::run(jobs, &settings, &take).await;
            session.keep(&outcome.kept).map(|()| outcome)
        })?;

        matrix(&defects, &results.into_inner().expect("no reporter panics"))
            .iter()
            .for_each(|line| reporter.line(line));
        let in_other_mode = scenarios.iter().filter(|scenario| scenario.all_needs().contains(&Capability::NoAttach));
        outcome.notes = in_other_mode
            .map(|scenario| {
                format!("{} ran on the reference driver with no attach step; its default mode skips it", scenario.name)
            })
            .collect();
        reporter.finish(outcome)
    }
}
