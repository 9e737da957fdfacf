//! From a definition file to a [`DriverDefinition`].

use std::{cell::RefCell, path::Path};

use super::{field::Field, *};
use crate::{
    InputError, Result,
    yaml::{Source, fold},
};

const CAPABILITIES: [&str; 22] = [
    "persistence",
    "block",
    "fsGroup",
    "volumeMountGroup",
    "exec",
    "snapshotDataSource",
    "groupSnapshot",
    "pvcDataSource",
    "multipods",
    "RWX",
    "controllerExpansion",
    "nodeExpansion",
    "offlineExpansion",
    "onlineExpansion",
    "volumeLimits",
    "singleNodeVolume",
    "topology",
    "capacity",
    "FSResizeFromSourceNotSupported",
    "readWriteOncePod",
    "multiplePVsSameID",
    "capReadOnlyMany",
];

/// The size that upstream uses when a definition gives none.
const DEFAULT_MIN_BYTES: u64 = 5 << 30;

impl DriverDefinition {
    pub fn parse(source: &Source) -> Result<Self> {
        let definition = read(source);
        let unrendered = definition.as_ref().map_or(true, |definition| definition.name.contains("{{"));
        let action = regex::Regex::new(r#"^[^#"']*\{\{"#).expect("a valid pattern");
        match source.text.lines().position(|line| unrendered && action.is_match(line)) {
            Some(index) => Err(InputError(format!(
                "{}:{}: this is a Go template, not a driver definition; render it first and give Volquake the result",
                source.name,
                index + 1
            ))),
            None => definition,
        }
    }
}

fn read(source: &Source) -> Result<DriverDefinition> {
    let (document, warnings) = (source.only_document()?, RefCell::default());
    let folder =
        std::path::absolute(&*source.name).ok().and_then(|file| Some(file.parent()?.to_owned())).unwrap_or_default();
    let [info, storage_class, snapshot_class, timeouts, client_node, ours] = Field::root(&document, &warnings).fields(
        ["DriverInfo", "StorageClass", "SnapshotClass", "Timeouts", "ClientNodeName", "Volquake"],
        &["ShortName", "VolumeAttributesClass", "GroupSnapshotClass", "InlineVolumes", "NodeSelectors"],
    )?;
    let [name, capabilities, sizes, filesystems, mount_options, access_modes] = info.fields(
        ["Name", "Capabilities", "SupportedSizeRange", "SupportedFsType", "RequiredMountOption", "RequiredAccessModes"],
        &[
            "TopologyKeys",
            "InTreePluginName",
            "FeatureTag",
            "TestTags",
            "MaxFileSize",
            "SupportedMountOption",
            "NumAllowedTopologies",
            "StressTestOptions",
            "VolumeSnapshotStressTestOptions",
            "VolumeModifyStressTestOptions",
            "PerformanceTestOptions",
        ],
    )?;
    let [min, max] = sizes.fields(["Min", "Max"], &[])?;
    let max_bytes = max.bytes()?;
    let min_bytes = min.bytes()?.unwrap_or(DEFAULT_MIN_BYTES.min(max_bytes.unwrap_or(u64::MAX)));
    if max_bytes.is_some_and(|max| max < min_bytes) {
        return Err(max.error("is smaller than Min"));
    }
    let [fencing, online_clones, shared_backend, pods, sockets, list_volumes, hooks] =
        ours.fields(["Fencing", "OnlineClones", "SharedBackend", "Pods", "Sockets", "ListVolumes", "Hooks"], &[])?;
    let [namespace, labels] = pods.fields(["Namespace", "Selector"], &[])?;

    let mut definition = DriverDefinition {
        name: name.text()?.ok_or_else(|| name.error("is missing"))?,
        storage_class: class(&storage_class, "StorageClass", &folder)?.ok_or_else(|| {
            storage_class.error("needs FromName, FromFile or FromExistingClassName: scenarios provision their volumes")
        })?,
        snapshot_class: class(&snapshot_class, "VolumeSnapshotClass", &folder)?,
        capabilities: known_capabilities(&capabilities)?,
        min_bytes,
        max_bytes,
        filesystems: filesystems.set()?.iter().map(|name| name.to_lowercase()).collect(),
        required_mount_options: mount_options.set()?,
        required_access_modes: access_modes.set()?,
        client_node: client_node.text()?,
        timeouts: read_timeouts(&timeouts)?,
        fencing: fencing.flag()?,
        online_clones: online_clones.flag()?,
        shared_backend: shared_backend.flag()?,
        pods: PodSelector { namespace: namespace.text()?, labels: labels.text()? },
        sockets: sockets.set()?,
        list_volumes: command(&list_volumes, &folder)?,
        hooks: read_hooks(&hooks, &folder)?,
        warnings: Vec::new(),
    };
    definition.warnings = warnings.take();
    Ok(definition)
}

fn known_capabilities(field: &Field) -> Result<BTreeMap<&'static str, bool>> {
    let mut known = BTreeMap::new();
    for (name, present) in field.members()? {
        match CAPABILITIES.into_iter().find(|known| fold(known) == fold(&name)) {
            Some(name) => drop(known.insert(name, present)),
            None => field.warn_unknown(&name, &CAPABILITIES),
        }
    }
    Ok(known)
}

