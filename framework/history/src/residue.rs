//! What remains of pods and volumes, and who should have removed it.

use crate::*;

fn leak(blame: Blame, what: String) -> Pending {
    Pending::new(Rule::NoLeak, blame, what)
}

/// The first layer that is not empty, since each one can go only after the one before it. A declared hazard never
/// goes, so it does not hide the layers behind it.
fn layered<const N: usize>(facts: &Facts, layers: [&dyn Fn() -> Vec<Pending>; N]) -> Vec<Pending> {
    let mut left: Vec<Pending> = Vec::new();
    for layer in layers {
        if left.iter().all(|item| facts.expects(item.hazard)) {
            let new = Vec::from_iter(layer().into_iter().filter(|item| !left.contains(item)));
            left.extend(new);
        }
    }
    left
}

/// A mount is the driver's to answer for once it has been asked to remove it.
fn mount_leak(facts: &Facts, node: &str, mount: &Mount) -> Pending {
    let last = facts.calls.iter().rfind(|call| call.is_on(node) && call.call.path.as_ref() == Some(&mount.path));
    let asked = last.filter(|call| matches!(call.call.method, Method::NodeUnpublishVolume | Method::NodeUnstageVolume));
    let (what, hazard) = (format!("{} is still mounted on {node}", mount.path), facts.hazard_of(node, mount));
    match asked {
        _ if hazard.is_some() => Pending { hazard, ..leak(Blame::Kubernetes, what) },
        Some(call) => leak(Blame::Driver, format!("{what} after {} at {}", call.call.method, call.at)),
        None if facts.sees_calls_on(node, At(0)) => leak(Blame::Kubernetes, what),
        None => leak(Blame::Unknown, what),
    }
}

fn pod_directory(facts: &Facts, uid: &str) -> Option<Pending> {
    let pod = facts.pods.get(uid)?.latest();
    let node = pod.node.as_ref()?;
    let present = facts.surveys.get(node)?.latest().pod_dirs.iter().any(|dir| dir == uid);
    present.then(|| leak(Blame::Kubernetes, format!("the directory of pod {} ({uid}) is still on {node}", pod.name)))
}

pub(crate) fn of_pod(facts: &Facts, uid: &str) -> Vec<Pending> {
    let mounts = facts.current_mounts().filter(|(_, mount)| mount.path.contains(uid));
    let mut left: Vec<_> = mounts.map(|(node, mount)| mount_leak(facts, node, mount)).collect();
    // The kubelet cannot remove the directory before its mounts are gone.
    if left.is_empty() {
        left.extend(pod_directory(facts, uid));
    }
    left
}

/// A raw block volume is staged without a mount.
fn staging(facts: &Facts, volume: &VolumeFacts, node: &str) -> Option<Pending> {
    let mut stagings = facts.calls.iter().filter(|call| call.is_on(node) && call.succeeded().is_some());
    let last = stagings
        .rfind(|call| call.is(Method::NodeStageVolume, volume) || call.is(Method::NodeUnstageVolume, volume))
        .filter(|call| call.call.method == Method::NodeStageVolume)?;
    let rebooted = facts.node_suffered(node, &[FaultKind::PowerOff], last.at, facts.now);
    (!rebooted && facts.sees_calls_on(node, last.at)).then(|| Pending {
        hazard: facts.unstage_forgotten(volume, node, facts.now),
        ..leak(Blame::Kubernetes, format!("{volume} is still staged on {node}"))
    })
}

/// The volume's mounts, or else its stagings.
pub(crate) fn staged(facts: &Facts, volume: &VolumeFacts) -> Vec<Pending> {
    let mounts = || facts.current_mounts().filter(|(_, mount)| volume.owns(mount));
    layered(
        facts,
        [&|| mounts().map(|(node, mount)| mount_leak(facts, node, mount)).collect(), &|| {
            facts.nodes.keys().filter_map(|node| staging(facts, volume, node)).collect()
        }],
    )
}

/// The same, or else its attachments.
pub(crate) fn on_nodes(facts: &Facts, volume: &VolumeFacts) -> Vec<Pending> {
    let attachments = || facts.attachments.values().map(Timeline::latest);
    let attached = |attachment: &Attachment| {
        let blame = if attachment.life == Life::Terminating { Blame::Driver } else { facts.controller() };
        leak(blame, format!("{volume} is still attached to {}", attachment.node))
    };
    layered(
        facts,
        [&|| staged(facts, volume), &|| {
            attachments().filter(|a| a.life != Life::Gone && volume.has_pv(&a.pv)).map(attached).collect()
        }],
    )
}

/// The volume's claims, or else the PVs that were provisioned for it, or else its folder.
pub(crate) fn in_api(facts: &Facts, volume: &VolumeFacts) -> Vec<Pending> {
    let claims = || facts.claims_of(volume.name()).map(Timeline::latest).filter(|claim| claim.life != Life::Gone);
    let stuck = |claim: &Claim| {
        let what = format!("claim {} is still {} and {}", claim.name, claim.life, claim.phase);
        Pending::new(Rule::Recovery, facts.controller(), what)
    };
    let provisioned = |pv: &&Pv| pv.life != Life::Gone && volume.spec.supply != Supply::Static;
    let outlives = |pv: &Pv| {
        let by_driver = pv.phase == "Released" && volume.spec.supply == Supply::Driver;
        let what = format!("{volume} outlives its claim: PV {} is {} with policy {}", pv.name, pv.phase, pv.policy);
        Pending::new(Rule::Reclaim, if by_driver { Blame::Driver } else { facts.controller() }, what)
    };
    layered(
        facts,
        [
            &|| claims().map(stuck).collect(),
            &|| facts.pvs_of(volume).map(Timeline::latest).filter(provisioned).map(outlives).collect(),
            &|| folders(facts, |folder| volume.has_handle(folder)),
        ],
    )
}

