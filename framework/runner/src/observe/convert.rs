//! From Kubernetes objects to the events of a history.

use k8s_openapi::api::{core::v1 as core, storage::v1::VolumeAttachment};
use kube::{ResourceExt, api::DynamicObject};
use volquake_cluster::{faults::OUT_OF_SERVICE, install::TEST_LABEL};
use volquake_history::*;

use crate::{BIND_COMPLETED, POD_LABEL};

pub(super) fn pod(pod: &core::Pod, life: Life, site: Site) -> Option<Event> {
    let spec = pod.spec.as_ref()?;
    let claim = spec.volumes.iter().flatten().find_map(|volume| volume.persistent_volume_claim.as_ref())?;
    Some(Event::Pod(Pod {
        uid: pod.uid()?,
        name: pod.labels().get(POD_LABEL)?.clone(),
        site,
        life,
        node: spec.node_name.clone(),
        volume: claim.claim_name.clone(),
        read_only: claim.read_only == Some(true),
    }))
}

pub(crate) fn driver_pod(pod: &core::Pod, life: Life) -> DriverPod {
    let status = pod.status.clone().unwrap_or_default();
    DriverPod {
        uid: pod.uid().unwrap_or_default(),
        name: pod.name_any(),
        life,
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        // The pod's own condition is also cleared while its node is NotReady, and may not be set again for minutes.
        ready: status.container_statuses.as_ref().is_some_and(|all| all.iter().all(|container| container.ready)),
        restarts: status.container_statuses.iter().flatten().map(|container| container.restart_count as u32).sum(),
    }
}

pub(super) fn claim(claim: &core::PersistentVolumeClaim, life: Life, site: Site) -> Option<Event> {
    let status = claim.status.clone().unwrap_or_default();
    let capacity =
        status.capacity.as_ref().and_then(|capacity| parse_size::parse_size(&capacity.get("storage")?.0).ok());
    Some(Event::Claim(Claim {
        uid: claim.uid()?,
        name: claim.name_any(),
        site,
        life,
        phase: status.phase.unwrap_or_default(),
        pv: claim.spec.as_ref()?.volume_name.clone(),
        bytes: capacity.unwrap_or(0),
        was_bound: claim.annotations().contains_key(BIND_COMPLETED),
    }))
}

pub(super) fn pv(pv: &core::PersistentVolume, life: Life, site: Site, namespace: &str) -> Option<Event> {
    let spec = pv.spec.as_ref()?;
    let claim = spec.claim_ref.as_ref().filter(|claim| claim.namespace.as_deref() == Some(namespace));
    if claim.is_none() && pv.labels().get(TEST_LABEL).is_none_or(|test| test != namespace) {
        return None;
    }
    let folder = spec.host_path.as_ref().map(|source| &source.path).or(spec.local.as_ref().map(|source| &source.path));
    Some(Event::Pv(Pv {
        uid: pv.uid()?,
        name: pv.name_any(),
        site,
        life,
        phase: pv.status.as_ref().and_then(|status| status.phase.clone()).unwrap_or_default(),
        handle: spec.csi.as_ref().map(|csi| &csi.volume_handle).or(folder)?.clone(),
        host_path: spec.host_path.is_some(),
        policy: match spec.persistent_volume_reclaim_policy.as_deref() {
            Some("Delete") => Policy::Delete,
            Some("Recycle") => Policy::Recycle,
            _ => Policy::Retain,
        },
        claim: claim.map(|claim| ClaimRef { name: claim.name.clone().unwrap_or_default(), uid: claim.uid.clone() }),
    }))
}

pub(super) fn attachment(attachment: &VolumeAttachment, life: Life) -> Option<Event> {
    Some(Event::Attachment(Attachment {
        uid: attachment.uid()?,
        life,
        pv: attachment.spec.source.persistent_volume_name.clone()?,
        node: attachment.spec.node_name.clone(),
        attached: attachment.status.as_ref().is_some_and(|status| status.attached),
    }))
}

pub(super) fn node(node: &core::Node, life: Life) -> Option<Event> {
    let out_of_service =
        node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == OUT_OF_SERVICE);
    Some(Event::Node(Node {
        name: node.name_any(),
        life,
        ready: volquake_cluster::install::is_ready(node),
        out_of_service,
    }))
}

pub(super) fn scrubber(pod: &core::Pod, life: Life, namespace: &str) -> Option<Event> {
    let pv = pod.name_any().strip_prefix("recycler-for-").filter(|pv| pv.starts_with(namespace))?.to_owned();
    let running = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
    Some(Event::Scrubber(Scrubber { uid: pod.uid()?, life, pv, running }))
}

pub(super) fn event(event: &core::Event, life: Life) -> Option<Event> {
    let object = event.involved_object.uid.clone().filter(|_| life == Life::Live)?;
    let count = event.series.as_ref().and_then(|series| series.count).or(event.count).unwrap_or(1) as u32;
    let said = Warning { object, reason: event.reason.clone()?, message: event.message.clone()?, count };
    Some(if event.type_.as_deref() == Some("Warning") { Event::Warning(said) } else { Event::Notice(said) })
}

pub(super) fn snapshot(snapshot: &DynamicObject, life: Life) -> Option<Event> {
    let ready = snapshot.data["status"]["readyToUse"] == true;
    Some(Event::Snapshot(Snapshot { uid: snapshot.uid()?, name: snapshot.name_any(), life, ready }))
}
