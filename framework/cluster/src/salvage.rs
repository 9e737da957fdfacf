//! Having the driver delete the volumes of tests that did not reach their end.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::{
    core::v1::{Event, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, Pod},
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

/// On a test's StorageClass, the seconds that the driver may take to delete a volume that is in use.
pub const PATIENCE: &str = "volquake.io/removal-seconds";
/// For all else, such as ending one fault.
const LIMIT: Duration = Duration::from_mins(2);

/// After an error with one of these codes, `external-provisioner` takes it that the volume may still come.
const UNDECIDED: [&str; 4] = ["Canceled", "DeadlineExceeded", "Unavailable", "Aborted"];

/// Empties a lab's clusters that are about to go, if their backend may stay. The faults that are `owed` end first.
///
/// A cluster that is not ours is left alone: its journal does the same.
pub async fn before_removal(lab: &dyn Lab, clusters: &[Arc<Cluster>], owed: &BTreeSet<Undo>) -> Result<()> {
    let clusters = clusters.iter().map(Arc::as_ref).filter(|cluster| cluster.consent.is_none() && cluster.reaches_out);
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
    let all = clusters.map(|Cluster { client, tenant, .. }| async move {
        all_of([await_new_volumes(client, &tenant.id).await, delete_volumes(client, &tenant.id, owed).await])
    });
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
            // It may be off, or halfway up or down.
            let _ = node.power_off().await;
            node.power_on().await?;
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
pub(crate) fn of_tests(run: &str) -> String {
    format!("{RUN_LABEL}={run},{TEST_LABEL}")
}

/// The tests' copies of the driver's class. Only those tests could use them, so they tell which volumes are ours.
async fn classes(client: &Client, run: &str) -> Result<Vec<StorageClass>> {
    let (api, ours) = (Api::<StorageClass>::all(client.clone()), ListParams::default().labels(&of_tests(run)));
    let mut all = poll_until("the API server", LIMIT, || async { Ok(api.list(&ours).await?.items) }).await?;
    all.retain(|class| class.annotations().contains_key(PATIENCE));
    Ok(all)
}

fn patience(classes: &[StorageClass]) -> Option<Duration> {
    classes.iter().filter_map(|class| class.annotations()[PATIENCE].parse().ok()).max().map(Duration::from_secs)
}

fn is_among(class: &Option<String>, classes: &[StorageClass]) -> bool {
    classes.iter().any(|ours| ours.metadata.name == *class)
}

/// The tests' PVs. Folders on a node are not the driver's.
pub(crate) async fn volumes(client: &Client, run: &str) -> Result<Vec<PersistentVolume>> {
    let classes = classes(client, run).await?;
    let is_ours = |spec: &PersistentVolumeSpec| {
        is_among(&spec.storage_class_name, &classes) && spec.host_path.is_none() && spec.local.is_none()
    };
    let mut all = Api::<PersistentVolume>::all(client.clone()).list(&Default::default()).await?.items;
    all.retain(|volume| volume.spec.as_ref().is_some_and(is_ours));
    Ok(all)
}

async fn claims(client: &Client, classes: &[StorageClass]) -> Result<Vec<PersistentVolumeClaim>> {
    let mut all = Api::<PersistentVolumeClaim>::all(client.clone()).list(&Default::default()).await?.items;
    all.retain(|claim| claim.spec.as_ref().is_some_and(|spec| is_among(&spec.storage_class_name, classes)));
    Ok(all)
}

/// Deletes the namespaces of the run's tests, and waits until the driver's volumes and snapshots are gone, whatever
/// the policy was. Each [`Undo::Reclaim`] that is `owed` is done too.
pub(crate) async fn delete_volumes(client: &Client, run: &str, owed: &BTreeSet<Undo>) -> Result<()> {
    let classes = classes(client, run).await?;
    let Some(limit) = patience(&classes) else { return Ok(()) };
    let reclaimers = owed.iter().filter_map(|undo| if let Undo::Reclaim(pv) = undo { Some(pv) } else { None });
    let reclaimers = reclaimers.map(|pv| serde_json::from_str(pv)).collect::<Result<Vec<PersistentVolume>, _>>()?;
    let (reclaimers, api) = (Mutex::new(reclaimers), Api::<PersistentVolume>::all(client.clone()));
    let gone = || async {
        let namespaces = delete_namespaces(client, &of_tests(run)).await?;
        for namespace in &namespaces {
            // The namespace controller would start on them only seconds later.
            remove_all(Api::<Pod>::namespaced(client.clone(), namespace), TEST_LABEL).await?;
        }
        // A PV may be made just before its claim goes, so the claims are listed first.
        let (claims, waiting) = (claims(client, &classes).await?, reclaimers.lock().clone());
        for pv in &waiting {
            match api.create(&Default::default(), pv).await {
                Ok(_) => reclaimers.lock().retain(|other| other != pv),
                // The PV that it stands for is still going, and will take no volume with it.
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                Err(error) => return Err(error.into()),
            }
        }
        let volumes = volumes(client, run).await?;
        try_join_all(volumes.iter().map(|volume| reclaim(client, volume))).await?;
        let mut left = snapshot_handles(client, &namespaces).await?;
        left.extend(volumes.iter().chain(&waiting).map(|volume| {
            let handle = volume.spec.as_ref().and_then(|spec| Some(spec.csi.as_ref()?.volume_handle.clone()));
            format!("volume {}", handle.unwrap_or_else(|| volume.name_any()))
        }));
        if left.is_empty() {
            left.extend(claims.iter().map(|claim| format!("claim {}", claim.name_any())));
        }
        ensure!(left.is_empty(), "these remain: {}", Vec::from_iter(left).join(", "));
        Ok(())
    };
    poll_until("the driver to delete the tests' volumes", limit, gone).await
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

/// A cluster may lack the snapshot API, or deny it to this user.
async fn snapshot_handles(client: &Client, namespaces: &[String]) -> Result<BTreeSet<String>> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &snapshots::resource("VolumeSnapshotContent"));
    let contents = match api.list(&Default::default()).await {
        Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Vec::new(),
        listed => listed?.items,
    };
    let ours = contents.iter().filter(|content| {
        namespaces.iter().any(|name| content.data["spec"]["volumeSnapshotRef"]["namespace"] == *name)
    });
    let handle = |content: &DynamicObject| content.data["status"]["snapshotHandle"].as_str().map(String::from);
    Ok(ours.map(|content| format!("snapshot {}", handle(content).unwrap_or_else(|| content.name_any()))).collect())
}

