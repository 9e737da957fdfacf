//! The bugs that can be switched on.

use std::sync::LazyLock;

use strum::{Display, EnumIter, EnumString, VariantNames};

pub(crate) const VARIABLE: &str = "VOLQUAKE_DEFECT";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Defect {
    SweepCrossesSubpath,
    ReclaimWhileInUse,
    IgnoreRetain,
    NoFencing,
    AckBeforeFlush,
    FormatOnStage,
    FormatOnProbeError,
    RemoveAllOnUnpublish,
    DeleteNeighbour,
    CollectRetained,
    DuplicateOnRetry,
    LeakOnEarlyDelete,
    ForgetOnRestart,
    MountDiesWithPlugin,
    RejectRepeatStage,
    DetachFailsWithoutNode,
    HangHoldsLock,
    ZombieWriter,
    PublishUnstaged,
    RefuseDirtyLog,
    StaleBlocks,
    TrustStaleStatus,
    ReuseDeviceName,
    SnapshotReadyTooEarly,
    ExpandTruncates,
    SingleWriterNeverReleased,
    UnpublishUnstages,
    SharedAttachEvicts,
    ReadOnlyRemountsAll,
    RefuseFullVolume,
    // From here on, they are the storage controller's.
    DoubleBind,
    StuckHalfBound,
    RebindLostClaim,
    RecycleWhileInUse,
    ProtectionStaleCache,
    DetachWhileMounted,
    DanglingAttachment,
    SerialOperations,
}

/// Where a defect must show.
#[derive(Clone, Copy, Debug)]
pub struct Catch {
    /// The rule that it must break.
    pub rule: &'static str,
    /// Each of these must fail with the defect, and not without it.
    pub scenarios: &'static [&'static str],
}

impl Defect {
    pub(crate) fn is_on(self) -> bool {
        static ON: LazyLock<Option<Defect>> = LazyLock::new(|| std::env::var(VARIABLE).ok()?.parse().ok());
        *ON == Some(self)
    }

    /// Whether it is the storage controller's, and not the driver's.
    pub fn is_in_controller(self) -> bool {
        self as u8 >= Defect::DoubleBind as u8
    }

    pub fn catch(self) -> Catch {
        use Defect::*;
        let (rule, scenarios): (_, &[_]) = match self {
            SweepCrossesSubpath => ("durability", &["kubelet-restart-subpath"]),
            ReclaimWhileInUse => ("in-use", &["pvc-deleted-in-use"]),
            IgnoreRetain => ("reclaim", &["migration-delete-policy"]),
            NoFencing => ("single-writer", &["rwo-double-mount", "rwo-without-attach"]),
            AckBeforeFlush => ("durability", &["node-shutdown"]),
            FormatOnStage => ("durability", &["remount", "move-between-nodes"]),
            FormatOnProbeError => ("durability", &["backend-unreadable-at-stage"]),
            RemoveAllOnUnpublish => ("durability", &["overlapping-publish", "busy-unpublish"]),
            DeleteNeighbour => ("durability", &["delete-among-bystanders"]),
            CollectRetained => ("reclaim", &["retain-and-import"]),
            DuplicateOnRetry => ("call-order", &["create-reply-lost", "controller-killed-in-create"]),
            LeakOnEarlyDelete => ("no-leak", &["claim-deleted-in-create"]),
            ForgetOnRestart => ("no-leak", &["plugin-killed-at-each-call"]),
            MountDiesWithPlugin => ("in-use", &["node-plugin-restart"]),
            RejectRepeatStage => ("call-order", &["kubelet-restart", "every-call-twice"]),
            DetachFailsWithoutNode => ("no-leak", &["node-deleted-while-attached"]),
            HangHoldsLock => ("recovery", &["backend-cut-in-call"]),
            ZombieWriter => ("single-writer", &["frozen-node-wakes"]),
            PublishUnstaged => ("durability", &["reboot-while-staged"]),
            RefuseDirtyLog => ("recovery", &["dirty-log-ext4", "dirty-log-xfs"]),
            StaleBlocks => ("isolation", &["new-volume-is-blank"]),
            TrustStaleStatus => ("recovery", &["reattach-under-lag"]),
            ReuseDeviceName => ("isolation", &["two-attaches-under-lag"]),
            SnapshotReadyTooEarly => ("durability", &["snapshot-under-writes", "clone-under-writes", "clone-at-rest"]),
            ExpandTruncates => ("durability", &["expand-under-writes", "expand-filesystem"]),
            SingleWriterNeverReleased => ("recovery", &["read-write-once-pod"]),
            UnpublishUnstages => ("in-use", &["two-pods-one-node"]),
            SharedAttachEvicts => ("in-use", &["rwx-block"]),
            ReadOnlyRemountsAll => ("in-use", &["read-only-beside-writer"]),
            RefuseFullVolume => ("recovery", &["full-volume"]),
            DoubleBind => ("binding", &["claims-race-stale-view", "claims-race-two-controllers"]),
            StuckHalfBound => ("recovery", &["half-bound", "binding-killed-at-each-write"]),
            RebindLostClaim => ("binding", &["claim-imported-first"]),
            RecycleWhileInUse => ("in-use", &["recycle-in-use"]),
            ProtectionStaleCache => ("in-use", &["protection-race"]),
            DetachWhileMounted => ("call-order", &["pod-killed-with-no-grace"]),
            DanglingAttachment => ("no-leak", &["claim-and-pv-removed-before-pod"]),
            SerialOperations => ("recovery", &["one-detach-hangs"]),
        };
        Catch { rule, scenarios }
    }
}
