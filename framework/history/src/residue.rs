//! What remains of pods and volumes, and who should have removed it.

use crate::*;

fn leak(blame: Blame, what: String) -> Pending {
    Pending::new(Rule::NoLeak, blame, what)
}

/// A mount is the driver's to answer for once it has been asked to remove it.
fn mount_leak(facts: &Facts, node: &str, mount: &Mount) -> Pending {
    let last = facts.calls.iter().rfind(|call| call.is_on(node) && call.call.path.as_ref() == Some(&mount.path));
    let asked = last.filter(|call| matches!(call.call.method, Method::NodeUnpublishVolume | Method::NodeUnstageVolume));
    let what = format!("{} is still mounted on {node}", mount.path);
    match asked {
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

/// The volume's mounts, or else its stagings, or else its attachments: each waits for the one before.
pub(crate) fn on_nodes(facts: &Facts, volume: &VolumeFacts) -> Vec<Pending> {
    let mounts = facts.current_mounts().filter(|(_, mount)| volume.owns(mount));
    let mut left: Vec<_> = mounts.map(|(node, mount)| mount_leak(facts, node, mount)).collect();
    if left.is_empty() {
        // A raw block volume is staged without a mount.
        left.extend(facts.nodes.keys().filter_map(|node| {
            let mut stagings = facts.calls.iter().filter(|call| call.is_on(node) && call.succeeded().is_some());
            let last = stagings
                .rfind(|call| call.is(Method::NodeStageVolume, volume) || call.is(Method::NodeUnstageVolume, volume))
                .filter(|call| call.call.method == Method::NodeStageVolume)?;
            let rebooted = facts.node_suffered(node, &[FaultKind::PowerOff], last.at, facts.now);
            (!rebooted && facts.sees_calls_on(node, last.at))
                .then(|| leak(Blame::Kubernetes, format!("{volume} is still staged on {node}")))
        }));
    }
    if left.is_empty() {
        let attachments = facts.attachments.values().map(Timeline::latest);
        left.extend(attachments.filter(|a| a.life != Life::Gone && volume.has_pv(&a.pv)).map(|attachment| {
            let blame = if attachment.life == Life::Terminating { Blame::Driver } else { Blame::Kubernetes };
            leak(blame, format!("{volume} is still attached to {}", attachment.node))
        }));
    }
    left
}

/// The volume's claims, or else its PVs.
pub(crate) fn in_api(facts: &Facts, volume: &VolumeFacts) -> Vec<Pending> {
    let claims = facts.claims_of(volume.name()).map(Timeline::latest).filter(|claim| claim.life != Life::Gone);
    let stuck = |claim: &Claim| format!("claim {} is still {} and {}", claim.name, claim.life, claim.phase);
    let mut left: Vec<_> = claims.map(|claim| Pending::new(Rule::Recovery, Blame::Kubernetes, stuck(claim))).collect();
    if left.is_empty() {
        left.extend(facts.pvs_of(volume).map(Timeline::latest).filter(|pv| pv.life != Life::Gone).map(|pv| {
            let blame = if pv.phase == "Bound" { Blame::Kubernetes } else { Blame::Driver };
            let what = format!("{volume} outlives its claim: PV {} is {} with policy {}", pv.name, pv.phase, pv.policy);
            Pending::new(Rule::Reclaim, blame, what)
        }));
    }
    left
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
        let added = survey.latest().devices.iter().filter(|device| !survey.initial().devices.contains(device));
        added.map(move |device| leak(Blame::Driver, format!("block device {device} is still on {node}")))
    });
    new.collect()
}

/// The first layer that is not empty, since each one can go only after the one before it.
pub(crate) fn of_everything(facts: &Facts) -> Vec<Pending> {
    let snapshots = || {
        let left = facts.snapshots.values().map(Timeline::latest).filter(|snapshot| snapshot.life != Life::Gone);
        left.map(|snapshot| leak(Blame::Driver, format!("snapshot {} still exists", snapshot.name))).collect()
    };
    let layers: [&dyn Fn() -> Vec<Pending>; 6] = [
        &|| facts.pods.keys().flat_map(|uid| of_pod(facts, uid)).collect(),
        &|| facts.volumes.values().flat_map(|volume| on_nodes(facts, volume)).collect(),
        &snapshots,
        &|| facts.volumes.values().flat_map(|volume| in_api(facts, volume)).collect(),
        &|| in_backend(facts),
        &|| devices(facts),
    ];
    layers.iter().map(|layer| layer()).find(|left| !left.is_empty()).unwrap_or_default()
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
