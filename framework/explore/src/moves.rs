//! What plans are made of.

use std::fmt;

use strum::{Display, EnumIter, IntoEnumIterator};
use volquake_history::Method::{self, *};

/// A plan has one volume of each flavour at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Flavour {
    Plain,
    SubPath,
    Xfs,
    Raw,
    Retained,
    OnePod,
    SharedRaw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Operation {
    /// A pod just goes on writing.
    Write,
    Create,
    /// The claim is deleted while its volume is being made.
    Abandon,
    /// A pod starts on a volume that has data.
    Start,
    Stop,
    ForceStop,
    /// A pod ends, and the next starts on the same node.
    Restart,
    Move,
    /// A second pod joins the first, which then ends.
    Share,
    /// A writer joins a reader.
    ShareReadOnly,
    Fill,
    Expand,
    Snapshot,
    Clone,
    /// A retained volume is then imported again.
    Delete,
    DeleteInUse,
    DeletePvFirst,
    FailOverOff,
    FailOverCut,
    FailOverFrozen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    None,
    RepeatCall,
    OverlapCall,
    FailCall,
    DropReply,
    KillInCall,
    StopKubelet,
    KillKubelet,
    Reboot,
    Freeze,
    CutApi,
    CutStorage,
    DeleteNode,
    KillPod,
    HoldOpen,
    KillNodePlugin,
    RollNodePlugin,
    KillControllerPlugin,
    RollControllerPlugin,
    FailReads,
    LagStatus,
    KillEtcd,
    KillApiServer,
    KillControllerManager,
    KillScheduler,
    KillStorageController,
    LagPods,
    LagClaims,
    LagVolumes,
    LagNodes,
    LagAttachments,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    /// The fault stands while the operation is asked for.
    Throughout,
    /// The call is held back from the driver meanwhile.
    Before(Method),
    During(Method),
    /// The driver's answer is held back meanwhile.
    After(Method),
    /// The call has failed, and the fault stands until a repeat of it has had its effect.
    Retry(Method),
    /// After that many writes of the storage controller.
    AtWrite(usize),
    /// Once the operation has had its effect.
    Afterwards,
}

/// A state and a fault: the unit of coverage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub operation: Operation,
    pub point: Point,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Move {
    pub flavour: Flavour,
    pub pair: Pair,
}

impl Flavour {
    pub fn is_raw(self) -> bool {
        matches!(self, Flavour::Raw | Flavour::SharedRaw)
    }

    /// Whether the operation means something else for this flavour than for a plain volume.
    pub(crate) fn alters(self, operation: Operation) -> bool {
        use Operation::*;
        match self {
            Flavour::Plain => false,
            Flavour::SubPath => matches!(operation, Stop | ForceStop),
            Flavour::Xfs | Flavour::Raw => matches!(operation, Expand | Clone),
            Flavour::Retained => matches!(operation, Delete | DeleteInUse),
            Flavour::OnePod => matches!(operation, Restart | Move),
            Flavour::SharedRaw => operation == Share,
        }
    }
}

impl Operation {
    /// The calls that it is sure to cause, given a driver that has them.
    fn calls(self) -> &'static [Method] {
        match self {
            Operation::Create | Operation::Clone => &[CreateVolume],
            Operation::Start => &[ControllerPublishVolume, NodeStageVolume, NodePublishVolume],
            Operation::Stop => &[NodeUnpublishVolume, NodeUnstageVolume, ControllerUnpublishVolume],
            Operation::Move => &[ControllerUnpublishVolume, ControllerPublishVolume],
            Operation::Expand => &[ControllerExpandVolume],
            Operation::Snapshot => &[CreateSnapshot],
            Operation::Delete => &[DeleteVolume],
            _ => &[],
        }
    }

    /// How many writes the storage controller is sure to make for it, whatever the driver.
    fn writes(self) -> usize {
        match self {
            Operation::Create => 4,
            Operation::Delete => 2,
            _ => 0,
        }
    }

    /// Whether it is asked for through the API alone, so that its node may be down meanwhile.
    fn is_remote(self) -> bool {
        use Operation::*;
        matches!(self, Create | Start | Stop | ForceStop | Move | Delete | DeleteInUse | Expand | Snapshot)
    }

    pub fn fails_over(self) -> bool {
        matches!(self, Operation::FailOverOff | Operation::FailOverCut | Operation::FailOverFrozen)
    }
}

impl Pair {
    pub fn calm(operation: Operation) -> Pair {
        Pair { operation, point: Point::Afterwards, fault: Fault::None }
    }