/// Those that the storage controller made for this scenario.
fn folders(facts: &Facts, test: impl Fn(&str) -> bool) -> Vec<Pending> {
    let made = facts.folders.iter().flat_map(|all| all.latest().iter().filter(|made| !all.initial().contains(made)));
    let left = made.filter(|folder| test(folder));
    left.map(|folder| leak(facts.controller(), format!("the folder {folder} outlives its PV"))).collect()
}

/// The PVs that the scenario made itself, and their scrubbers.
fn static_pvs(facts: &Facts) -> Vec<Pending> {
    let pvs = facts.pvs.values().map(Timeline::latest).filter(|pv| pv.life == Life::Terminating);
    let scrubbers = facts.scrubbers.values().map(Timeline::latest).filter(|scrubber| scrubber.life != Life::Gone);
    (pvs.map(|pv| format!("PV {} was deleted, and is still {}", pv.name, pv.phase)))
        .chain(scrubbers.map(|scrubber| format!("the scrubber of PV {} remains", scrubber.pv)))
        .map(|what| leak(facts.controller(), what))
        .collect()
}

/// Volumes that the driver made for this scenario and has not deleted.
fn in_backend(facts: &Facts) -> Vec<Pending> {
    let creations = || facts.calls.iter().filter(|call| call.call.method == Method::CreateVolume);
    let made = |handle: &str| {
        facts.volumes.values().any(|volume| volume.has_handle(handle))
            || creations().any(|call| call.created() == Some(handle) && facts.names_a_claim(&call.call.subject))
    };
    let remains =
        |handle: &str, name: &str| leak(Blame::Driver, format!("the backend still has {handle}, made as {name}"));
    match facts.inventories.last() {
        Some((_, inventory)) => (inventory.volumes.iter())
            .filter(|asset| made(&asset.handle) || facts.names_a_claim(&asset.name))
            .map(|asset| remains(&asset.handle, &asset.name))
            .collect(),
        None if facts.call_gaps.is_empty() => creations()
            .filter_map(|call| Some((call.created().filter(|handle| made(handle))?, &call.call.subject)))
            .filter(|(handle, _)| {
                let deletes =
                    |call: &CallFacts| call.call.method == Method::DeleteVolume && call.call.subject == *handle;
                !facts.calls.iter().any(|call| deletes(call) && call.succeeded().is_some())
            })
            .map(|(handle, name)| remains(handle, name))
            .collect(),
        None => Vec::new(),
    }
}

fn devices(facts: &Facts) -> Vec<Pending> {
    let new = facts.surveys.iter().flat_map(|(node, survey)| {
        // What keeps a volume staged keeps its device too.
        let hazard = facts.volumes.values().find_map(|volume| staging(facts, volume, node)?.hazard);
        let blame = if hazard.is_some() { Blame::Kubernetes } else { Blame::Driver };
        let added = survey.latest().devices.iter().filter(|device| !survey.initial().devices.contains(device));
        added.map(move |device| Pending { hazard, ..leak(blame, format!("block device {device} is still on {node}")) })
    });
    new.collect()
}

pub(crate) fn of_everything(facts: &Facts) -> Vec<Pending> {
    let snapshots = || {
        let left = facts.snapshots.values().map(Timeline::latest).filter(|snapshot| snapshot.life != Life::Gone);
        left.map(|snapshot| leak(Blame::Driver, format!("snapshot {} still exists", snapshot.name))).collect()
    };
    layered(
        facts,
        [
            &|| facts.pods.keys().flat_map(|uid| of_pod(facts, uid)).collect(),
            &|| facts.volumes.values().flat_map(|volume| on_nodes(facts, volume)).collect(),
            &snapshots,
            &|| facts.volumes.values().flat_map(|volume| in_api(facts, volume)).collect(),
            &|| static_pvs(facts),
            &|| folders(facts, |_| true),
            &|| in_backend(facts),
            &|| devices(facts),
        ],
    )
}

/// The driver's pods that are not ready though their node is sound, and a shortfall from `count` pods.
pub(crate) fn unready_driver(facts: &Facts, count: usize) -> Vec<Pending> {
    let pods = || facts.driver_pods.values().map(Timeline::latest).filter(|pod| pod.life != Life::Gone);
    let faulted = |node: &String| facts.active_faults().any(|fault| fault.target == *node);
    let unready = pods()
        .filter(|pod| (!pod.ready || pod.life != Life::Live) && !pod.node.as_ref().is_some_and(faulted))
        .map(|pod| format!("driver pod {} is not ready", pod.name));
    let missing = (pods().count() < count).then(|| format!("the driver has {} of its {count} pods", pods().count()));
    unready.chain(missing).map(|what| Pending::new(Rule::Recovery, Blame::Driver, what)).collect()
}
