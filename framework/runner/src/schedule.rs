//! Handing scenarios to rigs.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use strum::IntoEnumIterator;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use volquake_cluster::{Provider, UserError};
use volquake_history::{Judgement, Lack, Verdict, judge, measure};
use volquake_report::{CaseResult, HISTORY_FILE, LOG_FOLDER, Progress};
use volquake_scenario::{Capability, DriverDefinition, Scenario};

use crate::{Rig, Subject, boots::Boots, recorder::Recorder, scene::Scene};

pub struct Job {
    /// The name of its result, and of its folder in the report.
    pub name: String,
    pub scenario: Arc<Scenario>,
    pub subject: Arc<Subject>,
    /// Whether it must be the first on its rig.
    pub first: bool,
}

impl Job {
    pub fn new(name: String, scenario: Arc<Scenario>, subject: Arc<Subject>) -> Self {
        Job { name, scenario, subject, first: false }
    }
}

/// What a worker is to do.
pub enum Next {
    Run(Job),
    /// Boot a rig, and ask again.
    Boot(Arc<Subject>),
    /// Ask again when another worker's job has ended.
    Wait,
    Stop,
}

/// A worker's rig, as far as the choice of its next job depends on it.
pub struct Booted<'a> {
    pub subject: &'a Arc<Subject>,
    pub lacks: BTreeMap<Capability, Lack>,
}

pub type Agenda<'a> = dyn Fn(Option<Booted>) -> Next + Sync + 'a;

pub struct Settings {
    pub provider: Arc<dyn Provider>,
    /// Why the provider lacks a capability, if it does.
    pub provider_lacks: Box<dyn Fn(Capability) -> Option<String> + Send + Sync>,
    /// The image of test pods.
    pub image: String,
    /// How many rigs run side by side.
    pub jobs: usize,
    pub report_folder: PathBuf,
    /// Leave the clusters running.
    pub keep: bool,
    pub interrupted: CancellationToken,
    /// The user will not wait for the driver to delete what is left.
    pub abandoned: CancellationToken,
}

/// What a run has to say beside its results.
#[derive(Default)]
pub struct Outcome {
    /// What was found out about the driver.
    pub notes: BTreeSet<String>,
    pub tested: BTreeMap<String, String>,
    /// A mistake of the user's that only a cluster could show.
    pub user_error: Option<String>,
    /// Why a rig that was asked for with no job did not boot.
    pub boot_error: Option<String>,
    pub kept: Vec<PathBuf>,
    /// Why something of the run remains.
    pub cleanup_errors: Vec<String>,
}

fn lack(capability: Capability, reason: Option<String>) -> Option<Lack> {
    reason.map(|reason| Lack { capability: capability.to_string(), reason })
}

/// What the scenario needs and the driver's definition or the provider rules out. No cluster is needed to tell.
pub fn lacks(
    scenario: &Scenario,
    definition: &DriverDefinition,
    provider: impl Fn(Capability) -> Option<String>,
) -> Vec<Lack> {
    scenario
        .all_needs()
        .into_iter()
        .filter_map(|need| lack(need, definition.lacks(need).or_else(|| provider(need))))
        .collect()
}

struct Run<'a> {
    settings: &'a Settings,
    agenda: &'a Agenda<'a>,
    finished: Notify,
    progress: &'a (dyn Fn(Progress) + Sync),
    outcome: Mutex<Outcome>,
    boots: Boots<Arc<Subject>>,
}

/// Runs the jobs, and reports each result to `progress`. A job that an interruption keeps from starting has none.
pub async fn run(mut jobs: Vec<Job>, settings: &Settings, progress: &(dyn Fn(Progress) + Sync)) -> Outcome {
    // With the longest first, the rigs end at about the same time.
    jobs.sort_by_cached_key(|job| std::cmp::Reverse(job.scenario.expected_seconds() as u64));
    let (most, queue) = (jobs.len(), Mutex::new(VecDeque::from(jobs)));
    // A worker prefers a job that its rig can run.
    let next = |rig: Option<Booted>| {
        let mut queue = queue.lock();
        let index = rig.and_then(|rig| queue.iter().position(|job| job.subject == *rig.subject));
        queue.remove(index.unwrap_or(0)).map_or(Next::Stop, Next::Run)
    };
    follow(&next, most, settings, progress).await
}

