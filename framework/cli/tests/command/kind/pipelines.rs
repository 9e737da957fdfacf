//! The templates in `ci/`, on a real cluster.

use serde_json::{Value, json};
use volquake_history::Verdict;
use volquake_report::ReportFolder;
use volquake_scenario::yaml::Source;

use super::Cluster;
use crate::support::*;

/// A folder of the control-plane node, where the pods run.
const REPORTS: &str = "/var/reports";

/// A cluster whose workers may be disrupted.
struct Stage {
    cluster: Cluster,
    bench: Bench,
}

impl Stage {
    fn new() -> Self {
        let cluster = Cluster::new();
        cluster.kubectl("label nodes --selector !node-role.kubernetes.io/control-plane volquake.io/disrupt=true");
        Stage { cluster, bench: Bench::new() }
    }

    /// A template as its user fills it in, for the reference driver and a suite file in the same folder as `driver.yaml`.
    fn template(&self, name: &str) -> Value {
        let image = self.bench.run("images").output.lines().last().unwrap().to_owned();
        let mut text = std::fs::read_to_string(format!("{CI}/{name}")).unwrap();
        if let Some(folder) = text.split_once("DRIVER, value: ").and_then(|(_, rest)| rest.split_once("/driver.yaml")) {
            let (driver, suite) =
                (format!("{}/driver.yaml}}", folder.0), format!("SUITE, value: {}/suite.yaml", folder.0));
            text = text.replace(&driver, "reference}").replace("SUITE, value: driver", &suite);
        }
        let text = text.replace("registry.example/team/reference-driver:TAG", &image);
        Source::new(name, &text).only_document().unwrap().value
    }

    fn create(&self, objects: &[Value]) {
        self.bench.write("objects.json", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
        self.cluster.kubectl(&format!("create --filename {}", self.bench.path("objects.json").display()));
    }

    /// Waits until the object has come to an end, and asserts that it is a good one.
    fn await_success(&self, object: &str) {
        let state = || {
            self.cluster.kubectl(&format!("get {object} -o jsonpath={{.status.phase}}{{.status.conditions[*].type}}"))
        };
        eventually(object, 600, || {
            std::thread::sleep(std::time::Duration::from_secs(2));
            ["Complete", "Succeeded", "Failed"].iter().any(|end| state().contains(end))
        });
        let mut logs = self.bench.program("docker", &format!("exec {}-control-plane sh -c", self.cluster.name));
        println!("{}", Ran::of(logs.arg("cut -d ' ' -f 4- /var/log/pods/default_*/*/*.log")).output);
        assert!(!state().contains("Failed"));
    }

    fn fetch_reports(&self) {
        let copy = format!("exec {}-control-plane tar -cC {REPORTS} .", self.cluster.name);
        Ran::of(self.bench.program("sh", "-c").arg(format!("docker {copy} | tar -x"))).expect(0, &[]);
    }
}

fn object(kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]) = ("v1".into(), kind.into(), json!({"name": name}));
    fields
}

#[test]
#[ignore = "needs Docker"]
fn the_indexed_job_runs_three_shards_and_the_next_job_merges_them() {
    let stage = Stage::new();
    let mut config: Value = serde_json::from_slice(&std::fs::read(&stage.cluster.kubeconfig).unwrap()).unwrap();
    let address = stage.cluster.kubectl("get service kubernetes -o jsonpath={.spec.clusterIP}");
    config["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
    let context = config["contexts"][0]["context"].clone();
    config["contexts"] = (0..3).map(|index| json!({"name": format!("shard-{index}"), "context": context})).collect();
    let mut job = stage.template("kubernetes/indexed-job.yaml");
    job["spec"]["parallelism"] = 1.into();
    let on_control_plane = json!({"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"});
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let volume = json!({"capacity": size, "accessModes": modes, "hostPath": {"path": REPORTS, "type": "DirectoryOrCreate"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_control_plane]}]}}});
    let claim =
        json!({"resources": {"requests": size}, "accessModes": modes, "storageClassName": "", "volumeName": "reports"});
    let suite = "scenarios: [kubelet-restart, remount, move-between-nodes]";
    stage.create(&[
        object("Secret", "volquake-clusters", json!({"stringData": {"kubeconfig": config.to_string()}})),
        object("ConfigMap", "volquake-files", json!({"data": {"suite.yaml": suite}})),
        object("PersistentVolume", "reports", json!({"spec": volume})),
        object("PersistentVolumeClaim", "volquake-reports", json!({"spec": claim})),
        job,
    ]);
    stage.await_success("job/volquake");
    stage.create(&[stage.template("kubernetes/merge-job.yaml")]);
    stage.await_success("job/volquake-merge");
    stage.fetch_reports();
    let merged = ReportFolder::read(&stage.bench.path("merged")).unwrap();
    assert_eq!((merged.count(Verdict::Passed), merged.notes.last().unwrap().as_str()), (3, "merged from 3 shards"));
}

/// Sonobuoy's images cannot be pulled here, so the test makes the pod as Sonobuoy does, less the worker that sends results.
#[test]
#[ignore = "needs Docker"]
fn the_sonobuoy_plugin_runs_in_the_cluster_and_hands_its_junit_over() {
    let stage = Stage::new();
    let mut plugin = stage.template("sonobuoy/plugin.yaml");
    let (mut pod, mut container, results) = (plugin["podSpec"].take(), plugin["spec"].take(), "/tmp/sonobuoy/results");
    plugin["config-map"]["suite.yaml"] = "scenarios: [kubelet-restart-subpath]".into();
    container["env"].as_array_mut().unwrap().push(json!({"name": "SONOBUOY_RESULTS_DIR", "value": results}));
    container["volumeMounts"] =
        json!([{"name": "results", "mountPath": results}, {"name": "config", "mountPath": "/tmp/sonobuoy/config"}]);
    pod["containers"] = json!([container]);
    pod["volumes"] = json!([{"name": "results", "hostPath": {"path": REPORTS, "type": "DirectoryOrCreate"}},
        {"name": "config", "configMap": {"name": "plugin"}}]);
    let account = "sonobuoy-serviceaccount";
    stage.cluster.kubectl(&format!(
        "create clusterrolebinding sonobuoy --clusterrole cluster-admin --serviceaccount default:{account}"
    ));
    let before = stage.cluster.objects();
    stage.create(&[
        object("ServiceAccount", account, json!({})),
        object("ConfigMap", "plugin", json!({"data": plugin["config-map"]})),
        object("Pod", "plugin", json!({"spec": pod})),
    ]);
    stage.await_success("pod/plugin");
    stage.fetch_reports();
    let folder = stage.bench.read("done").replace(results, ".");
    let junit =
        stage.bench.read(&format!("{folder}/{}", plugin["sonobuoy-config"]["result-files"][0].as_str().unwrap()));
    assert!(junit.contains(r#"tests="1" errors="0" failures="0""#) && !junit.contains("<skipped"), "{junit}");
    assert_eq!(stage.cluster.objects(), before);
}