    /// Every pair that makes sense, whatever the driver and the provider can do.
    pub fn all() -> Vec<Pair> {
        let of = |operation: Operation| {
            let at_calls = operation
                .calls()
                .iter()
                .flat_map(|&call| [Point::Before, Point::During, Point::After, Point::Retry].map(|point| point(call)));
            let at_writes =
                (1..=if matches!(operation, Operation::Start | Operation::Stop) { 2 } else { operation.writes() })
                    .map(Point::AtWrite);
            let points = [Point::Throughout, Point::Afterwards].into_iter().chain(at_calls).chain(at_writes);
            points.flat_map(move |point| Fault::iter().map(move |fault| Pair { operation, point, fault }))
        };
        Operation::iter().flat_map(of).filter(Pair::makes_sense).collect()
    }

    pub(crate) fn makes_sense(&self) -> bool {
        use {Fault as F, Operation as O, Point::*};
        let Pair { operation, point, fault } = *self;
        let at_rest = point == Afterwards && matches!(operation, O::Write | O::DeleteInUse | O::Delete | O::Share);
        let held = matches!(point, Before(_) | After(_));
        let asked = point == Throughout && operation.is_remote();
        match fault {
            F::None => point == Afterwards,
            F::RepeatCall | F::OverlapCall | F::FailCall | F::DropReply | F::KillInCall => matches!(point, During(_)),
            F::StopKubelet | F::KillKubelet => at_rest || held || asked,
            F::Reboot | F::Freeze | F::CutApi => {
                at_rest || held || asked && matches!(operation, O::Stop | O::ForceStop | O::Move)
            }
            F::CutStorage | F::FailReads => {
                point == Afterwards && operation == O::Write || point == During(NodeStageVolume)
            }
            F::DeleteNode => match operation {
                O::Write => point == Afterwards,
                O::Stop => held || point == Retry(ControllerUnpublishVolume),
                _ => point == Retry(DeleteVolume),
            },
            F::KillPod => point == Afterwards && matches!(operation, O::Write | O::DeleteInUse),
            F::HoldOpen => point == Throughout && operation == O::Stop,
            F::KillNodePlugin | F::RollNodePlugin | F::KillControllerPlugin | F::RollControllerPlugin => {
                at_rest || held
            }
            F::LagStatus => {
                point == Throughout
                    && matches!(operation, O::Create | O::Start | O::Stop | O::Restart | O::Move | O::Delete)
            }
            F::KillEtcd | F::KillApiServer | F::KillControllerManager | F::KillScheduler => {
                held || at_rest && operation == O::Write
            }
            F::KillStorageController => held || matches!(point, AtWrite(_)),
            // Only a watch that the operation is sure to reach.
            F::LagPods => {
                point == Throughout && matches!(operation, O::Start | O::Stop | O::ForceStop | O::Restart | O::Move)
            }
            F::LagNodes | F::LagAttachments => {
                point == Throughout && matches!(operation, O::Start | O::Stop | O::Restart | O::Move)
            }
            F::LagClaims | F::LagVolumes => point == Throughout && matches!(operation, O::Create | O::Delete),
        }
    }
}

impl Move {
    pub fn makes_sense(&self) -> bool {
        let Move { flavour, pair: Pair { operation, point, fault } } = *self;
        let needs_files = matches!(operation, Operation::Fill | Operation::ShareReadOnly)
            || matches!((fault, operation), (Fault::HoldOpen, _) | (Fault::FailReads, Operation::Start));
        let needs_two_pods = matches!(operation, Operation::Share | Operation::ShareReadOnly);
        let needs_delete_call = operation == Operation::Delete
            && matches!(point, Point::Before(_) | Point::During(_) | Point::After(_) | Point::Retry(_));
        let needs_reclaim = needs_delete_call || matches!(operation, Operation::Abandon | Operation::DeletePvFirst);
        match flavour {
            Flavour::Raw => !needs_files,
            // It is attached to the next node with no wait for the last.
            Flavour::SharedRaw => !needs_files && operation != Operation::Move && !operation.fails_over(),
            Flavour::OnePod => !needs_two_pods,
            Flavour::Retained => !needs_reclaim,
            _ => true,
        }
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Pair { operation, point, fault } = self;
        match point {
            _ if *fault == Fault::None => write!(f, "{operation}"),
            Point::Throughout => write!(f, "{fault} throughout {operation}"),
            Point::Before(call) => write!(f, "{fault} before the {call} of {operation}"),
            Point::During(call) => write!(f, "{fault} during the {call} of {operation}"),
            Point::After(call) => write!(f, "{fault} after the {call} of {operation}"),
            Point::Retry(call) => write!(f, "{fault} at the retry of the {call} of {operation}"),
            Point::AtWrite(number) => write!(f, "{fault} at write {number} of {operation}"),
            Point::Afterwards => write!(f, "{fault} after {operation}"),
        }
    }
}
