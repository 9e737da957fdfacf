//! Driver definitions, in the spellings that vendors use.

use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};
use volquake_scenario::{yaml::Source, *};

const HEAD: &str = "StorageClass: {FromName: true}\nDriverInfo:\n  Name: x.example\n";

fn parse(rest: &str) -> Result<DriverDefinition> {
    DriverDefinition::parse(&Source::new("d.yaml", &format!("{HEAD}{rest}")))
}

#[test]
fn a_set_can_be_spelt_in_many_ways() {
    for set in [
        "{ext4: {}, xfs: {}}",
        "{\"ext4\", \"xfs\",}",
        "[xfs, EXT4]",
        "\n    ext4:\n    xfs:",
        "{ext4: true, xfs: yes, ntfs: false}",
    ] {
        let definition = parse(&format!("  SupportedFsType: {set}")).unwrap();
        assert_eq!(Vec::from_iter(definition.filesystems), ["ext4", "xfs"], "{set}");
    }
}

#[test]
fn unknown_keys_warn_and_suggest() {
    let definition =
        parse("  Capabilities:\n    multiPods: true\n    persistance: true\nVolumeAttributeClass: {}\n").unwrap();
    assert_eq!((definition.lacks(Capability::Multipods), definition.declares("persistence")), (None, false));
    let expected = [
        "d.yaml:7: VolumeAttributeClass is unknown, and is ignored; did you mean `VolumeAttributesClass`?",
        "d.yaml:6: DriverInfo.Capabilities.persistance is unknown, and is ignored; did you mean `persistence`?",
    ];
    assert_eq!(definition.warnings, expected);
}

#[test]
fn sizes_time_outs_and_defaults_follow_upstream() {
    let definition = parse("  SupportedSizeRange: {Min: 1.5Gi, Max: 2G}\n  Capabilities: {controllerExpansion: true}\nTimeouts: {PodStart: 1m30s}").unwrap();
    assert_eq!((definition.min_bytes, definition.max_bytes), (3 << 29, Some(2_000_000_000)));
    assert_eq!(
        (definition.timeouts.pod_start, definition.timeouts.pv_delete),
        (Duration::from_secs(90), Duration::from_mins(5))
    );
    assert_eq!(definition.lacks(Capability::Expansion), None);
    assert!(
        parse("  Capabilities: {controllerExpansion: true, onlineExpansion: false}")
            .unwrap()
            .lacks(Capability::Expansion)
            .is_some()
    );
}

#[test]
fn a_bad_value_is_named_with_its_line() {
    let cases = [
        ("Timeouts:\n  PodStart: 15", "d.yaml:5: Timeouts.PodStart is `15`, not a duration"),
        ("  SupportedSizeRange: {Min: lots}", "d.yaml:4: DriverInfo.SupportedSizeRange.Min is `lots`"),
        ("  Capabilities: {block: maybe}", "d.yaml:4: DriverInfo.Capabilities.block must be true or false"),
        ("SnapshotClass:\n  FromFile: nowhere.yaml", "d.yaml:5: SnapshotClass.FromFile names nowhere.yaml"),
        ("Volquake: {Hooks: {FailReads: {Start: x}}}", "d.yaml:4: Volquake.Hooks.FailReads needs both"),
        ("{{if .X}}\nTimeouts: {}\n{{end}}", "d.yaml:4: this is a Go template"),
    ];
    for (text, start) in cases {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_class_file_is_found_beside_the_definition_and_a_command_may_have_braces() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("sc.yaml"),
        "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: s}\nprovisioner: real.example",
    )
    .unwrap();
    let text =
        HEAD.replace("FromName: true", "FromFile: sc.yaml") + "Volquake:\n  ListVolumes: tool ls --format '{{.ID}}'";
    let definition =
        DriverDefinition::parse(&Source::new(&folder.path().join("d.yaml").to_string_lossy(), &text)).unwrap();
    std::assert_matches!(definition.storage_class, ClassSource::FromFile(class) if class["provisioner"] == "real.example");
    assert_eq!(definition.list_volumes.unwrap().argv, ["sh", "-c", "tool ls --format '{{.ID}}'"]);
}

#[test]
fn a_command_keeps_an_empty_argument() {
    let text = format!("{HEAD}Volquake:\n  ListVolumes: [tool, --prefix, '', list]");
    let definition = DriverDefinition::parse(&Source::new("d.yaml", &text)).unwrap();
    assert_eq!(definition.list_volumes.unwrap().argv, ["tool", "--prefix", "", "list"]);
}

#[test]
fn a_manifests_file_mode_is_octal() {
    let text = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: p}, defaultMode: 0644, mode: '0644'}";
    let objects = Source::new("m.yaml", text).objects().unwrap();
    assert_eq!((&objects[0]["defaultMode"], &objects[0]["mode"]), (&420.into(), &"0644".into()));
}

const WHOLE: &str = include_str!("../../../reference-impl/deploy/definition.yaml");

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_definition_is_refused_by_name_or_still_makes_sense(at in 0..WHOLE.len(), cut in 0..8usize, junk in r"[\[\]{}:,&*!|>'\x22#\-a09.\n \té]{0,4}|9{12,24}") {
        let text = [&WHOLE[..at], &junk, &WHOLE[WHOLE.len().min(at + cut)..]].concat();
        match DriverDefinition::parse(&Source::new("d.yaml", &text)) {
            Ok(driver) => prop_assert!(!driver.name.is_empty() && driver.max_bytes.is_none_or(|most| driver.min_bytes <= most)),
            Err(error) => prop_assert!(error.to_string().starts_with("d.yaml:"), "{}", error),
        }
    }
}
