//! The `kind` provider, and `existing` on a kind cluster. They need Docker. `VOLQUAKE_KIND_IMAGE` names a node image.

mod pipelines;

use std::path::{Path, PathBuf};

use volquake_cluster::host::Cache;

use crate::{support::*, vendor};

const WORKERS: &str = "--disrupt-nodes !node-role.kubernetes.io/control-plane";

fn kind() -> String {
    format!(
        "--provider kind {}",
        std::env::var("VOLQUAKE_KIND_IMAGE").map(|image| format!("--kind-image {image}")).unwrap_or_default()
    )
}

/// A kind cluster that plays the user's own.
struct Cluster {
    /// It keeps the cluster's files apart from those of the runs.
    _owner: Bench,
    kubeconfig: PathBuf,
    name: String,
}

impl Cluster {
    fn new() -> Self {
        let owner = Bench::new();
        let kubeconfig = owner.cluster_up(&kind());
        let config: serde_json::Value = serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
        Cluster {
            name: config["current-context"].as_str().unwrap().replacen("kind-", "", 1),
            kubeconfig,
            _owner: owner,
        }
    }

    fn options(&self, kubeconfig: &Path) -> String {
        format!("--provider existing --kubeconfig {} --context kind-{}", kubeconfig.display(), self.name)
    }

    fn existing(&self) -> String {
        self.options(&self.kubeconfig)
    }

    fn kubectl(&self, arguments: &str) -> String {
        let mut command = std::process::Command::new(Cache::open().program("kubectl", "kubernetes-client").unwrap());
        Ran::of(command.args(arguments.split_whitespace()).env("KUBECONFIG", &self.kubeconfig))
            .expect(0, &[])
            .output
            .clone()
    }

    /// Everything that a run could leave behind.
    fn objects(&self) -> String {
        self.kubectl(
            "get namespaces,pv,storageclasses,csidrivers,volumeattachments,clusterroles,clusterrolebindings -o name",
        )
    }

    fn on_workers(&self, bench: &Bench, script: &str) -> String {
        let on =
            |suffix| Ran::of(bench.program("docker", &format!("exec {}-{suffix} sh -c", self.name)).arg(script)).output;
        on("worker") + &on("worker2")
    }
}

#[test]
#[ignore = "needs Docker"]
fn one_scenario() {
    let bench = Bench::new();
    bench.run(&format!("run kubelet-restart-subpath {}", kind())).expect(0, &["1 passed"]);
    assert!(!Ran::of(&mut bench.program("docker", "ps --all")).expect(0, &[]).output.contains("volquake-"));
}

#[test]
#[ignore = "needs Docker"]
fn smoke() {
    Bench::new().smoke(&kind()).expect(0, &["true-power-loss: the node's container was killed"]);
}

#[test]
#[ignore = "needs Docker"]
fn snapshots() {
    Bench::new().run(&format!("run snapshot-under-writes {}", kind())).expect(0, &["1 passed"]);
}

