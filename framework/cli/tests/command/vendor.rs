//! A vendor's way through the product. The reference driver plays the vendor, with nothing wired in for it.

use volquake_cluster::{host::Cache, sandbox};
use volquake_reference::{DRIVER_NAME, deploy::Deployment};

use crate::support::*;

pub const OPTIONS: &str = "--driver driver.yaml --namespace volquake-reference --image images.tar";
const OUTSIDE: &str = "192.0.2.1:10809";
/// Waits for the last step of `stuck.yaml`, which never ends.
pub const UNTIL_STUCK: &str =
    "for _ in $(seq 3000); do grep -qs DeleteSnapshot volquake-report/stuck/history.jsonl && break; sleep 0.1; done";

/// Writes the vendor's files, for a backend at that address. Returns the image's name and the backend's environment.
pub fn vendor(bench: &Bench, manifests: &str, backend: &str) -> (String, Vec<(String, String)>) {
    let image =
        bench.run("images --registry vendor.invalid --export images.tar").output.lines().last().unwrap().to_owned();
    let deployment = Deployment::new(true, None);
    bench.write(manifests, &deployment.manifests(&image, "/var/lib/kubelet").replace("${VOLQUAKE_BACKEND}", backend));
    bench.write(
        "class.yaml",
        &format!(
            "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: fast}}\nprovisioner: {DRIVER_NAME}"
        ),
    );
    bench.write("driver.yaml", "StorageClass: {FromFile: class.yaml}\nDriverInfo: {Name: vendor, Capabilities: {persistence: true, singleNodeVolume: true}}");
    (image, deployment.environment())
}

/// The manifests of a store, and of its Service.
pub fn store_in_a_pod(image: &str, environment: &[(String, String)]) -> String {
    let variables = serde_json::json!(Vec::from_iter(
        environment.iter().map(|(name, value)| serde_json::json!({"name": name, "value": value}))
    ));
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: store}}, spec: {{selector: {{app: store}}, ports: [port: 10809]}}}}\n---
{{apiVersion: v1, kind: Pod, metadata: {{name: store, labels: {{app: store}}}}, spec: {{containers: [
  {{name: store, image: '{image}', args: [reference, store, '--listen=0.0.0.0:10809', --folder=/data], env: {variables}}}]}}}}"
    )
}

/// Runs a script beside a store at [`OUTSIDE`], in a network namespace of their own. `$0` is the command.
fn beside_a_store(bench: &Bench, environment: Vec<(String, String)>, script: &str) -> Ran {
    // Nothing can be downloaded in there.
    volquake_cluster::init_tls();
    sandbox::Release::fetch(sandbox::DEFAULT_VERSION, &Cache::open()).unwrap();
    let script = format!(
        r#"ip link set lo up; ip address add 192.0.2.1/32 dev lo
        "$0" reference store --listen={OUTSIDE} --folder=store & trap "kill $!" EXIT
        {script}"#
    );
    Ran::of(bench.program("unshare", "--net sh -c").args([&script, &volquake()]).envs(environment))
}

#[test]
fn a_kustomized_driver_finds_its_backend_by_a_services_name() {
    let bench = Bench::new();
    let (image, environment) = vendor(&bench, "deploy/driver.yaml", "store.volquake-reference.svc.cluster.local:10809");
    bench.write("deploy/store.yaml", &store_in_a_pod(&image, &environment));
    let patch = "{target: {kind: DaemonSet}, patch: '- {op: add, path: /spec/template/spec/dnsPolicy, value: ClusterFirstWithHostNet}'}";
    // This container prints its last argument, which has the driver's secret in it.
    let blab = serde_json::json!([{"op": "add", "path": "/spec/template/spec/initContainers", "value": [{
        "name": "blab",
        "image": image,
        "envFrom": [{"secretRef": {"name": "controller"}}],
        "args": ["run", "--dry-run", "--provider=existing", "--context=c", "--disrupt-nodes=<b>$(VOLQUAKE_STORE_SECRET)"],
    }]}]);
    let patches = format!("[{patch}, {{target: {{kind: Deployment}}, patch: '{blab}'}}]");
    bench.write("deploy/kustomization.yaml", &format!("resources: [driver.yaml, store.yaml]\npatches: {patches}"));

    let said = [
        "so cross-node scenarios run",
        "fencing is untested",
        "another namespace of the first",
        "no ListVolumes command",
        "1 passed, 0 failed, 1 known",
    ];
    bench
        .run(&format!("run rwo-double-mount migration-delete-policy --jobs 1 --install deploy {OPTIONS}"))
        .expect(0, &said);
    let mut search = bench.program("grep", "-r volquake-report");
    Ran::of(search.args(["-e", &environment[0].1, "-e", &environment[1].1])).expect(1, &[]);
    let page = bench.read("volquake-report/report.html");
    assert!(page.contains("match &#60;b&#62;[redacted]") && page.contains(&image));
}

