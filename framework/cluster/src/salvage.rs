//! Having the driver delete the volumes of tests that did not reach their end.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::{
    core::v1::{Event, Namespace, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, Pod},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, Patch},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Cluster, Lab, Node, Undo,
    api::{delete_namespaces, ignore_missing, remove_all},
    faults, host,
    install::{RUN_LABEL, TEST_LABEL},
    poll_until, snapshots,
};

/// For ending one fault, for the volumes that are being made, and for deleting them all.
const LIMIT: Duration = Duration::from_mins(2);

/// After an error with one of these codes, `external-provisioner` takes it that the volume may still come.
const UNDECIDED: [&str; 4] = ["Canceled", "DeadlineExceeded", "Unavailable", "Aborted"];

/// Empties a lab's clusters that are about to go, if their backend may stay. The faults that are `owed` end first.
///
/// A cluster that is not ours is left alone: its journal does the same.
pub async fn before_removal(lab: &dyn Lab, clusters: &[Arc<Cluster>], owed: &BTreeSet<Undo>) -> Result<()> {
    let clusters = clusters.iter().filter(|cluster| cluster.consent.is_none() && cluster.reaches_out);
    for plane in clusters.clone().filter_map(|cluster| cluster.control_plane.as_ref()) {
        plane.restore().await.unwrap_or_else(|error| tracing::warn!("cannot restore the control plane: {error:#}"));
    }
    for undo in owed {
        for cluster in clusters.clone() {
            let ended = tokio::time::timeout(LIMIT * cluster.slowness, end_fault(cluster, undo)).await;
            // The volumes may go all the same.
            match ended.context("it took too long").flatten() {
                Ok(()) if matches!(undo, Undo::Command(_)) => {
                    lab.journal(undo, false).await?;
                    break;
                }
                Ok(()) => {}
                Err(error) => tracing::warn!("cannot end a fault: {error:#}"),
            }
        }
    }
    // Both may have a PV of one volume, which neither can delete while the other uses it.
    let all = clusters.map(|cluster| delete_volumes(&cluster.client, &cluster.tenant.id, owed, cluster.slowness));
    all_of(join_all(all).await)
}

fn all_of(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let errors = Vec::from_iter(results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    ensure!(errors.is_empty(), "{}", errors.join("; "));
    Ok(())
}

async fn end_fault(cluster: &Cluster, undo: &Undo) -> Result<()> {
    let (client, node) = (&cluster.client, undo.node().and_then(|name| cluster.node(name)));
    match (undo, node.map(|node| node.as_ref() as &dyn Node)) {
        (Undo::Command(argv), _) => {
            let argv = argv.clone();
            tokio::task::spawn_blocking(move || host::undo(&argv)).await?
        }
        (Undo::Reclaim(_), _) | (_, None) => Ok(()),
        (Undo::PowerOn(_), Some(node)) => {
            if !faults::answers(node, faults::ANSWER * cluster.slowness).await {
                node.power_on().await?;
            }
            node.start_kubelet().await
        }
        (Undo::Thaw(_), Some(node)) => node.set_frozen(false).await,
        (Undo::Reconnect(_, link), Some(node)) => faults::reconnect(node, *link).await,
        (Undo::RestartKubelet(_), Some(node)) => node.start_kubelet().await,
        (Undo::Reregister(_, saved), Some(node)) => faults::reregister(client, node, saved).await,
        (Undo::Untaint(name), Some(_)) => faults::set_out_of_service(client, name, false).await,
    }
}

/// A driver that the run installed has the run's label too.
fn of_tests(run: &str) -> String {
    format!("{RUN_LABEL}={run},{TEST_LABEL}")
}

async fn classes(client: &Client, run: &str) -> Result<Vec<String>> {
    let ours = ListParams::default().labels(&of_tests(run));
    Ok(Api::<StorageClass>::all(client.clone()).list(&ours).await?.iter().map(ResourceExt::name_any).collect())
}

/// A test's PVs are known by their class, which only that test could use. Folders on a node are not the driver's.
pub(crate) async fn volumes(client: &Client, run: &str) -> Result<Vec<PersistentVolume>> {
    let classes = classes(client, run).await?;
    let is_ours = |spec: &PersistentVolumeSpec| {
        spec.storage_class_name.as_ref().is_some_and(|class| classes.contains(class))
            && spec.host_path.is_none()
            && spec.local.is_none()
    };
    let mut all = Api::<PersistentVolume>::all(client.clone()).list(&Default::default()).await?.items;
    all.retain(|volume| volume.spec.as_ref().is_some_and(is_ours));
    Ok(all)
}

/// Deletes the namespaces of the run's tests, and waits until they and their PVs are gone, whatever the policy was.
/// Each [`Undo::Reclaim`] that is `owed` is done too.
pub(crate) async fn delete_volumes(client: &Client, run: &str, owed: &BTreeSet<Undo>, slowness: u32) -> Result<()> {
    let limit = LIMIT * slowness;
    if poll_until("the API server", limit, || classes(client, run)).await?.is_empty() {
        return Ok(());
    }
    // Once its claim is gone, nothing shows that a volume is on its way.
    let made = poll_until("the driver to finish making volumes", limit, || none_is_being_made(client, run)).await;

    let reclaimers = owed.iter().filter_map(|undo| if let Undo::Reclaim(pv) = undo { Some(pv) } else { None });
    let reclaimers = Mutex::new(BTreeSet::from_iter(reclaimers));
    let gone = || async {
        // A namespace stays for as long as a claim or a snapshot in it does.
        let namespaces = delete_namespaces(client, &of_tests(run)).await?;
        for namespace in &namespaces {
            // The namespace controller would start on them only seconds later.
            remove_all(Api::<Pod>::namespaced(client.clone(), namespace), TEST_LABEL).await?;
        }
        let waiting = reclaimers.lock().clone();
        for pv in waiting {
            match Api::<PersistentVolume>::all(client.clone())
                .create(&Default::default(), &serde_json::from_str(pv)?)
                .await
            {
                // The PV that it stands for is still going, and will take no volume with it.
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                created => {
                    created?;
                    reclaimers.lock().remove(pv);
                }
            }
        }
        let mut left = snapshot_handles(client, &namespaces).await;
        for volume in volumes(client, run).await? {
            reclaim(client, &volume).await?;
            let name = volume.name_any();
            left.push(format!(
                "volume {}",
                volume.spec.and_then(|spec| spec.csi).map_or(name, |csi| csi.volume_handle)
            ));
        }
        if left.is_empty() {
            left.extend(namespaces.iter().map(|name| format!("namespace {name}")));
        }
        ensure!(left.is_empty(), "these remain: {}", left.join(", "));
        ensure!(reclaimers.lock().is_empty(), "a retained volume remains");
        Ok(())
    };
    all_of([made, poll_until("the driver to delete the tests' volumes", limit, gone).await])
}

/// Sees to it that the volume is deleted once no claim holds its PV.
async fn reclaim(client: &Client, volume: &PersistentVolume) -> Result<()> {
    let mut spec = json!({"persistentVolumeReclaimPolicy": "Delete"});
    // One that was imported and never bound is released only by a claim that is gone.
    if volume.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Available") {
        spec["claimRef"] = json!({"namespace": "default", "name": volume.name_any(), "uid": volume.uid()});
    } else if volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref()) == Some("Delete") {
        return Ok(());
    }
    let api = Api::<PersistentVolume>::all(client.clone());
    ignore_missing(api.patch(&volume.name_any(), &Default::default(), &Patch::Merge(json!({"spec": spec}))).await)
}

