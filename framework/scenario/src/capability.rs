//! What a scenario can need of a driver or a provider.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[derive(JsonSchema)]
pub enum Capability {
    // Declared in the driver definition.
    Persistence,
    Block,
    Multipods,
    Rwx,
    ReadWriteOncePod,
    Snapshots,
    Clones,
    OnlineClones,
    Expansion,
    Ext4,
    Xfs,
    Fencing,
    FailReadsHook,
    LagStatusHook,
    // Discovered from the running driver.
    TwoNodes,
    Attach,
    NoAttach,
    Stage,
    Proxy,
    ControllerFaults,
    // Offered by the provider.
    Disrupt,
    Firewall,
    Power,
    Freeze,
    DeleteNode,
    ControlPlane,
    SecondCluster,
    /// Volquake made the cluster, so a scenario may use its nodes' own disks, and leave things there.
    OwnCluster,
    GracefulShutdown,
    /// The storage controller takes a node out of service once its fencing hook proves that the node is off.
    AutoFailover,
    /// Growing a mounted ext4 filesystem takes this privilege.
    SysResource,
}
