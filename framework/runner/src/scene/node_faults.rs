//! Faults that hit a node or the control plane, and their cures.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{self as core, Taint};
use kube::api::Patch;
use serde_json::json;
use volquake_cluster::{Node, faults, poll_until};
use volquake_history::{FaultKind, Goal};
use volquake_scenario::{Component, Link, Role, Step};

use super::Scene;

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

fn cut_kind(link: Link) -> FaultKind {
    if link == Link::Api { FaultKind::CutApi } else { FaultKind::CutStorage }
}

impl Scene<'_> {
    pub(super) async fn node_step(&self, step: &Step, role: Role) -> Result<()> {
        use FaultKind as Kind;
        let node = self.node(role).await?.as_ref();
        let begin = |kind, cure| _ = self.begin_fault(kind, node.name(), Some(cure));
        let end = |kind| self.end_fault(kind, node.name(), Some(step));
        match step {
            Step::StopKubelet(_) | Step::KillKubelet(_) => {
                let kill = matches!(step, Step::KillKubelet(_));
                begin(if kill { Kind::KillKubelet } else { Kind::StopKubelet }, Step::StartKubelet(role));
                node.stop_kubelet(kill).await?;
            }
            Step::StartKubelet(_) => {
                node.start_kubelet().await?;
                [Kind::StopKubelet, Kind::KillKubelet].into_iter().for_each(end);
            }
            Step::RestartKubelet(_) => self.restart_kubelet(node, role).await?,
            Step::SyncDisk(_) => faults::sync_disk(node).await?,
            Step::PowerOff(_) => {
                begin(Kind::PowerOff, Step::PowerOn(role));
                node.power_off().await?;
                // A reboot starts the kubelet and clears the firewall.
                [Kind::StopKubelet, Kind::KillKubelet].into_iter().for_each(|kind| self.end_fault(kind, node.name(), Some(&Step::StartKubelet(role))));
                [Link::Api, Link::Storage].into_iter().for_each(|to| self.end_fault(cut_kind(to), node.name(), Some(&Step::Reconnect { node: role, to })));
            }
            Step::PowerOn(_) => {
                node.power_on().await?;
                self.watch_node(node).await?;
                end(Kind::PowerOff);
                node.start_kubelet().await?;
            }
            Step::Freeze(_) => {
                begin(Kind::Freeze, Step::Thaw(role));
                faults::freeze(node).await?;
            }
            Step::Thaw(_) => node.set_frozen(false).await.map(|()| end(Kind::Freeze))?,
            Step::Cut { from, .. } => {
                begin(cut_kind(*from), Step::Reconnect { node: role, to: *from });
                faults::cut(node, *from, self.enter(role.site()).await?.cluster.api).await?;
            }
            Step::Reconnect { to, .. } => faults::reconnect(node, *to).await.map(|()| end(cut_kind(*to)))?,
            Step::TaintOutOfService(_) => {
                begin(Kind::OutOfService, Step::Untaint(role));
                self.set_out_of_service(node, role, true).await?;
            }
            Step::Untaint(_) => self.set_out_of_service(node, role, false).await.map(|()| end(Kind::OutOfService))?,
            Step::DeleteNode(_) => {
                begin(Kind::DeleteNode, Step::RestoreNode(role));
                self.global_api::<core::Node>(role.site()).await?.delete(node.name(), &Default::default()).await?;
                self.wait(Goal::NodeNotReady(node.name().into())).await?;
            }
            Step::RestoreNode(_) => {
                // A kubelet registers its node only when it starts.
                self.restart_kubelet(node, role).await?;
                self.wait(Goal::NodeReady(node.name().into())).await?;
                end(Kind::DeleteNode);
            }
            _ => bail!("it is not a step on a node"),
        }
        Ok(())
    }

    async fn restart_kubelet(&self, node: &dyn Node, role: Role) -> Result<()> {
        let cure = Step::StartKubelet(role);
        self.begin_fault(FaultKind::StopKubelet, node.name(), Some(cure.clone()));
        node.stop_kubelet(false).await?;
        node.start_kubelet().await?;
        self.end_fault(FaultKind::StopKubelet, node.name(), Some(&cure));
        Ok(())
    }

    async fn set_out_of_service(&self, node: &dyn Node, role: Role, on: bool) -> Result<()> {
        let api = self.global_api::<core::Node>(role.site()).await?;
        // The node controller changes the same list, so the patch names a version and may need another try.
        let patch = || async {
            let object = api.get(node.name()).await?;
            let mut taints = object.spec.and_then(|spec| spec.taints).unwrap_or_default();
            taints.retain(|taint| taint.key != OUT_OF_SERVICE);
            taints.extend(on.then(|| Taint { key: OUT_OF_SERVICE.into(), value: Some("nodeshutdown".into()), effect: "NoExecute".into(), time_added: None }));
            let patch = json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "spec": {"taints": taints}});
            Ok(api.patch(node.name(), &Default::default(), &Patch::Merge(patch)).await.map(drop)?)
        };
        poll_until("the taint to change", Duration::from_secs(10), patch).await
    }

    pub(super) async fn kill_process(&self, component: Component) -> Result<()> {
        let control_plane = self.rig.first().cluster.control_plane.as_ref().context("the control plane is out of reach")?;
        self.begin_fault(FaultKind::KillControlPlane, &component.to_string(), None);
        control_plane.kill(component).await?;
        self.end_fault(FaultKind::KillControlPlane, &component.to_string(), None);
        Ok(())
    }
}
