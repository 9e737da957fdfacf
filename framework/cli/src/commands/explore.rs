//! `volquake explore`.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use anyhow::Result;
use strum::IntoEnumIterator;
use tokio_util::sync::CancellationToken;
use volquake_cluster::user_error;
use volquake_explore::{Coverage, Discovery, Search, Tally, Trial};
use volquake_history::{Judgement, Lack, Verdict};
use volquake_report::{About, CaseResult, Progress, counted, remove_case};
use volquake_runner::{Booted, Job, Next, Outcome, Subject};
use volquake_scenario::{Capability, Scenario};

use crate::{invocation, options::*, reporting::Reporter, session::Needs, subject::Driver, target::Target};

/// The result that stands for the search as a whole.
const SEARCH: &str = "search";
const PLAN_FOLDERS: [&str; 2] = ["findings", "inconclusive"];
/// The most that one plan has mounted on a node.
const VOLUMES: usize = 10;
/// How many inconclusive plans keep their evidence.
const DOUBTS_KEPT: usize = 10;

#[derive(clap::Args)]
pub struct Explore {
    /// Start no new plan after this long, such as 90s or 2h. Shrinking goes on
    #[arg(long, value_name = "D", default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Start no new plan after this many different failures, and shrink no more than these
    #[arg(long, value_name = "N", default_value = "10")]
    findings: NonZeroUsize,
    /// Save failing plans as they are
    #[arg(long)]
    no_shrink: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    driver: DriverOptions,
    #[command(flatten)]
    running: RunOptions,
    #[command(flatten)]
    gate: GateOptions,
}

#[derive(Default)]
struct State {
    /// It begins with the first rig, which shows what the driver can do.
    search: Option<Search>,
    /// By the job's name.
    running: HashMap<String, Running>,
    jobs: usize,
}

struct Running {
    trial: Trial,
    scenario: Arc<Scenario>,
    /// How many of its steps have begun.
    begun: usize,
}

struct Expedition<'a> {
    options: &'a Explore,
    reporter: &'a Reporter,
    subject: Arc<Subject>,
    seed: u64,
    started: Instant,
    interrupted: CancellationToken,
    lacks: OnceLock<Vec<Lack>>,
    state: Mutex<State>,
}

fn about(plan: &Scenario, file: &Path) -> About {
    About { repeat: Some(invocation::alike("run", [file.display().to_string()])), ..plan.into() }
}

