//! Upstream's DriverDefinition, the file of `e2e.test -storage.testdriver`, with our additions under `Volquake`.

mod field;
mod read;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use serde_json::Value;

use crate::Capability;
use volquake_history::Hook;

#[derive(Clone, Debug, PartialEq)]
pub struct DriverDefinition {
    /// A display name. It is the provisioner only for a class `FromName`.
    pub name: String,
    pub storage_class: ClassSource,
    pub snapshot_class: Option<ClassSource>,
    /// Upstream's names, each with the value that the file gives it.
    pub capabilities: BTreeMap<&'static str, bool>,
    pub min_bytes: u64,
    pub max_bytes: Option<u64>,
    pub filesystems: BTreeSet<String>,
    pub required_mount_options: BTreeSet<String>,
    pub required_access_modes: BTreeSet<String>,
    /// The only node that may run test pods.
    pub client_node: Option<String>,
    pub timeouts: Timeouts,

    pub fencing: bool,
    /// Whether a volume can be cloned while it is in use, which Kubernetes does not ask for.
    pub online_clones: bool,
    /// Whether two clusters that each have the driver see the same volumes.
    pub shared_backend: bool,
    pub pods: PodSelector,
    /// Paths of the driver's sockets inside its containers, where their arguments do not show them.
    pub sockets: BTreeSet<String>,
    pub list_volumes: Option<HostCommand>,
    /// The commands that start and stop each backend fault.
    pub hooks: BTreeMap<Hook, [HostCommand; 2]>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClassSource {
    FromName,
    FromFile(Value),
    Existing(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSelector {
    pub namespace: Option<String>,
    pub labels: Option<String>,
}

/// A command that runs where Volquake does, in the definition's folder.
#[derive(Clone, Debug, PartialEq)]
pub struct HostCommand {
    pub argv: Vec<String>,
    pub folder: PathBuf,
}

/// The time-outs that scenarios use, by upstream's names.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeouts {
    pub pod_start: Duration,
    pub pod_delete: Duration,
    pub claim_provision: Duration,
    pub data_source_provision: Duration,
    pub pv_reclaim: Duration,
    pub pv_delete: Duration,
    pub snapshot_create: Duration,
    pub snapshot_delete: Duration,
    pub node_not_ready: Duration,
}

impl DriverDefinition {
    pub fn declares(&self, capability: &str) -> bool {
        self.capabilities.get(capability) == Some(&true)
    }

    /// Why the definition rules a capability out, if it does.
    pub fn lacks(&self, capability: Capability) -> Option<String> {
        let upstream = |name: &str| (!self.declares(name)).then(|| format!("the driver does not declare {name}"));
        let filesystem =
            |name: &str| (!self.filesystems.contains(name)).then(|| format!("SupportedFsType does not list {name}"));
        let hook = |hook: Hook| {
            (!self.hooks.contains_key(&hook)).then(|| format!("the definition has no {hook:?} under Volquake.Hooks"))
        };
        match capability {
            Capability::Persistence => upstream("persistence"),
            Capability::Block => upstream("block"),
            Capability::Multipods => upstream("multipods"),
            Capability::Rwx => upstream("RWX"),
            Capability::ReadWriteOncePod => upstream("readWriteOncePod"),
            Capability::Clones => upstream("pvcDataSource"),
            Capability::Snapshots => upstream("snapshotDataSource")
                .or_else(|| self.snapshot_class.is_none().then(|| "the definition has no SnapshotClass".into())),
            // Upstream takes online expansion for granted unless it is denied.
            Capability::Expansion => upstream("controllerExpansion")
                .or_else(|| self.capabilities.contains_key("onlineExpansion").then(|| upstream("onlineExpansion"))?),
            Capability::OnlineClones => {
                (!self.online_clones).then(|| "the driver does not declare Volquake.OnlineClones".into())
            }
            Capability::Ext4 => filesystem("ext4"),
            Capability::Xfs => filesystem("xfs"),
            Capability::Fencing => {
                (!self.fencing).then(|| "the driver does not declare Volquake.Fencing, so fencing is untested".into())
            }
            Capability::FailReadsHook => hook(Hook::FailReads),
            Capability::LagStatusHook => hook(Hook::LagStatus),
            Capability::TwoNodes => self.client_node.as_ref().map(|node| format!("ClientNodeName allows only {node}")),
            _ => None,
        }
    }
}
