//! What every command that boots clusters does before and after its own work.

use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use volquake_cluster::{
    Provider,
    host::{Cache, Estate, require, sandbox_requirements},
    image::{self, Images},
    sandbox::{self, Release, Sandbox},
};
use volquake_runner::Settings;

use crate::{
    options::{ClusterOptions, RunOptions},
    say,
    subject::Driver,
};

/// The registry name of images that are never pulled. No such host can exist.
const LOCAL_REGISTRY: &str = "volquake.invalid";
/// What one lab takes, with room for a second cluster.
const LAB_BYTES: u64 = 2 << 30;

pub struct Session {
    pub estate: Arc<Estate>,
    pub provider: Arc<dyn Provider>,
    pub images: Images,
    /// For the report.
    pub tested: BTreeMap<String, String>,
    pub interrupted: CancellationToken,
}

/// What the clusters must be ready for.
pub struct Needs<'a> {
    pub cluster: &'a ClusterOptions,
    pub driver: &'a Driver,
    pub archives: &'a [std::path::PathBuf],
    /// The most volumes that one scenario makes.
    pub volumes: usize,
}

impl Needs<'_> {
    /// Fails on whatever can be known to be wrong without a download or a cluster.
    pub fn check(&self) -> Result<()> {
        Release::resolve(&self.cluster.kubernetes)?;
        require(&Vec::from_iter(sandbox_requirements().into_iter().chain(self.driver.requirements())))
    }
}

impl Session {
    /// Runs `work`, and then removes everything, also after an error or a signal.
    pub fn with<T>(needs: &Needs, work: impl AsyncFnOnce(&Session) -> Result<T>) -> Result<T> {
        let release = Release::fetch(&needs.cluster.kubernetes, &Cache::open())?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let interrupted = CancellationToken::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, interrupted) = (runtime.block_on(async { signal(kind) })?, interrupted.clone());
            runtime.spawn(async move { signals.recv().await.inspect(|()| interrupted.cancel()) });
        }
        let estate = Arc::new(Estate::new()?);
        let result = Session::open(needs, release, estate.clone(), interrupted).and_then(|session| runtime.block_on(work(&session)));
        // This waits for the threads that are still making something.
        drop(runtime);
        let closed = estate.close();
        result.and_then(|value| closed.map(|()| value))
    }

    fn open(needs: &Needs, release: Release, estate: Arc<Estate>, interrupted: CancellationToken) -> Result<Self> {
        let tools = Vec::from_iter(needs.driver.tools().iter().map(|(name, _)| *name));
        let images = image::build(&estate.executable(), &tools, LOCAL_REGISTRY, &estate.folder.join("volquake.tar"))?;
        let tested = [
            ("volquake", env!("CARGO_PKG_VERSION").to_owned()),
            ("driver", needs.driver.definition()?.name),
            ("kubernetes", release.version.clone()),
            ("provider", needs.cluster.provider.to_string()),
            ("timers", needs.cluster.timers.to_string()),
        ];
        let provider = Arc::new(Sandbox::new(sandbox::Settings {
            estate: estate.clone(),
            release,
            timers: needs.cluster.timers,
            images: images.clone(),
            archives: needs.archives.iter().map(fs_err::canonicalize).collect::<Result<_, _>>()?,
            allowed: needs.cluster.allow_network.iter().map(ipnet::Ipv4Net::trunc).collect(),
            volumes: needs.volumes,
        }));
        Ok(Session { estate, provider, images, tested: tested.map(|(key, value)| (key.to_owned(), value)).into(), interrupted })
    }

    pub fn settings(&self, options: &RunOptions) -> Settings {
        Settings {
            provider: self.provider.clone(),
            image: self.images.agent.clone(),
            jobs: options.jobs.map_or_else(default_jobs, NonZeroUsize::get),
            report_folder: options.report_dir.clone(),
            keep: options.keep,
            interrupted: self.interrupted.clone(),
        }
    }

    /// Leaves the clusters running, and says how to reach and remove them.
    pub fn keep(&self, kubeconfigs: &[std::path::PathBuf]) -> Result<()> {
        if !kubeconfigs.is_empty() {
            self.estate.keep()?;
            kubeconfigs.iter().for_each(|path| say(format_args!("export KUBECONFIG={}", path.display())));
            eprintln!("To remove it: volquake cluster down {}", self.estate.id);
        }
        Ok(())
    }
}

/// A scenario mostly waits, so there can be more labs than cores.
fn default_jobs() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let memory = volquake_cluster::host::available_memory() / LAB_BYTES;
    (cores + 1).min(memory as usize).clamp(1, 8)
}
