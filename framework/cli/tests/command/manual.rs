//! The manual's examples and its generated page.

use std::collections::BTreeSet;

use serde_json::Value;
use volquake_history::Verdict;
use volquake_scenario::yaml::Source;

use crate::support::*;

/// The YAML blocks of the page of examples, as one file.
fn examples() -> String {
    let blocks = include_str!("../../../../docs/examples.md").split("```yaml\n").skip(1);
    Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap())).join("---\n")
}

/// An enum's value is its variant's name, or a map with that one key.
fn variant(value: &Value) -> &str {
    value.as_str().or_else(|| Some(value.as_object()?.keys().next()?)).unwrap_or_default()
}

fn collect<'a>(steps: &'a Value, used: &mut BTreeSet<(&'static str, &'a str)>) {
    for step in steps.as_array().into_iter().flatten() {
        used.extend([
            ("Step", variant(step)),
            ("Wait", variant(&step["wait"])),
            ("Action", variant(&step["trap"]["action"])),
        ]);
        collect(&step[variant(step)]["steps"], used);
    }
}

#[test]
fn every_step_condition_and_action_is_described_and_has_an_example() {
    let bench = Bench::new();
    bench.write("examples.yaml", &examples());
    bench.run("validate examples.yaml").expect(0, &["ok"]);
    let (documents, mut used) = (Source::new("examples", &examples()).documents().unwrap(), BTreeSet::new());
    documents.iter().for_each(|document| collect(&document.value["steps"], &mut used));
    let guide = include_str!("../../../../docs/scenarios.md");
    let described = BTreeSet::from_iter(
        guide.split('`').skip(1).step_by(2).filter_map(|code| code.trim_start_matches('{').split(':').next()),
    );

    let schema: Value = serde_json::from_str(&bench.run("schema scenario").output).unwrap();
    for kind in ["Step", "Wait", "Action"] {
        for form in schema["definitions"][kind]["oneOf"].as_array().unwrap() {
            let names = form["required"].as_array().or(form["enum"].as_array()).cloned();
            for name in names.unwrap_or_else(|| vec![form["const"].clone()]).iter().map(|name| name.as_str().unwrap()) {
                assert!(used.contains(&(kind, name)), "docs/examples.md has no example of the {kind} `{name}`");
                assert!(described.contains(name), "docs/scenarios.md does not describe the {kind} `{name}`");
            }
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn the_examples_and_the_template_pass() {
    let bench = Bench::new();
    bench.write("examples.yaml", &examples());
    bench.run("new mine").expect(0, &[]);
    for selection in ["mine.yaml --skip ^shut-down", "--focus ^shut-down --provider vm"] {
        println!("{}", bench.run(&format!("run examples.yaml {selection}")).expect(0, &[]).output);
        let report = bench.report();
        assert_eq!((report.count(Verdict::Passed), report.summary.untested.len()), (report.results.len(), 0));
    }
}

#[test]
fn the_list_of_scenarios_is_current() {
    assert!(
        Bench::new().run("list --format markdown").output == include_str!("../../../../docs/scenario-list.md"),
        "run: cargo run --quiet --bin volquake -- list --format markdown >docs/scenario-list.md"
    );
}

#[test]
fn the_cases_that_are_timed_against_upstream_are_valid() {
    Bench::new().run(&format!("validate {CI}/upstream/cases.yaml")).expect(0, &["graceful-deletion"]);
}