#[test]
#[ignore = "needs Docker"]
fn reference_controller() {
    let run = format!("run node-shutdown-fenced half-bound --controller reference {}", kind());
    Bench::new().run(&run).expect(0, &["2 passed"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_vendors_driver_deletes_the_volumes_of_a_run_that_is_stopped_amid_faults() {
    let bench = Bench::new();
    let (image, environment) = vendor::vendor(&bench, "deploy/driver.yaml", "10.96.0.99:10809");
    let store = vendor::store_in_a_pod(&image, &environment);
    bench.write("deploy/store.yaml", &store.replace("{selector:", "{clusterIP: 10.96.0.99, selector:"));
    let steps = "[claim: {name: data, policy: Retain}, start-pod: {name: first, volume: data}, stop-kubelet: b,
        power-off: a, wait: {answered: DeleteSnapshot}]";
    bench.write("stuck.yaml", &format!("title: t\nsteps: {steps}"));
    let (options, stuck) = (vendor::OPTIONS, vendor::UNTIL_STUCK);
    let script = format!("\"$0\" run stuck.yaml --install deploy {options} {} & {stuck}; kill $!; wait $!", kind());
    let ran = Ran::of(bench.program("sh", "-c").args([&script, &volquake()]));
    ran.expect(3, &["the run was interrupted", "the driver is deleting"]);
    assert_eq!(bench.report().cleanup_errors, [""; 0], "{}", ran.output);
}

#[test]
#[ignore = "needs Docker"]
fn defects() {
    Bench::new().run(&format!("selftest {HEADLINE_DEFECTS} {}", kind())).expect(0, &["5 passed"]);
}

#[test]
#[ignore = "needs Docker"]
fn existing_runs_smoke_through_a_pod_and_leaves_nothing() {
    let (bench, cluster) = (Bench::new(), Cluster::new());
    let before = cluster.objects();
    bench.write("nodes.yaml", "power: {off: docker kill $VOLQUAKE_NODE, on: docker start $VOLQUAKE_NODE}");
    bench
        .smoke(&format!("{} {WORKERS} --nodes nodes.yaml --allow power-off", cluster.existing()))
        .expect(0, &["another namespace"]);
    let adopted = format!("run kubelet-restart --provider kind --kind-cluster {} {WORKERS}", cluster.name);
    bench.run(&adopted).expect(0, &["1 passed"]);
    assert_eq!(cluster.objects(), before);
    assert!(
        !cluster
            .on_workers(&bench, "find /var/lib/kubelet -name '*.volquake'; systemctl list-timers --all")
            .contains("volquake")
    );
}

#[test]
#[ignore = "needs Docker"]
fn existing_heals_by_itself_after_a_kill_and_is_cleaned_from_another_machine() {
    let (bench, cluster) = (Bench::new(), Cluster::new());
    let before = cluster.objects();
    let steps =
        "[stop-kubelet: a, cut: {node: b, from: api}, taint-out-of-service: a, wait: {answered: NodeExpandVolume}]";
    bench.write("stuck.yaml", &format!("title: t\nsteps: {steps}"));
    let mut run = bench.start(&format!("run stuck.yaml {} {WORKERS} --fault-timer 15", cluster.existing()));
    bench.await_history("volquake-report", "stuck", "NodeExpandVolume");
    let faults = || {
        let state = cluster.on_workers(&bench, "systemctl is-active kubelet; nft list tables")
            + &cluster.kubectl("get nodes -o yaml");
        ["inactive", "volquake-api", "out-of-service"].map(|sign| state.contains(sign))
    };
    // A live run keeps its faults for longer than the timer, and a cleanup leaves it alone.
    let (started, elsewhere) = (std::time::Instant::now(), Bench::new());
    while started.elapsed().as_secs() < 20 {
        elsewhere.run(&format!("cleanup {}", cluster.existing())).expect(0, &["is live"]);
    }
    assert_eq!(faults(), [true; 3]);

    bench.kill_with_guard(&mut run, &bench.runs()[0]);
    let killed = std::time::Instant::now();
    eventually("the faults to end", 25, || faults() == [false; 3]);
    println!("healed {:.1?} after the kill, with a timer of 15 s", killed.elapsed());
    elsewhere.run(&format!("cleanup {}", cluster.existing())).expect(0, &["removed what run"]);
    assert_eq!(cluster.objects(), before);
}

#[test]
#[ignore = "needs Docker"]
fn existing_has_a_retained_volume_with_no_pv_deleted_after_ctrl_c() {
    let (bench, cluster) = (Bench::new(), Cluster::new());
    let steps = "[claim: {name: data, policy: Retain}, wait: {bound: data}, delete-claim: data, wait: {released: data},
        delete-pv: data, wait: {answered: NodeExpandVolume}]";
    bench.write("stuck.yaml", &format!("title: t\nsteps: {steps}"));
    let (before, run) = (cluster.objects(), bench.start(&format!("run stuck.yaml {} {WORKERS}", cluster.existing())));
    bench.await_history("volquake-report", "stuck", "NodeExpandVolume");
    let get = "get --raw /api/v1/persistentvolumes";
    let list: serde_json::Value = serde_json::from_str(&cluster.kubectl(get)).unwrap();
    signal(run.id(), rustix::process::Signal::INT);
    Ran::from(run.wait_with_output().unwrap()).expect(3, &["the run was interrupted"]);
    let version = list["metadata"]["resourceVersion"].as_str().unwrap();
    let changes = cluster.kubectl(&format!("{get}?watch=1&timeoutSeconds=2&resourceVersion={version}"));
    // The provisioner removes a released PV only after its volume.
    let signs = [r#""type":"DELETED""#, r#""name":"data""#, r#"Policy":"Delete""#, r#""phase":"Released""#];
    assert!(changes.lines().any(|change| signs.iter().all(|sign| change.contains(sign))), "{changes}");
    assert_eq!(cluster.objects(), before);
}

#[test]
#[ignore = "needs Docker"]
fn existing_refuses_what_its_owner_has_not_allowed() {
    let (bench, cluster) = (Bench::new(), Cluster::new());
    let run = |options: &str| bench.run(&format!("run kubelet-restart {} {options}", cluster.existing()));
    run("--disrupt-nodes no=such").expect(2, &["matches no node"]);
    run("--disrupt-nodes node-role.kubernetes.io/control-plane").expect(2, &["--allow control-plane"]);
    run(&format!("{WORKERS} --registry absent.invalid")).expect(2, &["cannot get the image absent.invalid/agent"]);

    let limited = bench.path("limited");
    std::fs::write(
        &limited,
        std::fs::read_to_string(&cluster.kubeconfig).unwrap().replace("\"user\":{", "\"user\":{\"as\":\"nobody\","),
    )
    .unwrap();
    bench
        .run(&format!("run {} {WORKERS}", cluster.options(&limited)))
        .expect(2, &["RBAC does not let", "create namespaces"]);

    let (image, node) =
        (bench.run("images").output.lines().next().unwrap().to_owned(), format!("{}-worker", cluster.name));
    cluster.kubectl(&format!(r#"run shop --image {image} --overrides {{"spec":{{"nodeName":"{node}"}}}}"#));
    run(&format!("--disrupt-nodes kubernetes.io/hostname={node}"))
        .expect(2, &["runs default/shop", "--allow workloads"]);
    assert!(!bench.path("volquake-report/kubelet-restart/history.jsonl").exists());
}
