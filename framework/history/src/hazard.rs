//! Dangers that no supported Kubernetes release has removed and that no driver can prevent, and how each is recognised.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Hazard {
    ImportedVolumeDeleted,
    SharedFilesystemWriters,
    HostPathSubPathLeak,
    UnstageForgotten,
}

/// A deleted Node comes back by a restart of its kubelet.
const KUBELET_DOWN: [FaultKind; 3] = [FaultKind::StopKubelet, FaultKind::KillKubelet, FaultKind::DeleteNode];

impl Hazard {
    pub fn explanation(self) -> &'static str {
        match self {
            Hazard::ImportedVolumeDeleted => {
                "Kubernetes releases an imported PV whose claim UID it does not know, and the Delete policy then destroys the volume"
            }
            Hazard::SharedFilesystemWriters => {
                "Kubernetes enforces ReadWriteOnce only in the attach step, which this driver of a shared filesystem does not have"
            }
            Hazard::HostPathSubPathLeak => {
                "A hostPath volume leaves no folder by which a restarted kubelet could find it, so a deleted pod's subPath stays mounted"
            }
            Hazard::UnstageForgotten => {
                "A kubelet that restarts in the middle of a teardown forgets the volume, which stays on the node and is detached all the same"
            }
        }
    }
}

impl Facts {
    /// Whether this is the very hazard that the scenario declares.
    pub fn expects(&self, hazard: Option<Hazard>) -> bool {
        hazard.is_some() && hazard == self.begin.known
    }

    /// The hazard, if by `at` a kubelet had restarted with the volume still staged, and no trace of it in a pod's folder.
    /// That of a filesystem goes with the unpublish, and that of a raw device just before it.
    pub(crate) fn unstage_forgotten(&self, volume: &VolumeFacts, node: &str, at: At) -> Option<Hazard> {
        use Method::*;
        let mut calls =
            self.calls.iter().filter(|call| call.at <= at && call.is_on(node) && call.succeeded().is_some());
        let last = calls.rfind(|call| {
            [NodeStageVolume, NodePublishVolume, NodeUnpublishVolume, NodeUnstageVolume]
                .iter()
                .any(|m| call.is(*m, volume))
        })?;
        let published = |(on, mount): (&str, &Mount)| on == node && volume.owns(mount) && !mount.is_staging();
        let refused = |call: &CallFacts| {
            call.at > last.at
                && (call.is(NodeUnpublishVolume, volume) || call.is(NodeUnstageVolume, volume))
                && call.is_on(node)
                && call.reply.as_ref().is_some_and(|(_, reply)| !reply.injected && reply.code != Code::Ok)
        };
        let mapped = |(on, mount): (&str, &Mount)| on == node && volume.owns(mount) && mount.is_kubelets_device();
        let unmapped_restart = |span: &FaultSpan| {
            KUBELET_DOWN.contains(&span.fault.kind)
                && span.fault.target == node
                && (last.at..=at).contains(&span.began)
                && !self.mounts_at(span.healed.unwrap_or(at)).any(mapped)
        };
        let forgotten = match last.call.method {
            NodeUnpublishVolume => {
                self.node_suffered(node, &KUBELET_DOWN, last.at, at) && !self.mounts_at(at).any(published)
            }
            NodePublishVolume => volume.spec.block && self.faults.iter().any(unmapped_restart),
            _ => false,
        };
        (forgotten && !self.calls.iter().any(refused)).then_some(Hazard::UnstageForgotten)
    }

    /// The hazard that leaves this mount behind, if one does.
    pub(crate) fn hazard_of(&self, node: &str, mount: &Mount) -> Option<Hazard> {
        let volume = self.volumes.values().find(|volume| volume.owns(mount))?;
        if mount.is_staging() || volume.spec.block {
            return self.unstage_forgotten(volume, node, self.now);
        }
        let forced = self.orders.iter().any(|(at, order)| {
            matches!(order, Order::ForceDeletePod(uid) if mount.path.contains(uid))
                && self.node_suffered(node, &KUBELET_DOWN, *at, *at)
        });
        (forced && self.pvs_of(volume).any(|pv| pv.latest().host_path)).then_some(Hazard::HostPathSubPathLeak)
    }
}