#[test]
fn a_helm_chart_reaches_a_backend_outside_through_an_allowed_network_that_limits_its_lists() {
    let bench = Bench::new();
    let (_, environment) = vendor(&bench, "chart/templates/driver.yaml", "{{ .Values.backend }}");
    bench.write("chart/Chart.yaml", "{apiVersion: v2, name: vendor, version: 1.0.0}");
    // Its kind does not exist, so the run would fail if it were applied.
    let uninstaller =
        "{apiVersion: v1, kind: Uninstaller, metadata: {name: x, annotations: {helm.sh/hook: pre-delete}}}";
    bench.write("chart/templates/uninstall.yaml", uninstaller);
    bench.write("values.yaml", &format!("backend: {OUTSIDE}"));
    volquake_cluster::init_tls();
    Cache::open().program("helm", "kubernetes-helm").unwrap();
    // The backend answers one list in each second.
    let list = "mkdir asked-$(date +%s)";
    bench.write("driver.yaml", &format!("{}\nVolquake: {{ListVolumes: '{list}'}}", bench.read("driver.yaml")));
    let script =
        format!(r#""$0" run remount --install chart --values values.yaml --allow-network 192.0.2.0/24 {OPTIONS}"#);
    beside_a_store(&bench, environment, &script).expect(0, &["1 passed"]);
}

#[test]
fn a_volume_that_the_driver_will_not_delete_is_named_in_every_report() {
    let bench = Bench::new();
    let (_, environment) = vendor(&bench, "deploy.yaml", OUTSIDE);
    let definition = format!("{}\nTimeouts: {{PodDelete: 10s, PVDelete: 10s}}", bench.read("driver.yaml"));
    bench.write("driver.yaml", &definition);
    bench.write(
        "stuck.yaml",
        "title: t\nsteps: [claim: {name: data}, wait: {bound: data}, wait: {answered: DeleteSnapshot}]",
    );
    let script = format!(
        r#"store=$!; "$0" run stuck.yaml --install deploy.yaml --allow-network 192.0.2.0/24 {OPTIONS} & run=$!
        {UNTIL_STUCK}
        "$0" reference list-volumes --store={OUTSIDE} >left; kill $store $run; wait $run"#
    );
    beside_a_store(&bench, environment, &script).expect(3, &["error: the backend may keep what a scenario made"]);
    let left = bench.read("left");
    assert_eq!(left.lines().count(), 2);
    for file in volquake_report::REPORT_FILES {
        let report = bench.read(&format!("volquake-report/{file}"));
        assert!(
            left.lines()
                .filter_map(|line| line.split(' ').next())
                .all(|handle| report.contains(&format!("volume {handle}"))),
            "{file}: {report}"
        );
    }
}

#[test]
fn a_run_that_is_stopped_amid_faults_leaves_no_volume_in_a_backend_outside() {
    let bench = Bench::new();
    let (_, environment) = vendor(&bench, "deploy.yaml", OUTSIDE);
    let definition = bench.read("driver.yaml").replace("singleNodeVolume", "snapshotDataSource");
    bench.write("driver.yaml", &format!("SnapshotClass: {{FromName: true}}\n{definition}"));
    let steps = "[claim: {name: orphan, policy: Retain}, claim: {name: kept, policy: Retain}, claim: {name: data},
        wait: {bound: orphan}, delete-claim: orphan, wait: {released: orphan}, delete-pv: orphan,
        claim: {name: going, policy: Retain}, wait: {bound: going}, delete-pv: going,
        start-pod: {name: first, volume: kept}, start-pod: {name: second, volume: data, node: b},
        snapshot: {name: copy, volume: data}, wait: {snapshot-ready: copy},
        trap: {call: CreateVolume, action: hold-reply}, claim: {name: half}, wait: {trapped: CreateVolume},
        cut: {node: b, from: storage}, stop-kubelet: b, power-off: a,
        lag-controller: {watch: claims}, start-rival, wait: {answered: DeleteSnapshot}]";
    bench.write("stuck.yaml", &format!("title: t\nsteps: {steps}"));
    let script = format!(
        r#""$0" run stuck.yaml --install deploy.yaml --allow-network 192.0.2.0/24 {OPTIONS} & run=$!
        {UNTIL_STUCK}
        take() {{ ls store | grep -c ^snap >snapshots-$1; "$0" reference list-volumes --store={OUTSIDE} >$1; }}
        take before; kill $run; wait $run; code=$?
        take after && exit $code"#
    );
    let ran = beside_a_store(&bench, environment, &script);
    ran.expect(3, &["the run was interrupted"]);
    // With the bystander's.
    assert_eq!((bench.read("before").lines().count(), bench.read("after")), (6, String::new()), "{}", ran.output);
    assert_eq!((bench.read("snapshots-before").trim(), bench.read("snapshots-after").trim()), ("1", "0"));
}

#[test]
fn a_driver_that_cannot_work_is_reported_once_with_the_cause() {
    let bench = Bench::new();
    let (image, _) = vendor(&bench, "good.yaml", "nowhere:1");
    let good = std::fs::read_to_string(bench.path("good.yaml")).unwrap();
    let run = |manifests: &str| {
        bench.write("manifests.yaml", manifests);
        bench.run(&format!("run --jobs 1 --install manifests.yaml {OPTIONS}"))
    };
    run(&good.replace(&image, "vendor.invalid/absent:1"))
        .expect(2, &["needs the image vendor.invalid/absent:1", "not run: "]);
    run(&good.replace("--controller", "--controler"))
        .expect(3, &["container plugin of pod controller-", "keeps ending", "not run: "]);
    bench.write(
        "driver.yaml",
        "StorageClass: {FromExistingClassName: gold}\nDriverInfo: {Name: vendor, Capabilities: [persistence]}",
    );
    run(&good).expect(2, &["names the StorageClass gold, which the cluster does not have"]);
}