/// Only for a message, so a cluster that will not list them has none.
async fn snapshot_handles(client: &Client, namespaces: &[String]) -> Vec<String> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &snapshots::resource("VolumeSnapshotContent"));
    let contents = api.list(&Default::default()).await.into_iter().flatten();
    let ours = contents.filter(|content| {
        namespaces.iter().any(|name| content.data["spec"]["volumeSnapshotRef"]["namespace"] == *name)
    });
    ours.filter_map(|content| Some(format!("snapshot {}", content.data["status"]["snapshotHandle"].as_str()?)))
        .collect()
}

async fn none_is_being_made(client: &Client, run: &str) -> Result<()> {
    let (tests, mut coming) = (ListParams::default().labels(&of_tests(run)), Vec::new());
    for namespace in Api::<Namespace>::all(client.clone()).list(&tests).await?.iter().map(ResourceExt::name_any) {
        let events = Api::<Event>::namespaced(client.clone(), &namespace).list(&Default::default()).await?;
        let claims =
            Api::<PersistentVolumeClaim>::namespaced(client.clone(), &namespace).list(&Default::default()).await?;
        for claim in claims.iter().filter(|claim| claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none())) {
            if is_being_made(events.items.iter().filter(|event| event.involved_object.uid == claim.metadata.uid)) {
                coming.push(format!("pvc-{}", claim.uid().unwrap_or_default()));
            }
        }
    }
    ensure!(coming.is_empty(), "these may yet appear: {}", coming.join(", "));
    Ok(())
}

/// Whether a claim's events say that the provisioner has begun, and has not been refused.
fn is_being_made<'a>(mut events: impl Iterator<Item = &'a Event> + Clone) -> bool {
    let is = |event: &Event, reason| event.reason.as_deref() == Some(reason);
    let undecided = |text: &String| UNDECIDED.iter().any(|code| text.contains(&format!("code = {code}")));
    events.clone().any(|event| is(event, "Provisioning"))
        && !events.any(|event| is(event, "ProvisioningFailed") && !event.message.iter().any(undecided))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_on_its_way_from_the_first_attempt_until_a_refusal() {
        let event = |reason: &str, code: &str| Event {
            reason: Some(reason.into()),
            message: Some(format!("rpc error: code = {code} desc = no")),
            ..Event::default()
        };
        let events = [
            event("ExternalProvisioning", ""),
            event("Provisioning", ""),
            event("ProvisioningFailed", "DeadlineExceeded"),
            event("ProvisioningFailed", "OutOfRange"),
        ];
        assert_eq!([1, 2, 3, 4].map(|count| is_being_made(events[..count].iter())), [false, true, true, false]);
    }
}
