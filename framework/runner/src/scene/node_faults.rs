//! Faults that hit a node, and their cures.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1 as core;
use volquake_cluster::{Node, Undo, controller::report_power, faults};
use volquake_history::{Event, FaultKind as Kind, Goal, Lack, Life, Order, Pod, Supply, Timeline};
use volquake_scenario::{Capability, Link, Role, Step};

use super::Scene;

fn cut_kind(link: Link) -> Kind {
    if link == Link::Api { Kind::CutApi } else { Kind::CutStorage }
}

impl Scene<'_> {
    pub(super) async fn node_step(&self, step: &Step, role: Role) -> Result<()> {
        let (cluster, node) = (&self.enter(role.site()).await?.cluster, self.node(role).await?.as_ref());
        let name = || node.name().to_owned();
        let begin = |kind, cure, undo| self.begin_fault(kind, node.name(), Some((cure, Some(undo))));
        let end = |kind| self.end_fault(kind, node.name(), Some(step));
        let start_kubelet = &Step::StartKubelet(role);
        let kubelet_is_back = || async {
            self.end_fault(Kind::StopKubelet, node.name(), Some(start_kubelet)).await?;
            self.end_fault(Kind::KillKubelet, node.name(), Some(start_kubelet)).await
        };
        match step {
            Step::StopKubelet(_) | Step::KillKubelet(_) | Step::RestartKubelet(_) => {
                let kill = matches!(step, Step::KillKubelet(_));
                begin(
                    if kill { Kind::KillKubelet } else { Kind::StopKubelet },
                    start_kubelet.clone(),
                    Undo::RestartKubelet(name()),
                )
                .await?;
                node.stop_kubelet(kill).await?;
                if matches!(step, Step::RestartKubelet(_)) {
                    node.start_kubelet().await?;
                    kubelet_is_back().await?;
                }
                Ok(())
            }
            Step::StartKubelet(_) => {
                node.start_kubelet().await?;
                kubelet_is_back().await
            }
            Step::SyncDisk(_) => faults::sync_disk(node).await,
            Step::PowerOff(_) | Step::ShutDown(_) => {
                if let Some(reason) = node.power_caveat() {
                    self.recorder
                        .record(Event::LeftOut(Lack { capability: "true-power-loss".into(), reason: reason.into() }));
                }
                begin(Kind::PowerOff, Step::PowerOn(role), Undo::PowerOn(name())).await?;
                if matches!(step, Step::ShutDown(_)) {
                    self.shut_down(node).await?;
                }
                node.power_off().await?;
                if self.fences() {
                    begin(Kind::OutOfService, Step::Untaint(role), Undo::Untaint(name())).await?;
                    report_power(&cluster.client, node.name(), true).await?;
                }
                // A reboot starts the kubelet and clears the firewall.
                for to in [Link::Api, Link::Storage] {
                    self.end_fault(cut_kind(to), node.name(), Some(&Step::Reconnect { node: role, to })).await?;
                }
                kubelet_is_back().await
            }
            Step::PowerOn(_) => {
                if self.fences() {
                    report_power(&cluster.client, node.name(), false).await?;
                }
                node.power_on().await?;
                self.watch_node(node).await?;
                end(Kind::PowerOff).await?;
                node.start_kubelet().await
            }
            Step::Freeze(_) => {
                begin(Kind::Freeze, Step::Thaw(role), Undo::Thaw(name())).await?;
                faults::freeze(node).await
            }
            Step::Thaw(_) => {
                node.set_frozen(false).await?;
                end(Kind::Freeze).await
            }
            &Step::Cut { from: link, .. } => {
                begin(cut_kind(link), Step::Reconnect { node: role, to: link }, Undo::Reconnect(name(), link)).await?;
                faults::cut(node, link, &cluster.api).await
            }
            &Step::Reconnect { to: link, .. } => {
                faults::reconnect(node, link).await?;
                end(cut_kind(link)).await
            }
            Step::TaintOutOfService(_) => {
                begin(Kind::OutOfService, Step::Untaint(role), Undo::Untaint(name())).await?;
                faults::set_out_of_service(&cluster.client, node.name(), true).await
            }
            Step::Untaint(_) if self.fences() => {
                self.wait(Goal::InService(name())).await?;
                end(Kind::OutOfService).await
            }
            Step::Untaint(_) => {
                faults::set_out_of_service(&cluster.client, node.name(), false).await?;
                end(Kind::OutOfService).await
            }
            Step::DeleteNode(_) => {
                let saved = faults::save_node(&cluster.client, node.name()).await?;
                begin(Kind::DeleteNode, Step::RestoreNode(role), Undo::Reregister(name(), saved)).await?;
                self.global_api::<core::Node>(role.site()).await?.delete(node.name(), &Default::default()).await?;
                self.wait(Goal::NodeNotReady(name())).await
            }
            Step::RestoreNode(_) => {
                let undo =
                    self.state.lock().cures.iter().find(|(cure, _)| cure == step).and_then(|(_, undo)| undo.clone());
                let Some(Undo::Reregister(_, saved)) = undo else { bail!("the node was not deleted") };
                faults::reregister(&cluster.client, node, &saved).await?;
                self.wait(Goal::NodeReady(name())).await?;
                end(Kind::DeleteNode).await
            }
            _ => bail!("it is not a step on a node"),
        }
    }

    /// Whether the storage controller is shown which nodes are off, and so may take them out of service.
    fn fences(&self) -> bool {
        self.scenario.needs.contains(&Capability::AutoFailover)
    }

    /// The kubelet ends the node's pods, and must have their volumes unpublished before it ends the driver's.
    async fn shut_down(&self, node: &dyn Node) -> Result<()> {
        let running = |pod: &&Pod| pod.life == Life::Live && pod.node.as_deref() == Some(node.name());
        let pods = self.recorder.read(|facts| {
            let by_driver = |pod: &&Pod| facts.volumes[&pod.volume].spec.supply == Supply::Driver;
            Vec::from_iter(
                facts.pods.values().map(Timeline::latest).filter(running).map(|pod| (pod.uid.clone(), by_driver(&pod))),
            )
        });
        pods.iter().for_each(|(uid, _)| _ = self.recorder.record(Event::Order(Order::DeletePod(uid.clone()))));
        faults::begin_shutdown(node).await?;
        for (uid, _) in pods.into_iter().filter(|(_, by_driver)| *by_driver) {
            self.wait(Goal::Unpublished(uid)).await?;
        }
        faults::await_halt(node, self.rig.first().cluster.slowness).await
    }
}
