//! What every command that uses clusters does before and after its own work.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use volquake_cluster::{
    Provider,
    host::{Estate, require},
    image::{self, Images},
};
use volquake_reference::Defect;
use volquake_runner::{Outcome, Settings, Subject};

use crate::{
    options::RunOptions,
    say,
    subject::{Driver, reference_controller},
    target::Target,
};

/// The registry name of images that are never pulled. No such host can exist.
const LOCAL_REGISTRY: &str = "volquake.invalid";

/// What the clusters must be ready for.
pub struct Needs<'a> {
    pub target: &'a Target<'a>,
    pub driver: &'a Driver,
    pub archives: &'a [PathBuf],
    /// The most volumes that one scenario makes.
    pub volumes: usize,
}

pub struct Session<'a> {
    target: &'a Target<'a>,
    estate: Arc<Estate>,
    pub provider: Arc<dyn Provider>,
    pub images: Images,
    /// For the report.
    pub tested: BTreeMap<String, String>,
    pub interrupted: CancellationToken,
    abandoned: CancellationToken,
}

pub fn build_images(executable: &Path, driver: &Driver, registry: Option<&str>, archive: &Path) -> Result<Images> {
    let tools = Vec::from_iter(driver.tools().iter().map(|(name, _)| *name));
    image::build(executable, &tools, registry.unwrap_or(LOCAL_REGISTRY).trim_end_matches('/'), archive)
}

async fn await_second_ctrl_c(interrupted: CancellationToken, abandoned: CancellationToken) -> Result<()> {
    interrupted.cancelled().await;
    // `timeout` sends its one signal twice: to the process, and to its group.
    tokio::time::sleep(Duration::from_millis(200)).await;
    tokio::signal::ctrl_c().await?;
    abandoned.cancel();
    Ok(())
}

impl<'a> Needs<'a> {
    /// Fails on whatever this machine lacks.
    pub fn check(&self) -> Result<()> {
        require(&Vec::from_iter(self.target.requirements().into_iter().chain(self.driver.requirements())))
    }

    /// Runs `work`, and then removes everything, also after an error or a signal.
    pub fn with_session(&self, work: impl AsyncFnOnce(&Session) -> Result<Outcome>) -> Result<Outcome> {
        let mut tested = BTreeMap::from([
            ("volquake".into(), env!("CARGO_PKG_VERSION").into()),
            ("driver".into(), self.driver.definition()?.name),
        ]);
        let archives = self.archives.iter().map(fs_err::canonicalize).collect::<Result<_, _>>()?;
        let make_provider = self.target.prepare(archives, self.volumes, &mut tested)?;

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let interrupted = CancellationToken::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, interrupted) = (runtime.block_on(async { signal(kind) })?, interrupted.clone());
            runtime.spawn(async move { signals.recv().await.inspect(|()| interrupted.cancel()) });
        }
        let abandoned = CancellationToken::new();
        runtime.spawn(await_second_ctrl_c(interrupted.clone(), abandoned.clone()));
        let estate = Arc::new(Estate::new()?);
        let registry = self.target.options.registry.as_deref();
        let archive = estate.folder.join("volquake.tar");
        let images = match self.target.options.own_image.clone() {
            Some(image) => Ok(Images { archive, agent: image.clone(), driver: image }),
            None => build_images(&estate.executable(), self.driver, registry, &archive),
        };
        let result = images.and_then(|images| {
            let provider = make_provider(&estate, &images)?;
            runtime.block_on(work(&Session {
                target: self.target,
                estate: estate.clone(),
                provider,
                images,
                tested,
                interrupted,
                abandoned,
            }))
        });
        // This waits for the threads that are still making something.
        drop(runtime);
        let cleanup_error = estate.close().err().map(|error| format!("the clean-up failed: {error:#}"));
        let mut outcome = result?;
        outcome.cleanup_errors.extend(cleanup_error);
        Ok(outcome)
    }
}

impl Session<'_> {
    pub fn subject(&self, driver: &Driver, defect: Option<Defect>) -> Result<Arc<Subject>> {
        driver.subject(&self.images.driver, &self.target.kubelet_root(), self.target.controller(defect)?).map(Arc::new)
    }

    pub fn with_reference_controller(&self, driver: &Driver) -> Result<Arc<Subject>> {
        driver.subject(&self.images.driver, &self.target.kubelet_root(), reference_controller(None)).map(Arc::new)
    }

    pub fn settings(&self, options: &RunOptions, cases: usize) -> Settings {
        Settings {
            provider: self.provider.clone(),
            provider_lacks: Box::new(self.target.lacks()),
            image: self.images.agent.clone(),
            jobs: options.jobs.map_or_else(|| self.target.default_jobs(cases), NonZeroUsize::get),
            report_folder: options.report_dir.clone(),
            keep: options.keep && !self.target.options.place.is_foreign(),
            interrupted: self.interrupted.clone(),
            abandoned: self.abandoned.clone(),
        }
    }

    /// Leaves the clusters running, and says how to reach and remove them.
    pub fn keep(&self, kubeconfigs: &[PathBuf]) -> Result<()> {
        if !kubeconfigs.is_empty() {
            self.estate.keep()?;
            kubeconfigs.iter().for_each(|path| say(format_args!("export KUBECONFIG={}", path.display())));
            eprintln!("To remove it: volquake cluster down {}", self.estate.id);
        }
        Ok(())
    }
}
