//! Faults that hit the driver, its calls or its backend.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use volquake_history::{Event, FaultKind, Goal, Hook, Lack, Method};
use volquake_scenario::{Plugin, Step, Trap};

use super::Scene;
use volquake_cluster::ignore_missing;

impl Scene<'_> {
    /// Kills the plugin's process, or deletes its pod as a rolling update does. Returns once it listens again.
    pub(super) async fn restart_plugin(&self, plugin: Plugin, kind: FaultKind) -> Result<()> {
        let post = self.rig.first();
        let mut lines = post.lines.current();
        // A controller that is part of the node plugin is taken to be node `a`'s.
        if plugin.node().is_some() || lines.iter().all(|line| line.pod.in_daemon_set) {
            let node = self.node(plugin.node().unwrap_or_default()).await?.name();
            lines.retain(|line| line.node == node);
        }
        // A node plugin is in a DaemonSet and a controller plugin is not, unless one pod is both.
        let apart = |line: &crate::calls::Line| line.pod.in_daemon_set == plugin.node().is_some();
        if lines.iter().any(apart) {
            lines.retain(apart);
        }
        ensure!(!lines.is_empty(), "the driver has no such plugin");

        let target = lines[0].pod.name.clone();
        let after = self.begin_fault(kind, &target, None).await?;
        for line in &lines {
            if kind == FaultKind::KillPlugin {
                line.kill_plugin();
            } else {
                let pods = Api::<Pod>::namespaced(post.cluster.client.clone(), &line.pod.namespace);
                ignore_missing(pods.delete(&line.pod.name, &Default::default()).await)?;
            }
        }
        self.wait(Goal::PluginsUp { count: lines.len(), after }).await?;
        self.wait(Goal::DriverReady(post.pod_count)).await?;
        self.end_fault(kind, &target, None).await
    }

    async fn run_hook(&self, hook: Hook, stop: bool) -> Result<()> {
        let commands = self.definition().hooks.get(&hook).context("the driver has no such hook")?;
        self.rig.run(&commands[usize::from(stop)]).await.map(drop)
    }

    pub(super) async fn backend_fault(&self, hook: Hook) -> Result<()> {
        // A backend of ours ends with its lab, and its faults with it.
        let stop =
            self.definition().hooks.get(&hook).map(|[_, stop]| stop).filter(|_| self.rig.subject.backend.is_none());
        let undo = stop.map(|stop| crate::subject::for_clean_up(stop, &self.rig.first().cluster.kubeconfig));
        self.begin_fault(FaultKind::Backend, &hook.to_string(), Some((Step::HealBackend(hook), undo))).await?;
        self.run_hook(hook, false).await
    }

    pub(super) async fn heal_backend(&self, hook: Hook) -> Result<()> {
        self.run_hook(hook, true).await?;
        self.end_fault(FaultKind::Backend, &hook.to_string(), Some(&Step::HealBackend(hook))).await
    }

    /// A hook that lets the call succeed has not worked. A cut that does shows only that the driver needs no network.
    pub(super) async fn await_hindrance(&self, method: Method) -> Result<()> {
        let after = self.last_fault(|_| true);
        self.wait(Goal::Answered { method, after }).await?;
        let (unhindered, by_hook) = self.recorder.read(|facts| {
            let mut answered =
                facts.calls.iter().filter(|call| call.at > after && call.call.method == method && call.reply.is_some());
            (
                answered.all(|call| call.succeeded().is_some()),
                facts.active_faults().any(|fault| fault.kind == FaultKind::Backend),
            )
        });
        ensure!(!(unhindered && by_hook), "{method} succeeded, so the backend's hook had no effect");
        if unhindered {
            let reason =
                format!("{method} succeeded in spite of the fault, so the driver's handling of a failure is untested");
            self.recorder.record(Event::LeftOut(Lack { capability: "network-storage".into(), reason }));
        }
        Ok(())
    }

    pub(super) async fn set_trap(&self, trap: &Trap) -> Result<()> {
        self.begin_fault(FaultKind::Trap, &trap.call.to_string(), Some((Step::Release(trap.call), None))).await?;
        self.traps.set(trap.clone());
        Ok(())
    }

    pub(super) fn trapped(&self, method: Method) -> Goal {
        let after = self.last_fault(|fault| fault.kind == FaultKind::Trap && fault.target == method.to_string());
        Goal::Trapped { method, after }
    }

    /// A trap that never catches a call is a fault that did not take effect, so this waits for one.
    pub(super) async fn release_trap(&self, method: Method) -> Result<()> {
        self.wait(self.trapped(method)).await?;
        self.traps.release(method);
        self.end_fault(FaultKind::Trap, &method.to_string(), Some(&Step::Release(method))).await
    }
}
