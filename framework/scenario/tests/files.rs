//! Scenario and suite files, as people write and save them.

use proptest::{prelude::*, test_runner::RngSeed};
use volquake_scenario::{yaml::Source, *};

const CLEAN: &str = "title: t
tags: [Disruptive]
steps:
  - claim: {name: data}
  - start-pod:
      name: writer
      volume: data
      sub-path: true
  - stop-kubelet: a
";

fn parse(text: &str) -> Result<Vec<Scenario>> {
    Scenario::parse_all(&Source::new("my.yaml", text))
}

fn error(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_gives_the_same_scenario() {
    let clean = parse(CLEAN).unwrap();
    let variants = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("# note\n---\n{CLEAN}...\n---\n"),
        CLEAN.replace("sub-path", "subPath").replace("title", "Title").replace("stop-kubelet", "STOP_KUBELET"),
        CLEAN.replace("name: data", "name: &v data").replace("volume: data", "<<: {volume: *v}"),
        CLEAN.replace("volume: data", "<<: {<<: {volume: data}}"),
        CLEAN.replace("[Disruptive]", "['[Disruptive]']"),
        CLEAN.replace("kubelet: a", "kubelet: A"),
        serde_json::to_string_pretty(&clean[0]).unwrap(),
    ];
    for text in variants {
        assert_eq!(parse(&text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let cases = [
        ("sub-path", "sub-pth", "my.yaml:8: unknown key `sub-pth`; did you mean `sub-path`?"),
        ("stop-kubelet", "stop-kublet", "my.yaml:9: unknown name `stop-kublet`; did you mean `stop-kubelet`?"),
        ("tags", "tgas", "my.yaml:2: unknown key `tgas`; did you mean `tags`?"),
        (
            "volume: data",
            "volume: date",
            "my.yaml:5: no earlier step makes a volume named `date`; did you mean `data`?",
        ),
        ("stop-kubelet", "start-kubelet", "my.yaml:9: this step applies only while the kubelet of node a is down"),
        (
            "sub-path: true",
            "sub-path: true\n      subPath: false",
            "my.yaml:5: one key appears twice here, in two spellings",
        ),
        ("{name: data}", "{name: data, block: true}", "my.yaml:5: `sub-path` and `read-only` need a filesystem"),
        ("- stop-kubelet: a", "- power-off: a\n  - stop-kubelet: a", "my.yaml:10: node a is powered off at this step"),
    ];
    for (right, wrong, message) in cases {
        assert_eq!(error(&CLEAN.replace(right, wrong)), message);
    }
    assert!(error(&format!("{CLEAN}---\n{}", CLEAN.replace("title", "titel"))).starts_with("my.yaml:11: "));
    assert!(error(&CLEAN.replace("  - stop", "\t- stop")).ends_with("line 9 is indented with a tab"));
    assert!(error(&CLEAN.replace("name: data", "name: ../x")).contains("is not a name"));
}

#[test]
fn files_past_a_limit_are_refused() {
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let wide = format!("a: &a [{}]\nb: [{}]", "x,".repeat(5000), "*a,".repeat(5000));
    for text in [format!("a0: &a0 x\n{laughs}"), wide, "[".repeat(500_000), "- ".repeat(500)] {
        assert!(error(&text).contains("limit"), "{}", error(&text));
    }
    assert!(Source::read("/dev/zero".as_ref()).err().unwrap().to_string().contains("limit of 1 MiB"));
}

#[test]
fn steps_imply_what_they_need_unless_they_are_optional() {
    let text = format!("{CLEAN}  - power-off: b\n  - if-capable: {{needs: [fencing], steps: [{{freeze: a}}]}}\n");
    assert_eq!(
        Vec::from_iter(parse(&text).unwrap()[0].all_needs()),
        [Capability::Persistence, Capability::TwoNodes, Capability::Disrupt, Capability::Power]
    );
}

#[test]
fn a_suite_finds_files_beside_it_and_refuses_a_circle() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let names = |suite: String| {
        Selection { suites: vec![suite], ..Selection::default() }
            .resolve(None)
            .map(|all| Vec::from_iter(all.into_iter().map(|s| s.name)))
    };
    write("mine.yaml", &CLEAN.replace("Disruptive", "Mine"));
    assert_eq!(
        names(write("s.yaml", "suites: [smoke]\nscenarios: [mine.yaml, remount, Remount]\nskip-tags: [disruptive]"))
            .unwrap(),
        ["mine", "remount"]
    );
    assert!(names(write("loop.yaml", "suites: [loop.yaml]")).unwrap_err().to_string().contains("in a circle"));
    assert!(
        names(write("bad.yaml", "scenarios:\n- remount\n- remont"))
            .unwrap_err()
            .to_string()
            .ends_with(":3: there is no scenario named `remont`; did you mean `remount`?")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_refused_by_name_or_survives_a_round_trip(at in 0..CLEAN.len(), cut in 0..8usize, junk in r"[\[\]{}:,&*!|>'\x22#\-a\n \t\x00é]{0,4}") {
        let text = [&CLEAN[..at], &junk, &CLEAN[CLEAN.len().min(at + cut)..]].concat();
        match parse(&text) {
            Ok(scenarios) => prop_assert_eq!(&parse(&serde_json::to_string(&scenarios[0]).unwrap()).unwrap()[0], &scenarios[0]),
            Err(error) => prop_assert!(error.to_string().starts_with("my.yaml:")),
        }
    }
}
