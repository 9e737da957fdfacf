//! What needs no cluster.

use std::collections::BTreeSet;

use strum::IntoEnumIterator;
use volquake_reference::Defect;

use crate::support::*;

const DRIVER: &str = "StorageClass: {FromName: true}\nDriverInfo: {Name: x, Capabilities: {persistence: true}}";

#[test]
fn wrong_usage_exits_2_with_the_cause_before_anything_is_made() {
    let bench = Bench::new();
    bench.write("bad.yaml", "title: t\nsteps:\n  - claim: {nmae: data}\n");
    bench.write("driver.yaml", DRIVER);
    bench.write("objects.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}");
    let cases = [
        ("run bad.yaml", "bad.yaml:3: unknown key `nmae`; did you mean `name`?"),
        ("validate bad.yaml driver.yaml", "driver.yaml: ok"),
        ("run node-shutdwn", "did you mean `node-shutdown`?"),
        ("run --suite nothing", "the suites are all, controller, driver, kubernetes, slow, smoke"),
        ("run --defect double-bind --controller kubernetes", "needs --controller reference"),
        ("run --provider existing --context c --controller reference", "--controller does not apply"),
        ("explore --duration soon", "--duration"),
        ("run --focus no-such", "leave no scenario"),
        ("run --defect no-fence", "no-fencing"),
        ("run --kubernetes 1.28.0", "1.29.4"),
        ("run --kubernetes .", "lacks kube-apiserver"),
        ("run --require fencin", "did you mean `fencing`?"),
        ("run --driver driver.yaml", "give --install"),
        ("run --driver driver.yaml --install objects.yaml --image none.tar", "--image none.tar"),
        ("run --driver driver.yaml --install objects.yaml rwx-block", "does not declare RWX"),
        ("run --provider existing", "never assumed"),
        ("run --disrupt-nodes a=b", "--disrupt-nodes does not apply"),
        ("run --provider existing --context c", "--disrupt-nodes names no node"),
        ("run --shard 0/3", "K from 1 to N"),
        ("run --shard job/3", "not an Indexed Job"),
        ("run --shard 1/2 --durations none", "--durations: "),
        ("run --waivers bad.yaml", "bad.yaml:"),
        ("run --own-image x", "--own-image does not apply"),
        ("report merge driver.yaml", "driver.yaml is not a report"),
        ("report compare a b --threshold=-1", "0 or more"),
        ("new --from node-shutdwn mine", "did you mean `node-shutdown`?"),
        ("new bad", "bad.yaml exists, and was left as it is"),
        ("check nowhere", "holds no history.jsonl"),
    ];
    for (arguments, phrase) in cases {
        bench.run(arguments).expect(2, &[phrase]);
    }
    assert!(bench.runs().is_empty());
}

#[test]
fn a_missing_privilege_or_daemon_is_named_with_its_remedy() {
    let bench = Bench::new();
    let mut powerless = bench.program("setpriv", "--bounding-set=-sys_admin --inh-caps=-sys_admin");
    Ran::of(powerless.args([&volquake(), "run"])).expect(2, &["run with sudo"]);
    let mut kind = bench.program(volquake(), "run --provider kind");
    Ran::of(kind.env("DOCKER_HOST", format!("unix://{}", bench.path("none").display())))
        .expect(2, &["a running Docker daemon"]);
}

#[test]
fn a_dry_run_prints_each_fault_and_leaves_out_what_needs_consent() {
    let plan = "run --dry-run --provider existing --context c --disrupt-nodes a=b";
    let ran = Bench::new().run(plan);
    ran.expect(
        0,
        &["cut: {node: a, from: api}", "stop-kubelet: a", "skipped: needs power: --nodes gives no power commands"],
    );
    assert!(!ran.output.contains("power-off: a"));
}

#[test]
fn some_defect_must_fail_each_scenario_of_the_driver_suite() {
    let listed: Vec<serde_json::Value> =
        serde_json::from_str(&Bench::new().run("list --suite driver --format json").output).unwrap();
    let names: BTreeSet<&str> = listed.iter().map(|scenario| scenario["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        Defect::iter()
            .filter(|defect| !defect.is_in_controller())
            .flat_map(|defect| defect.catch().scenarios.iter().copied())
            .collect()
    );
}

#[test]
fn the_manual_names_every_scenario_and_defect_and_its_examples_are_valid() {
    let bench = Bench::new();
    let [catalogue, guide] =
        [include_str!("../../../../docs/catalogue.md"), include_str!("../../../../docs/scenarios.md")];
    for defect in Defect::iter() {
        for name in defect.catch().scenarios.iter().copied().chain([defect.to_string().as_str()]) {
            assert!(catalogue.contains(&format!("`{name}`")), "{name}");
        }
    }
    for example in guide.split("```yaml\n").skip(1) {
        bench.write("example.yaml", example.split("```").next().unwrap());
        bench.run("validate example.yaml").expect(0, &["ok"]);
    }
}

#[test]
fn a_new_scenario_is_ready_to_run_and_points_editors_at_its_schema() {
    let bench = Bench::new();
    bench.run("new my-case").expect(0, &["volquake run my-case.yaml"]);
    bench.run("new copy.yml --from node-shutdown").expect(0, &[]);
    bench
        .run("run --dry-run my-case.yaml copy.yml")
        .expect(0, &["my-case [", "stop-kubelet: a", "copy [", "power-off: a"]);
    let text = bench.read("my-case.yaml");
    let schema = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    assert_eq!(bench.read(schema), bench.run("schema scenario").output);
}

#[test]
fn bash_completes_commands_options_and_values() {
    let bench = Bench::new();
    bench.write("completions", &bench.run("completions bash").output);
    let complete = r#". ./completions; COMP_WORDS=(volquake "$@"); COMP_CWORD=$#
        _volquake volquake "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [("report m", "merge"), ("run --wai", "--waivers"), ("run --provider k", "kind")] {
        let ran = Ran::of(bench.program("bash", "-c").args([complete, "bash"]).args(typed.split(' ')));
        assert_eq!(ran.output.trim(), offered);
    }
}
