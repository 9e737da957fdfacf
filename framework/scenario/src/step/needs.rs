//! What a step touches, and what it takes.

use volquake_history::{Access, Hook, Method, Site, Supply};

use crate::*;

impl Step {
    /// All that an `if-capable` with these `needs` and `steps` takes.
    pub fn conditions(needs: &[Capability], steps: &[Step]) -> impl Iterator<Item = Capability> {
        needs.iter().copied().chain(steps.iter().flat_map(Step::needs))
    }

    /// The node that the step names.
    pub fn node(&self) -> Option<Role> {
        use Step::*;
        match self {
            StopKubelet(node)
            | KillKubelet(node)
            | StartKubelet(node)
            | RestartKubelet(node)
            | SyncDisk(node)
            | PowerOff(node)
            | ShutDown(node)
            | PowerOn(node)
            | Freeze(node)
            | Thaw(node)
            | Cut { node, .. }
            | Reconnect { node, .. }
            | TaintOutOfService(node)
            | Untaint(node)
            | DeleteNode(node)
            | RestoreNode(node)
            | StartPod(NewPod { node, .. })
            | Wait(crate::Wait::Ready(node) | crate::Wait::NotReady(node)) => Some(*node),
            KillPlugin(plugin) | RollPlugin(plugin) => plugin.node(),
            _ => None,
        }
    }

    /// The node that the step does something to, beyond running a pod there.
    pub fn disrupts(&self) -> Option<Role> {
        self.node().filter(|_| !matches!(self, Step::StartPod(_) | Step::Wait(_)))
    }

    /// Whether it needs the storage controller in a process of its own, behind the tap.
    pub fn taps_controller(&self) -> bool {
        use Step::*;
        matches!(
            self,
            KillController { .. } | LagController { .. } | StartRival | KillProcess(Component::StorageController)
        )
    }

    /// What the step cannot run without.
    pub fn needs(&self) -> Vec<Capability> {
        use Capability as C;
        let for_call = |method: &Method| match method {
            Method::ControllerPublishVolume | Method::ControllerUnpublishVolume => {
                vec![C::Proxy, C::ControllerFaults, C::Attach]
            }
            Method::NodeStageVolume | Method::NodeUnstageVolume => vec![C::Proxy, C::Stage],
            _ if method.is_node_call() => vec![C::Proxy],
            _ => vec![C::Proxy, C::ControllerFaults],
        };
        let when = |condition: bool, capability| condition.then_some(capability);
        let mut needs = match self {
            Step::Claim(claim) => [
                when(claim.block, C::Block),
                when(claim.access == Access::ReadWriteMany, C::Rwx),
                when(claim.access == Access::ReadWriteOncePod, C::ReadWriteOncePod),
                when(claim.fs == Some(Filesystem::Ext4), C::Ext4),
                when(claim.fs == Some(Filesystem::Xfs), C::Xfs),
                when(claim.clone_of.is_some(), C::Clones),
                when(claim.class == Supply::HostPath, C::ControlPlane),
            ]
            .into_iter()
            .flatten()
            .collect(),
            Step::Import(Import { cluster: Site::Second, .. }) => vec![C::SecondCluster],
            Step::Snapshot { .. } => vec![C::Snapshots],
            Step::Expand(_) => vec![C::Expansion],
            Step::StartPod(NewPod { stateful_set: true, .. }) => vec![C::TwoNodes],
            Step::PowerOff(_) => vec![C::Power],
            Step::Freeze(_) => vec![C::Freeze],
            Step::DeleteNode(_) => vec![C::DeleteNode],
            Step::ShutDown(_) => vec![C::Power, C::GracefulShutdown, C::Proxy],
            Step::Pv(pv) => [C::OwnCluster].into_iter().chain(when(pv.recycle, C::ControlPlane)).collect(),
            Step::Flood(_) => vec![C::OwnCluster],
            Step::KillProcess(_) | Step::Obstruct(_) => vec![C::ControlPlane],
            _ if self.taps_controller() => vec![C::ControlPlane],
            Step::Cut { .. } => vec![C::Firewall],
            Step::KillPlugin(Plugin::Controller) | Step::RollPlugin(Plugin::Controller) => {
                vec![C::Proxy, C::ControllerFaults]
            }
            Step::KillPlugin(_) | Step::RollPlugin(_) | Step::Wait(Wait::Reconciled(_)) => vec![C::Proxy],
            Step::BackendFault(Hook::FailReads) => vec![C::FailReadsHook, C::ControllerFaults, C::Disrupt],
            Step::BackendFault(Hook::LagStatus) => vec![C::LagStatusHook, C::ControllerFaults, C::Disrupt],
            Step::Trap(Trap { call, .. }) | Step::Wait(Wait::Answered(call) | Wait::Hindered(call)) => for_call(call),
            _ => Vec::new(),
        };
        needs.extend(when(self.disrupts().is_some() || needs.contains(&C::Proxy), C::Disrupt));
        needs.extend(when(self.node() == Some(Role::B), C::TwoNodes));
        needs.extend(when(self.node() == Some(Role::Second), C::SecondCluster));
        needs
    }
}
