//! The steps of each fault, and their place among those of an operation.

use std::time::Duration;

use volquake_history::{Code, Hook, Method};
use volquake_scenario::{Action, Capability, Component, Link, Plugin, Role, Step, Trap, Wait, Watch};

use crate::{
    script::{Phases, Script},
    *,
};

/// For a fault that leaves nothing to wait for.
const BRIEF: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(3);

impl Script {
    pub fn with_fault(&mut self, next: &Move, Phases { ask, settle, node, writer, finish }: Phases) {
        let Pair { point, fault, .. } = next.pair;
        let (begin, end) = self.fault(next.pair, node, writer.as_ref(), &ask);
        let trap = |call, action| vec![Step::Trap(Trap { call, action, times: Some(1) })];
        let (wait, release) = (|wait| vec![Step::Wait(wait)], |call| vec![Step::Release(call)]);
        let held = |call, action| {
            [
                trap(call, action),
                ask.clone(),
                wait(Wait::Trapped(call)),
                begin.clone(),
                end.clone(),
                release(call),
                settle.clone(),
            ]
            .concat()
        };
        let outlasts = matches!(
            fault,
            Fault::LagPods | Fault::LagClaims | Fault::LagVolumes | Fault::LagNodes | Fault::LagAttachments
        );
        let steps = match point {
            Point::Before(call) => held(call, Action::Hold),
            Point::After(call) => held(call, Action::HoldReply),
            Point::During(call) => match action(fault) {
                Some(action) => [trap(call, action), ask, settle, release(call)].concat(),
                None => [
                    begin,
                    trap(call, Action::TimeOut(PATIENCE)),
                    ask,
                    wait(Wait::Answered(call)),
                    end,
                    release(call),
                    settle,
                ]
                .concat(),
            },
            Point::Retry(call) => {
                let failing = vec![Step::Trap(Trap { call, action: Action::Fail(Code::Unavailable), times: None })];
                [failing, ask, wait(Wait::Trapped(call)), begin, release(call), settle, end].concat()
            }
            Point::AtWrite(after_writes) => {
                // Only attaching and detaching make the controller write for a pod.
                self.needs.extend(
                    matches!(next.pair.operation, Operation::Start | Operation::Stop).then_some(Capability::Attach),
                );
                [vec![Step::KillController { after_writes, times: 1 }], ask, settle, vec![Step::SpareController]]
                    .concat()
            }
            Point::Throughout if outlasts => [begin, ask, settle, end].concat(),
            Point::Throughout => [begin, ask, end, settle].concat(),
            Point::Afterwards => [ask, settle, begin, end].concat(),
        };
        let shaken = self.volumes.get(&next.flavour).is_some_and(|volume| volume.shaken);
        self.steps.extend(
            steps
                .into_iter()
                .chain(finish.into_iter().filter(|step| !(shaken && matches!(step, Step::Wait(Wait::Writes(_)))))),
        );
        // No later fault may find the first node's teardown half done.
        if (next.flavour, next.pair.operation) == (Flavour::SharedRaw, Operation::Share) {
            self.rest(next.flavour);
        }
        if matches!(fault, Fault::StopKubelet | Fault::KillKubelet | Fault::DeleteNode) {
            self.expect_forgetting(next.flavour, point);
        }
    }