/// Upstream prefers the three sources in this order.
fn class(field: &Field, kind: &str, folder: &Path) -> Result<Option<ClassSource>> {
    let [from_name, existing, from_file] = field.fields(["FromName", "FromExistingClassName", "FromFile"], &[])?;
    if from_name.flag()? {
        return Ok(Some(ClassSource::FromName));
    }
    if let Some(name) = existing.text()? {
        return Ok(Some(ClassSource::Existing(name)));
    }
    let Some(file) = from_file.text()? else { return Ok(None) };
    let path = [folder.join(&file), file.clone().into()].into_iter().find(|path| path.is_file());
    let path = path.ok_or_else(|| {
        from_file.error(format!("names {file}, which is neither beside the definition nor in the current folder"))
    })?;
    let mut classes = Source::read(&path)?.objects()?;
    classes.retain(|object| object["kind"] == kind);
    match <[Value; 1]>::try_from(classes) {
        Ok([class]) => Ok(Some(ClassSource::FromFile(class))),
        Err(classes) => {
            Err(from_file.error(format!("names {file}, which must hold one {kind} but holds {}", classes.len())))
        }
    }
}

fn read_timeouts(field: &Field) -> Result<Timeouts> {
    field.fields(
        [],
        &[
            "Poll",
            "PodStart",
            "PodStartShort",
            "PodStartSlow",
            "PodDelete",
            "ClaimProvision",
            "ClaimProvisionShort",
            "DataSourceProvision",
            "ClaimBound",
            "PVReclaim",
            "PVBound",
            "PVCreate",
            "PVDelete",
            "PVDeleteSlow",
            "SnapshotCreate",
            "SnapshotDelete",
            "SnapshotControllerMetrics",
            "SystemPodsStartup",
            "NodeSchedulable",
            "SystemDaemonsetStartup",
            "NodeNotReady",
        ],
    )?;
    let read = |key, default_minutes| Ok(field.get(key).duration()?.unwrap_or(Duration::from_mins(default_minutes)));
    Ok(Timeouts {
        pod_start: read("PodStart", 5)?,
        pod_delete: read("PodDelete", 5)?,
        claim_provision: read("ClaimProvision", 5)?,
        data_source_provision: read("DataSourceProvision", 5)?,
        pv_reclaim: read("PVReclaim", 3)?,
        pv_delete: read("PVDelete", 5)?,
        snapshot_create: read("SnapshotCreate", 5)?,
        snapshot_delete: read("SnapshotDelete", 5)?,
        node_not_ready: read("NodeNotReady", 3)?,
    })
}

/// A list is a program and its arguments. Text is a script for `sh`.
fn command(field: &Field, folder: &Path) -> Result<Option<HostCommand>> {
    let shell = if field.value.is_string() { vec!["sh".to_owned(), "-c".to_owned()] } else { Vec::new() };
    let words = field.words()?;
    Ok((!words.is_empty()).then(|| HostCommand { argv: [shell, words].concat(), folder: folder.to_owned() }))
}

fn read_hooks(field: &Field, folder: &Path) -> Result<BTreeMap<Hook, [HostCommand; 2]>> {
    let mut hooks = BTreeMap::new();
    for (hook, field) in
        [Hook::FailReads, Hook::LagStatus].into_iter().zip(field.fields(["FailReads", "LagStatus"], &[])?)
    {
        let [start, stop] = field.fields(["Start", "Stop"], &[])?;
        match (command(&start, folder)?, command(&stop, folder)?) {
            (Some(start), Some(stop)) => drop(hooks.insert(hook, [start, stop])),
            (None, None) => {}
            _ => return Err(field.error("needs both Start and Stop")),
        }
    }
    Ok(hooks)
}
