//! Gating, merging and comparing, on runs in which a driver's definition rules out every scenario and so boot nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use volquake_history::Verdict;
use volquake_report::ReportFolder;
use volquake_scenario::yaml::Source;

use crate::support::*;

const SKIPPING: &str = "--driver driver.yaml --install objects.yaml";

fn bench() -> Bench {
    let bench = Bench::new();
    bench.write("driver.yaml", "StorageClass: {FromName: true}\nDriverInfo: {Name: x}");
    bench.write("objects.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}");
    bench
}

fn names(listing: &Ran) -> Vec<String> {
    listing.expect(0, &[]).output.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn shards_run_what_they_list_and_merge_into_the_whole_run_or_not_at_all() {
    let (bench, options) = (bench(), format!("--suite driver --repeat 2 --require block {SKIPPING}"));
    bench.run(&format!("run {options} --report-dir whole")).expect(1, &["block is required"]);
    for index in 0..3 {
        let mut shard = bench.program(volquake(), &format!("run {options} --shard job/3 --report-dir shards/{index}"));
        Ran::of(shard.env("JOB_COMPLETION_INDEX", index.to_string()));
        let ran = ReportFolder::read(&bench.path(&format!("shards/{index}"))).unwrap();
        let listed = names(&bench.run(&format!("list --suite driver --shard {}/3", index + 1)));
        assert_eq!(Vec::from_iter(ran.scenarios().iter().map(|rounds| rounds.name)), listed);
    }
    bench.run("report merge shards/0 shards/2").expect(2, &["missing shards: 2/3"]);
    bench.run("report merge shards shards/2").expect(2, &["3/3 is there twice"]);
    bench.run("report merge shards whole").expect(2, &["whole is not the report of a --shard run"]);
    bench.run("report merge shards --report-dir shards/1").expect(2, &["would be lost"]);
    assert!(!bench.path("volquake-report").exists());

    bench.run("report merge shards").expect(1, &["block is required"]);
    assert_eq!(bench.report().results, ReportFolder::read(&bench.path("whole")).unwrap().results);
    bench.run("report compare whole volquake-report/report.json").expect(0, &["regressions: 0"]);
    for _ in 0..2 {
        bench.run("report merge shards --gate all --report-dir shards/all").expect(2, &["every selected scenario was"]);
    }
    bench.run(&format!("run --shard 2/3 --report-dir shards/1 {SKIPPING}")).expect(0, &[]);
    bench.run("report merge shards/0 shards/1 shards/2").expect(2, &["the shards differ"]);
}

#[test]
fn the_times_of_an_earlier_report_decide_the_shards() {
    let bench = Bench::new();
    let result = r#"{"scenario": "pvc-deleted-in-use", "verdict": "passed", "seconds": 900, "findings": []}"#;
    bench.write("old.json", &format!(r#"{{"format": 1, "seed": 1, "results": [{result}]}}"#));
    assert_eq!(names(&bench.run("list --suite smoke --shard 1/2 --durations old.json")), ["pvc-deleted-in-use"]);
}

#[test]
fn a_waiver_lets_a_requirement_through_and_a_stale_one_is_flagged() {
    let bench = bench();
    let waiver = |name, day| format!("- {{scenario: {name}, reason: next release, expires: {day}}}\n");
    let run = format!("run remount --require remount --waivers w.yaml --shard 1/1 {SKIPPING}");
    bench.write("w.yaml", &format!("waivers:\n{}{}", waiver("remount", "2999-01-01"), waiver("remont", "2999-01-01")));
    bench.run("validate w.yaml").expect(0, &["waivers: 2"]);
    bench.run(&run).expect(0, &["waived until 2999-01-01: next release", "did you mean `remount`?"]);
    bench.write("w.yaml", &format!("waivers:\n{}", waiver("remount", "2020-01-01")));
    bench.run(&run).expect(1, &["until 2020-01-01, is stale: it has expired"]);
}

#[test]
fn the_command_that_repeats_a_case_selects_it_alone_in_a_shell_whatever_the_files_are_called() {
    let (bench, odd) = (bench(), "it's $(touch x); *.yaml");
    let scenario = |name| format!("name: {name}\ntitle: t\ntags: [T]\nsteps: [claim: {{name: data}}]\n");
    bench.write(odd, &[scenario("mine"), scenario("mine-too")].join("---\n"));
    let mut run = bench.program(volquake(), &format!("run remount --repeat 2 --timers stock {SKIPPING} --install"));
    Ran::of(run.args(["objects.yaml", "--", odd]).env_remove("SUDO_UID")).expect(2, &["3 skipped"]);
    let report = bench.report();
    for result in &report.results {
        let command = report.repeat_of(result).unwrap();
        assert!(command.contains("--timers stock") && !command.contains("--repeat"), "{command}");
        let script = format!("volquake() {{ \"$0\" \"$@\"; }}; {command} --dry-run");
        let plan = Ran::of(bench.program("sh", "-c").args([script, volquake()]));
        assert_eq!(BTreeSet::from_iter(names(&plan)), ["", result.base_name()].map(String::from).into(), "{command}");
    }
    assert!(!bench.path("x").exists());
}

#[test]
fn compare_exits_1_on_a_regression_by_the_given_margins() {
    let bench = Bench::new();
    for (name, verdict, failover) in [("old", "passed", 10), ("slow", "passed", 16), ("skipped", "skipped", 10)] {
        let result = json!({"scenario": "a", "verdict": verdict, "seconds": 1, "findings": [],
            "measures": {"acknowledged_writes": 1, "failover_seconds": failover}});
        bench.write(name, &json!({"format": 1, "seed": 1, "results": [result]}).to_string());
    }
    bench.run("report compare old slow").expect(1, &["regression a: failover took 16.0 s"]);
    bench.run("report compare old slow --threshold 60%").expect(0, &["regressions: 0"]);
    bench.run("report compare old slow --noise 6s").expect(0, &["regressions: 0"]);
    bench.run("report compare old old --max-recovery 9").expect(1, &["past the limit"]);
    bench.run("report compare old skipped").expect(1, &["newly skipped"]);
}

#[test]
fn check_writes_a_new_report_but_never_over_the_histories_that_it_reads() {
    let bench = Bench::new();
    let begin = r#"{"t":0,"event":{"begin":{"format":1,"scenario":"a","tags":[],"known":null,"attaches":true}}}"#;
    bench.write("old/a/history.jsonl", &format!("{begin}\n"));
    bench.write("old/a/logs/kubelet.log", "a line of a log");
    for source in ["old", "old/a", "old/a/history.jsonl"] {
        bench.run(&format!("check {source} --report-dir old")).expect(2, &["would be lost"]);
    }
    bench.run("check old --report-dir new").expect(3, &["report: new/report.html"]);
    assert!(bench.read("new/report.html").contains("a line of a log"));
    assert_eq!(bench.read("new/a/history.jsonl"), bench.read("old/a/history.jsonl"));
    bench.write("mailed.jsonl", &format!("{begin}\n"));
    bench.run("check mailed.jsonl --report-dir lone").expect(3, &[]);
    assert_eq!(bench.read("lone/a/history.jsonl"), bench.read("mailed.jsonl"));
}

#[test]
fn sonobuoy_gets_an_error_from_a_run_that_could_not_start() {
    let bench = Bench::new();
    let mut plugin = bench.program(volquake(), "sonobuoy --driver none.yaml");
    Ran::of(plugin.env("SONOBUOY_RESULTS_DIR", "results")).expect(2, &["none.yaml"]);
    let folder = std::path::PathBuf::from(bench.read("results/done"));
    assert_eq!(ReportFolder::read(&folder.join("run.error")).unwrap().count(Verdict::Inconclusive), 1);
}

#[test]
fn the_github_actions_script_runs_a_shard_and_fails_only_at_the_merge() {
    let bench = bench();
    std::fs::create_dir(bench.path("release")).unwrap();
    std::fs::copy(volquake(), bench.path("release/volquake")).unwrap();
    Ran::of(&mut bench.program("tar", "-cf release.tar release")).expect(0, &[]);
    let action = Source::read(format!("{CI}/github/action.yaml").as_ref()).unwrap().only_document().unwrap().value;
    let step = |inputs: Value| {
        let mut script = bench.program(format!("{CI}/github/run"), "");
        for (variable, expression) in action["runs"]["steps"][0]["env"].as_object().unwrap() {
            let name = expression.as_str().unwrap().strip_prefix("${{ inputs.").unwrap().trim_end_matches(" }}");
            script.env(variable, inputs[name].as_str().or(action["inputs"][name]["default"].as_str()).unwrap());
        }
        Ran::of(script.envs([("GITHUB_OUTPUT", "output"), ("GITHUB_STEP_SUMMARY", "page"), ("RUNNER_TEMP", ".")]))
    };
    let args = format!("--focus '^remount ' --require remount {SKIPPING}");
    step(json!({"archive": "release.tar", "args": args, "shard": "1/1", "report-dir": "shards/1"}))
        .expect(0, &["run remount --provider kind"]);
    assert_eq!(bench.read("output"), "suffix=-shard-1\nexit-code=1\n");
    step(json!({"archive": "release.tar", "command": "merge", "args": "shards"})).expect(1, &["1 failed"]);
    assert_eq!(bench.read("page").matches("### failed: remount").count(), 2);
}