/// Once its claim is gone, nothing shows that a volume is on its way. So this comes before [`delete_volumes`].
pub(crate) async fn await_new_volumes(client: &Client, run: &str) -> Result<()> {
    let classes = classes(client, run).await?;
    let Some(limit) = patience(&classes) else { return Ok(()) };
    let made = || async {
        let (claims, mut coming) = (claims(client, &classes).await?, Vec::new());
        for claim in claims.iter().filter(|claim| claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none())) {
            let uid = claim.uid().unwrap_or_default();
            let events = Api::<Event>::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
            let events = events.list(&ListParams::default().fields(&format!("involvedObject.uid={uid}"))).await?;
            coming.extend(is_being_made(&events.items).then(|| format!("pvc-{uid}")));
        }
        ensure!(coming.is_empty(), "these may yet appear: {}", coming.join(", "));
        Ok(())
    };
    poll_until("the driver to finish making volumes", limit, made).await
}

/// Whether a claim's events say that the provisioner has begun an attempt, and has not been refused since.
fn is_being_made(events: &[Event]) -> bool {
    let of = |reason| events.iter().filter(move |event| event.reason.as_deref() == Some(reason));
    let undecided = |text: &String| UNDECIDED.iter().any(|code| text.contains(&format!("code = {code}")));
    let refusals = of("ProvisioningFailed").filter(|event| !event.message.iter().any(undecided));
    of("Provisioning").map(|event| &event.last_timestamp).max() > refusals.map(|event| &event.last_timestamp).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_on_its_way_from_each_attempt_until_a_refusal() {
        let event = |(reason, code, second)| {
            let (message, time) = (format!("rpc error: code = {code}"), format!("2027-01-01T00:00:0{second}Z"));
            serde_json::from_value(json!({"reason": reason, "message": message, "lastTimestamp": time})).unwrap()
        };
        let events = [
            ("ExternalProvisioning", "", 0),
            ("Provisioning", "", 0),
            ("ProvisioningFailed", "DeadlineExceeded", 1),
            ("ProvisioningFailed", "Internal", 2),
            ("Provisioning", "", 3),
        ]
        .map(event);
        assert_eq!([1, 2, 3, 4, 5].map(|count| is_being_made(&events[..count])), [false, true, true, false, true]);
    }
}