impl Expedition<'_> {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("no worker panics")
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.options.running.report_dir.join(name)
    }

    fn next(&self, rig: Option<Booted>) -> Next {
        let State { search, running, jobs } = &mut *self.state();
        if let Some(rig) = rig.as_ref().filter(|_| search.is_none()) {
            let has = Capability::iter().filter(|capability| !rig.lacks.contains_key(capability)).collect();
            let shrinks = if self.options.no_shrink { 0 } else { self.options.findings.get() };
            let begun = search.insert(Search::new(self.seed, has, shrinks));
            let missed = rig.lacks.iter().filter(|(capability, _)| begun.misses(**capability));
            self.lacks.get_or_init(|| missed.map(|(_, lack)| lack.clone()).collect());
        }
        let Some(search) = search else { return Next::Boot(self.subject.clone()) };
        let searching =
            self.started.elapsed() < self.options.duration && search.failures() < self.options.findings.get();
        if !searching && !search.is_shrinking() {
            return Next::Stop;
        } else if rig.is_none() && (searching || search.has_attempt()) {
            return Next::Boot(self.subject.clone());
        }
        let Some(trial) = search.shrink().or_else(|| searching.then(|| search.explore())?) else {
            return if running.is_empty() { Next::Stop } else { Next::Wait };
        };
        *jobs += 1;
        let name = format!("plan-{jobs}");
        let (scenario, first) = (Arc::new(trial.plan.scenario(&name)), trial.needs_new_cluster());
        running.insert(name.clone(), Running { trial, scenario: scenario.clone(), begun: 0 });
        Next::Run(Job { name, scenario, subject: self.subject.clone(), first })
    }

    fn take(&self, progress: Progress) {
        self.reporter.show(&progress);
        match progress {
            Progress::Step { job, begun, .. } => {
                if let Some(running) = self.state().running.get_mut(job) {
                    running.begun = begun;
                }
            }
            Progress::Finished(result) => {
                if let Err(error) = self.judge(result) {
                    tracing::warn!("cannot save a finding: {error:#}");
                }
            }
            Progress::Started(_) => {}
        }
    }

    fn judge(&self, result: CaseResult) -> Result<()> {
        let State { search: Some(search), running, .. } = &mut *self.state() else { return Ok(()) };
        let Some(Running { trial, scenario: plan, begun }) = running.remove(&result.scenario) else { return Ok(()) };
        let folder = self.folder(&result.scenario);
        let doubts = search.tally.inconclusive;
        let cut_short = self.interrupted.is_cancelled() && result.judgement.verdict == Verdict::Inconclusive;
        if let Some((found, is_evidence)) = (!cut_short).then(|| search.take(trial, begun, &result.judgement)).flatten()
        {
            self.save(found, is_evidence.then_some(&result))?;
        }
        if search.tally.inconclusive > doubts && doubts < DOUBTS_KEPT {
            let file = self.save_plan("inconclusive", &plan)?;
            self.reporter.save(CaseResult { about: about(&plan, &file), ..result });
        } else {
            remove_case(&folder);
        }
        self.reporter.save(self.summary(search));
        Ok(())
    }

    fn save_plan(&self, folder: &str, plan: &Scenario) -> Result<PathBuf> {
        let file = self.folder(folder).join(&plan.name).with_extension("yaml");
        fs_err::create_dir_all(self.folder(folder))?;
        fs_err::write(&file, plan.to_yaml())?;
        Ok(file)
    }

    fn save(&self, found: &Discovery, evidence: Option<&CaseResult>) -> Result<()> {
        let file = self.save_plan("findings", &found.scenario())?;
        if let Some(result) = evidence {
            remove_case(&self.folder(&found.name));
            fs_err::rename(self.folder(&result.scenario), self.folder(&found.name))?;
            let (scenario, about) = (found.name.clone(), about(&found.scenario(), &file));
            self.reporter.save(CaseResult { scenario, about, ..result.clone() });
            if found.times == 1 && found.repeats().0 == 0 {
                self.reporter.line(&format!(
                    "{:>12} {} after {:.0} s",
                    "saved",
                    file.display(),
                    self.started.elapsed().as_secs_f64()
                ));
            }
        }
        Ok(())
    }

    /// It passes if some plan was judged. What those plans broke has results of its own.
    fn summary(
        &self,
        Search { tally: Tally { plans, inconclusive, faults }, coverage, not_checked, .. }: &Search,
    ) -> CaseResult {
        let seconds = self.started.elapsed().as_secs_f64();
        let account = format!(
            "{plans} plans, {inconclusive} of them inconclusive; {faults} faults judged, {:.0} an hour; {} of {} pairs of state and fault covered",
            *faults as f64 * 3600.0 / seconds,
            coverage.covered(),
            coverage.0.len(),
        );
        let mut judgement = match self.interrupted.is_cancelled() {
            true => Judgement::without_history(Verdict::Inconclusive, format!("it was interrupted after {account}")),
            false => Judgement::without_history(
                if plans > inconclusive { Verdict::Passed } else { Verdict::Inconclusive },
                account,
            ),
        };
        (judgement.lacks, judgement.not_checked) = (self.lacks.get().cloned().unwrap_or_default(), not_checked.clone());
        CaseResult { seconds, ..CaseResult::new(SEARCH, &[], judgement) }
    }

    fn conclude(&self, mut outcome: Outcome) -> Result<Outcome> {
        let state = self.state();
        if let Some(search @ Search { coverage: Coverage(pairs), discoveries, .. }) = &state.search {
            let lines = pairs.iter().map(|(pair, runs)| format!("{runs}\t{pair}\n"));
            fs_err::write(self.folder("coverage.txt"), String::from_iter(lines))?;
            self.reporter.take(Progress::Finished(self.summary(search)));
            outcome.notes.extend(discoveries.iter().map(|found| {
                let ((runs, broke), steps) = (found.repeats(), found.scenario().steps.len());
                let repeated =
                    if runs == 0 { String::new() } else { format!(", and reproduced {broke} times in {runs}") };
                format!(
                    "findings/{}.yaml has {}. It was found in {}{repeated}",
                    found.name,
                    counted(steps, "step"),
                    counted(found.times, "plan")
                )
            }));
        }
        if let Some(error) = outcome.boot_error.take().filter(|_| !self.interrupted.is_cancelled()) {
            self.reporter.take(Progress::Finished(CaseResult::new(
                "boot",
                &[],
                Judgement::without_history(Verdict::Inconclusive, error),
            )));
        }
        Ok(outcome)
    }
}

/// The plans that an earlier search saved may be the only copies.
fn set_aside(folder: &Path) -> Result<()> {
    let free = (1..u16::MAX).map(|number| folder.with_extension(number.to_string())).find(|path| !path.exists());
    Ok(free.filter(|_| folder.exists()).map_or(Ok(()), |free| fs_err::rename(folder, free))?)
}

impl Explore {
    pub fn run(mut self) -> Result<u8> {
        if self.running.keep {
            return Err(user_error!(
                "--keep would leave a cluster for each failing plan; replay a finding with it instead"
            ));
        }
        let seed = *self.running.seed.get_or_insert_with(|| rand::random::<u32>().into());
        let gate = self.gate.clone().resolve(std::iter::empty())?;
        let target = Target::new(&self.cluster)?;
        let driver = Driver::load(&self.driver, &target)?;
        let needs = Needs { target: &target, driver: &driver, archives: &self.driver.image, volumes: VOLUMES };
        needs.check()?;
        let reporter = Reporter::new(&self.running, gate, vec![CaseResult::unfinished(SEARCH, &[])])?;
        PLAN_FOLDERS.iter().try_for_each(|name| set_aside(&self.running.report_dir.join(name)))?;
        let outcome = needs.with_session(async |session| {
            let defect = self.driver.defect.map(|defect| ("defect".to_owned(), defect.to_string()));
            reporter.describe(session.tested.clone().into_iter().chain(defect));
            reporter.line(&format!("seed {seed}"));
            let expedition = Expedition {
                options: &self,
                reporter: &reporter,
                subject: session.subject(&driver, self.driver.defect)?,
                seed,
                started: Instant::now(),
                interrupted: session.interrupted.clone(),
                lacks: OnceLock::new(),
                state: Mutex::default(),
            };
            let (settings, take) =
                (session.settings(&self.running, usize::MAX), |progress: Progress| expedition.take(progress));
            let outcome = volquake_runner::follow(&|rig| expedition.next(rig), usize::MAX, &settings, &take).await;
            expedition.conclude(outcome)
        })?;
        reporter.finish(outcome)
    }
}
