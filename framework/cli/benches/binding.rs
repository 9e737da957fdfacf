//! Binding static pairs with each storage controller, beside the rate at which the API server can write.
//!
//! Arguments are numbers of pairs. It needs root, and does nothing under `cargo test`.

#[path = "../tests/command/program.rs"]
mod program;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Client, Config, ResourceExt,
    api::Patch,
    config::Kubeconfig,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use volquake_cluster::{
    controller::STOCK,
    host::{Cache, run},
    sandbox::{DEFAULT_VERSION, Release},
};

/// Both controllers get these. The limit is far above what the API server can do.
const OPTIONS: [&str; 3] = ["--kube-api-qps=5000", "--kube-api-burst=5000", "--leader-elect=false"];
const IN_FLIGHT: usize = 16;
const WRITES_PER_PAIR: f64 = 4.0;
const LIMIT: Duration = Duration::from_mins(30);

fn volquake() -> Command {
    Command::new(program::volquake())
}

/// A cluster with no storage controller.
struct Cluster(PathBuf);

impl Cluster {
    fn up() -> Result<Self> {
        let said = run(volquake().args(["cluster", "up", "--driver=none", "--controller=none", "--timers=stock"]))?;
        Ok(Cluster(said.trim().strip_prefix("export KUBECONFIG=").context("no kubeconfig")?.into()))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let id = self.0.iter().find_map(|part| part.to_str()?.strip_prefix("run-"));
        let _ = run(volquake().args(["cluster", "down"]).args(id));
    }
}

struct Controller(Child);

impl Controller {
    fn start(name: &str, kubeconfig: &Path) -> Result<Self> {
        let mut command = volquake();
        command.args(["reference", "storage-controller"]);
        if name == "kubernetes" {
            command =
                Command::new(&Release::fetch(DEFAULT_VERSION, &Cache::open())?.programs["kube-controller-manager"]);
            command.args(["--secure-port=0", &format!("--controllers={}", STOCK.join(","))]);
            command.arg("--flex-volume-plugin-dir").arg(kubeconfig.with_file_name("flex"));
        }
        Ok(Controller(command.args(OPTIONS).arg("--kubeconfig").arg(kubeconfig).stderr(Stdio::null()).spawn()?))
    }

    /// Its peak resident memory in MiB, and the seconds of processor time that it has used.
    fn usage(&self) -> Result<(u64, f64)> {
        let process = procfs::process::Process::new(self.0.id() as i32)?;
        let ticks = process.stat().map(|stat| stat.utime + stat.stime)?;
        Ok((process.status()?.vmhwm.context("it has ended")? >> 10, ticks as f64 / procfs::ticks_per_second() as f64))
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Seconds for all of them.
async fn each<T>(count: usize, request: impl AsyncFn(usize) -> kube::Result<T>) -> Result<f64> {
    let started = Instant::now();
    stream::iter(0..count).map(|n| request(n)).buffer_unordered(IN_FLIGHT).try_for_each(async |_| Ok(())).await?;
    Ok(started.elapsed().as_secs_f64())
}

/// Ten sizes in four classes. Each claim fits only some volumes, and a careless match leaves a large claim over.
fn spec(number: usize) -> (String, serde_json::Value) {
    (format!("class-{}", number % 4), json!({"storage": format!("{}Gi", 1 + number / 4 % 10)}))
}

async fn measure(name: &str, pairs: usize) -> Result<()> {
    let cluster = Cluster::up()?;
    let client = Client::try_from(
        Config::from_custom_kubeconfig(Kubeconfig::read_from(&cluster.0)?, &Default::default()).await?,
    )?;
    let (volumes, claims) =
        (Api::<PersistentVolume>::all(client.clone()), Api::<PersistentVolumeClaim>::namespaced(client, "default"));
    let (modes, options, patching) = (["ReadWriteOnce"], Default::default(), Default::default());
    each(pairs, async |n| {
        let (class, size) = spec(n);
        let volume =
            json!({"storageClassName": class, "capacity": size, "accessModes": modes, "hostPath": {"path": "/none"}});
        let claim = json!({"storageClassName": class, "resources": {"requests": size}, "accessModes": modes});
        let object = |name, spec| json!({"metadata": {"name": name}, "spec": spec});
        volumes.create(&options, &serde_json::from_value(object(format!("v{n}"), volume)).expect("a PV")).await?;
        claims.create(&options, &serde_json::from_value(object(format!("c{n}"), claim)).expect("a claim")).await
    })
    .await?;

    // Making every PV Available is the controller's work too. Done here, it shows what the API server can write.
    let available = Patch::Merge(json!({"status": {"phase": "Available"}}));
    let ceiling = pairs as f64
        / each(pairs, async |n| volumes.patch_status(&format!("v{n}"), &patching, &available).await).await?;

    let mut changes = watcher(claims.clone(), Default::default()).default_backoff().boxed();
    while !matches!(changes.try_next().await?, Some(watcher::Event::InitDone)) {}
    let (started, controller, mut bound, mut first) =
        (Instant::now(), Controller::start(name, &cluster.0)?, HashSet::new(), None);
    while bound.len() < pairs {
        let change = tokio::time::timeout(LIMIT.saturating_sub(started.elapsed()), changes.next()).await?;
        if let Some(Ok(watcher::Event::Apply(claim) | watcher::Event::InitApply(claim))) = change {
            first.get_or_insert_with(Instant::now);
            bound.extend(
                claim
                    .status
                    .as_ref()
                    .filter(|status| status.phase.as_deref() == Some("Bound"))
                    .map(|_| claim.name_any()),
            );
        }
    }
    let (seconds, binding, (memory, cpu)) =
        (started.elapsed().as_secs_f64(), first.unwrap_or(started).elapsed().as_secs_f64(), controller.usage()?);

    let by_name: HashMap<_, _> =
        volumes.list(&Default::default()).await?.into_iter().map(|pv| (pv.name_any(), pv)).collect();
    for claim in claims.list(&Default::default()).await? {
        let (uid, asked) = (claim.uid(), claim.spec.unwrap_or_default());
        let given = by_name[&asked.volume_name.unwrap_or_default()].spec.clone().unwrap_or_default();
        let fits = given.storage_class_name == asked.storage_class_name
            && given.capacity == asked.resources.and_then(|all| all.requests);
        ensure!(fits && given.claim_ref.and_then(|to| to.uid) == uid, "{name} bound the claim {uid:?} wrongly");
    }
    let writes = WRITES_PER_PAIR * pairs as f64 / binding;
    println!("| {pairs} | {name} | {seconds:.1} s | {writes:.0} | {ceiling:.0} | {cpu:.1} s | {memory} MiB |");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if !std::env::args().any(|word| word == "--bench") {
        return Ok(());
    }
    volquake_cluster::init_tls();
    let given = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    println!("| Pairs | Controller | Time | Writes a second | The API server's limit | Processor time | Peak memory |");
    for pairs in if given.is_empty() { vec![100, 1000, 10_000] } else { given } {
        for name in ["kubernetes", "reference"] {
            measure(name, pairs).await?;
        }
    }
    Ok(())
}