/// The same, for jobs that are chosen as the run goes, on at most that many rigs.
pub async fn follow(
    agenda: &Agenda<'_>,
    rigs: usize,
    settings: &Settings,
    progress: &(dyn Fn(Progress) + Sync),
) -> Outcome {
    let (finished, outcome, boots) = Default::default();
    let run = Run { settings, agenda, finished, progress, outcome, boots };
    futures::future::join_all((0..settings.jobs.min(settings.provider.max_labs()).min(rigs)).map(|_| run.work())).await;
    run.outcome.into_inner()
}

impl Run<'_> {
    async fn work(&self) {
        let (mut rig, mut used) = (None::<Rig>, false);
        while let Some(job) = self.next(&mut rig).await {
            self.retire(rig.take_if(|rig| job.first && used || rig.subject != job.subject)).await;
            (self.progress)(Progress::Started(&job.name));
            let (result, fresh) = self.attempt(&job, &mut rig).await.unwrap_or_else(|error| {
                (self.result(&job, Judgement::without_history(Verdict::Inconclusive, format!("{error:#}"))), false)
            });
            if !matches!(result.judgement.verdict, Verdict::Passed | Verdict::Skipped)
                && let Some(rig) = &rig
                && let Err(error) = save_logs(rig, &self.settings.report_folder.join(&job.name)).await
            {
                tracing::warn!("cannot save the logs: {error:#}");
            }
            (self.progress)(Progress::Finished(result));
            self.finished.notify_waiters();
            self.retire(rig.take_if(|_| !fresh)).await;
            used = rig.is_some();
        }
        self.retire(rig).await;
    }

    async fn next(&self, rig: &mut Option<Rig>) -> Option<Job> {
        while !self.settings.interrupted.is_cancelled() {
            let finished = self.finished.notified();
            let lacks = |rig| Capability::iter().filter_map(|need| Some((need, self.lacks(rig, need)?))).collect();
            match (self.agenda)(rig.as_ref().map(|rig| Booted { subject: &rig.subject, lacks: lacks(rig) })) {
                Next::Run(job) => return Some(job),
                Next::Boot(subject) => {
                    let Err(error) = self.boot(&subject, rig).await else { continue };
                    self.retire(rig.take()).await;
                    if let Some(reason) = self.boots.hopeless(&subject).await {
                        self.outcome.lock().boot_error.get_or_insert(reason);
                        break;
                    }
                    tracing::warn!("a cluster did not boot: {error:#}");
                }
                Next::Wait => self.settings.interrupted.run_until_cancelled(finished).await?,
                Next::Stop => break,
            }
        }
        None
    }

    fn lacks(&self, rig: &Rig, need: Capability) -> Option<Lack> {
        let elsewhere = || (self.settings.provider_lacks)(need).or_else(|| rig.lacks(need));
        lack(need, rig.subject.definition.lacks(need).or_else(elsewhere))
    }

    fn result(&self, job: &Job, judgement: Judgement) -> CaseResult {
        CaseResult::new(&job.name, &job.scenario.tags, judgement)
    }

    async fn boot<'r>(&self, subject: &Arc<Subject>, slot: &'r mut Option<Rig>) -> Result<&'r Rig> {
        if slot.is_none() {
            if let Some(reason) = self.boots.hopeless(subject).await {
                anyhow::bail!("not run: {}", reason.lines().next().unwrap_or_default());
            }
            let boot = async {
                let rig =
                    Rig::new(self.settings.provider.as_ref(), subject.clone(), self.settings.image.clone()).await?;
                slot.insert(rig).boot().await
            };
            let booted = self.settings.interrupted.run_until_cancelled(self.boots.record(subject.clone(), boot)).await;
            booted.unwrap_or_else(|| Err(anyhow::anyhow!("the run was interrupted"))).inspect_err(|error| {
                if error.is::<UserError>() {
                    self.outcome.lock().user_error = Some(format!("{error:#}"));
                }
            })?;
        }
        let rig = slot.as_ref().expect("it was just filled");
        let (post, mut outcome) = (rig.first(), self.outcome.lock());
        outcome.notes.insert(post.topology.clone());
        outcome.tested.insert(
            "controller".into(),
            if rig.subject.controller.is_stock() { "kubernetes" } else { "reference" }.into(),
        );
        outcome.tested.insert("kubernetes".into(), post.version.trim_start_matches('v').into());
        outcome.tested.extend(
            post.plugins.first().map(|plugin| ("plugin".into(), format!("{} {}", plugin.name, plugin.version))),
        );
        let images = BTreeSet::from_iter(post.lines.current().into_iter().flat_map(|line| line.pod.images));
        outcome.tested.extend((!images.is_empty()).then(|| ("images".into(), Vec::from_iter(images).join(", "))));
        Ok(rig)
    }

    /// The result, and whether the rig is as good as new.
    async fn attempt(&self, job: &Job, slot: &mut Option<Rig>) -> Result<(CaseResult, bool)> {
        if slot.is_none() {
            (self.progress)(Progress::Step { job: &job.name, text: "boot a cluster and install the driver", begun: 0 });
        }
        let rig = self.boot(&job.subject, slot).await?;
        let lacks = |need| self.lacks(rig, need);
        let lacking = Vec::from_iter(job.scenario.all_needs().into_iter().filter_map(lacks));
        if !lacking.is_empty() {
            return Ok((self.result(job, Judgement::skipped(lacking)), true));
        }

        let folder = self.settings.report_folder.join(&job.name);
        fs_err::create_dir_all(&folder)?;
        let (started, recorder) =
            (Instant::now(), Arc::new(Recorder::create(&folder.join(HISTORY_FILE), rig.redactor.clone())?));

        let on_step = |text: &str, begun| (self.progress)(Progress::Step { job: &job.name, text, begun });
        let scene = Scene::new(rig, &job.scenario, recorder.clone(), &lacks, &on_step);
        scene.play(self.settings.interrupted.cancelled()).await;

        let mut result = self.result(job, recorder.read(judge));
        (result.seconds, result.measures) = (started.elapsed().as_secs_f64(), recorder.read(measure));
        let fresh = matches!(result.judgement.verdict, Verdict::Passed | Verdict::Known) && scene.leaves_rig_fresh();
        Ok((result, fresh))
    }

    async fn retire(&self, rig: Option<Rig>) {
        let Some(rig) = rig else { return };
        if self.settings.keep {
            self.outcome.lock().kept.extend(rig.posts().map(|post| post.cluster.kubeconfig.clone()));
            return;
        }
        let given_up = async {
            // Mostly there is nothing to delete, and so nothing to say.
            tokio::time::sleep(Duration::from_secs(2)).await;
            tracing::warn!("the driver is deleting what a scenario left; Ctrl-C twice leaves it in the backend");
            self.settings.abandoned.cancelled().await
        };
        let salvaged = tokio::select! {
            salvaged = rig.salvage() => salvaged,
            () = given_up => Err(anyhow::anyhow!("the run was interrupted twice")),
        };
        if let Err(error) = salvaged {
            self.outcome.lock().cleanup_errors.push(format!("the backend may keep what a scenario made: {error:#}"));
        }
        if let Err(error) = rig.into_lab().destroy().await {
            tracing::warn!("cannot remove a lab yet: {error:#}");
            self.outcome.lock().notes.insert(format!("the first try at removing a lab failed: {error:#}"));
        }
    }
}

async fn save_logs(rig: &Rig, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder.join(LOG_FOLDER))?;
    let namespaces: BTreeSet<String> =
        rig.posts().flat_map(|post| post.lines.current()).map(|line| line.pod.namespace).collect();
    for (name, text) in rig.lab.logs(&Vec::from_iter(namespaces)).await {
        let name = &name[..name.floor_char_boundary(250)];
        fs_err::write(folder.join(LOG_FOLDER).join(name), rig.redactor.bytes(&text))?;
    }
    Ok(())
}