    /// The steps that begin it, and those that end it and wait until it is over.
    fn fault(
        &mut self,
        Pair { operation, point, fault }: Pair,
        node: Role,
        writer: Option<&String>,
        ask: &[Step],
    ) -> (Vec<Step>, Vec<Step>) {
        // Only a pod that ran before the fault can be waited for as soon as that has ended.
        let writer = writer.filter(|_| point == Point::Afterwards || operation == Operation::DeleteInUse).cloned();
        let then = |wait: fn(String) -> Wait| Vec::from_iter(writer.clone().map(wait).map(Step::Wait));
        let (lost, back) = (Step::Wait(Wait::NotReady(node)), Step::Wait(Wait::Ready(node)));
        let (brief, plugin) = (Step::Wait(Wait::Elapsed(BRIEF)), if node == Role::A { Plugin::A } else { Plugin::B });
        let at_once = |step| (vec![step], then(Wait::Writes));
        let lag = |watch| (vec![Step::LagController { watch, by: Some(BRIEF) }], vec![Step::CatchUp(watch)]);
        match fault {
            Fault::CutStorage | Fault::CutApi | Fault::Freeze | Fault::DeleteNode => self.shake(Some(node)),
            Fault::FailReads => self.shake(None),
            Fault::LagNodes | Fault::LagAttachments => drop(self.needs.insert(Capability::Attach)),
            _ => {}
        }

        let idle = Vec::from_iter((point == Point::Afterwards).then_some(brief));
        match fault {
            Fault::StopKubelet | Fault::KillKubelet => (
                vec![if fault == Fault::StopKubelet { Step::StopKubelet(node) } else { Step::KillKubelet(node) }],
                [vec![Step::StartKubelet(node)], then(Wait::Reconciled), then(Wait::Writes)].concat(),
            ),
            Fault::Reboot => (
                vec![Step::SyncDisk(node), Step::PowerOff(node)],
                [vec![Step::PowerOn(node)], then(Wait::Writes)].concat(),
            ),
            Fault::Freeze => (vec![Step::Freeze(node), lost], vec![Step::Thaw(node), back]),
            Fault::CutApi => {
                (vec![Step::Cut { node, from: Link::Api }, lost], vec![Step::Reconnect { node, to: Link::Api }, back])
            }
            Fault::CutStorage => (
                [vec![Step::Cut { node, from: Link::Storage }], idle].concat(),
                vec![Step::Reconnect { node, to: Link::Storage }],
            ),
            Fault::FailReads => {
                ([vec![Step::BackendFault(Hook::FailReads)], idle].concat(), vec![Step::HealBackend(Hook::FailReads)])
            }
            // It holds nothing up, so it stays for the later moves to meet.
            Fault::LagStatus => {
                let begin = Step::BackendFault(Hook::LagStatus);
                (Vec::from_iter((!self.steps.contains(&begin)).then_some(begin)), Vec::new())
            }
            Fault::DeleteNode => (vec![Step::DeleteNode(node)], vec![Step::RestoreNode(node)]),
            Fault::KillPod => (Vec::from_iter(writer.clone().map(Step::KillPod)), then(Wait::Writes)),
            Fault::HoldOpen => match ask {
                [Step::DeletePod(pod)] => (
                    vec![Step::HoldOpen(pod.clone())],
                    vec![Step::Wait(Wait::Answered(Method::NodeUnpublishVolume)), Step::Close(pod.clone())],
                ),
                _ => Default::default(),
            },
            Fault::KillNodePlugin => at_once(Step::KillPlugin(plugin)),
            Fault::RollNodePlugin => at_once(Step::RollPlugin(plugin)),
            Fault::KillControllerPlugin => at_once(Step::KillPlugin(Plugin::Controller)),
            Fault::RollControllerPlugin => at_once(Step::RollPlugin(Plugin::Controller)),
            Fault::KillEtcd => at_once(Step::KillProcess(Component::Etcd)),
            Fault::KillApiServer => at_once(Step::KillProcess(Component::ApiServer)),
            Fault::KillControllerManager => at_once(Step::KillProcess(Component::ControllerManager)),
            Fault::KillScheduler => at_once(Step::KillProcess(Component::Scheduler)),
            Fault::KillStorageController => at_once(Step::KillProcess(Component::StorageController)),
            Fault::LagPods => lag(Watch::Pods),
            Fault::LagClaims => lag(Watch::PersistentVolumeClaims),
            Fault::LagVolumes => lag(Watch::PersistentVolumes),
            Fault::LagNodes => lag(Watch::Nodes),
            Fault::LagAttachments => lag(Watch::VolumeAttachments),
            Fault::None
            | Fault::RepeatCall
            | Fault::OverlapCall
            | Fault::FailCall
            | Fault::DropReply
            | Fault::KillInCall => Default::default(),
        }
    }
}

/// For a fault that the proxy does to the call itself.
fn action(fault: Fault) -> Option<Action> {
    match fault {
        Fault::RepeatCall => Some(Action::Repeat),
        Fault::OverlapCall => Some(Action::Overlap),
        Fault::FailCall => Some(Action::Fail(Code::Unavailable)),
        Fault::DropReply => Some(Action::DropReply),
        Fault::KillInCall => Some(Action::KillPlugin),
        _ => None,
    }
}
