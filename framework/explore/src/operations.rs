//! The steps of each operation.

use volquake_history::Method;
use volquake_scenario::{Action, Capability, Import, Link, NewClaim, NewPod, Role, Step, Trap, Wait};

use crate::{
    script::{Phases, Script, Volume, other},
    *,
};

impl Script {
    /// Writes the steps that prepare for it, and returns its own.
    pub fn operation(&mut self, flavour: Flavour, operation: Operation) -> Phases {
        use Operation::*;
        match operation {
            Create => {
                let claim = self.create(flavour);
                let bound = Step::Wait(Wait::Bound(self.volume(flavour).name.clone()));
                Phases { ask: vec![claim], settle: vec![bound], ..Phases::default() }
            }
            Abandon => {
                let (claim, call) = (self.new_claim(flavour), Method::CreateVolume);
                let name = claim.name.clone();
                let held = [
                    Step::Trap(Trap { call, action: Action::HoldReply, times: Some(1) }),
                    Step::Claim(claim),
                    Step::Wait(Wait::Trapped(call)),
                ];
                Phases {
                    ask: held.into(),
                    settle: vec![Step::DeleteClaim(name), Step::Release(call)],
                    ..Phases::default()
                }
            }
            Start => {
                self.rest(flavour);
                let node = self.volume(flavour).node;
                self.start(flavour, node, Vec::new())
            }
            Move => {
                // With no attach step, nothing makes the new pod wait for the old one.
                self.needs.insert(Capability::Attach);
                let (pod, node) = (self.run(flavour), self.volume(flavour).node);
                Phases { node, writer: None, ..self.start(flavour, other(node), vec![Step::DeletePod(pod)]) }
            }
            Stop | ForceStop => {
                let pod = self.run(flavour);
                let Volume { name, node, .. } = self.volume(flavour).clone();
                self.volume(flavour).pod = None;
                let ask = vec![if operation == Stop {
                    Step::DeletePod(pod.clone())
                } else {
                    Step::ForceDeletePod(pod.clone())
                }];
                let settle = vec![Step::Wait(Wait::CleanedUp(pod)), Step::Wait(Wait::Unstaged(name))];
                Phases { ask, settle, node, ..Phases::default() }
            }
            Restart => {
                let pod = self.run(flavour);
                let Volume { name, node, .. } = self.volume(flavour).clone();
                let successor = Step::StartPod(self.new_pod(flavour, node));
                Phases {
                    settle: vec![Step::StopPod(pod), Step::Wait(Wait::Unstaged(name)), successor],
                    node,
                    ..Phases::default()
                }
            }
            Delete | DeleteInUse | DeletePvFirst => self.delete(flavour, operation),
            FailOverOff | FailOverCut | FailOverFrozen => self.fail_over(flavour, operation),
            ShareReadOnly => {
                self.needs.insert(Capability::Multipods);
                self.rest(flavour);
                let node = self.volume(flavour).node;
                let (reader, writer) =
                    (NewPod { read_only: true, ..self.new_pod(flavour, node) }, self.new_pod(flavour, node));
                let finish = vec![Step::StopPod(reader.name.clone())];
                Phases {
                    settle: vec![Step::StartPod(reader), Step::StartPod(writer)],
                    node,
                    finish,
                    ..Phases::default()
                }
            }
            Write | Share | Fill | Expand | Snapshot | Clone => self.under_writes(flavour, operation),
        }
    }

    fn start(&mut self, flavour: Flavour, node: Role, mut ask: Vec<Step>) -> Phases {
        let pod = NewPod { background: true, ..self.new_pod(flavour, node) };
        let (settle, writer) = (vec![Step::Wait(Wait::Writes(pod.name.clone()))], Some(pod.name.clone()));
        ask.push(Step::StartPod(pod));
        Phases { ask, settle, node, writer, finish: Vec::new() }
    }

    fn under_writes(&mut self, flavour: Flavour, operation: Operation) -> Phases {
        let pod = self.run(flavour);
        let Volume { name, node, .. } = self.volume(flavour).clone();
        let mut phases = Phases { node, writer: Some(pod.clone()), ..Phases::default() };
        match operation {
            Operation::Share => {
                self.needs.insert(Capability::Multipods);
                let second = self.new_pod(flavour, if flavour == Flavour::SharedRaw { other(node) } else { node });
                phases.finish = vec![Step::StopPod(pod), Step::Wait(Wait::Writes(second.name.clone()))];
                phases.settle = vec![Step::StartPod(second)];
            }
            Operation::Fill => {
                self.steps.push(Step::Fill(pod));
                self.rest(flavour);
                phases.finish = vec![Step::Free(self.run(flavour))];
            }
            Operation::Expand => {
                self.needs.extend((!flavour.is_raw() && flavour != Flavour::Xfs).then_some(Capability::SysResource));
                (phases.ask, phases.settle) =
                    (vec![Step::Expand(name.clone())], vec![Step::Wait(Wait::Expanded(name))]);
            }
            Operation::Snapshot | Operation::Clone => {
                self.volume(flavour).copied = true;
                let copy = NewClaim { fs: None, ..self.new_claim(flavour) };
                phases.finish = vec![Step::Verify(copy.name.clone()), Step::Wait(Wait::Unstaged(copy.name.clone()))];
                if operation == Operation::Clone {
                    self.needs.insert(Capability::OnlineClones);
                    phases.settle = vec![Step::Wait(Wait::Bound(copy.name.clone()))];
                    phases.ask = vec![Step::Claim(NewClaim { clone_of: Some(name), ..copy })];
                } else {
                    let snapshot = self.name("snapshot");
                    phases.ask = vec![Step::Snapshot { name: snapshot.clone(), volume: name }];
                    phases.settle = vec![Step::Claim(NewClaim { restore: Some(snapshot), ..copy })];
                }
            }
            _ => {}
        }
        phases
    }

    fn delete(&mut self, flavour: Flavour, operation: Operation) -> Phases {
        if self.volumes.get(&flavour).is_some_and(|volume| volume.copied) {
            let claim = self.create(flavour);
            self.steps.push(claim);
        }
        let writer = (operation == Operation::DeleteInUse).then(|| self.run(flavour));
        writer.is_none().then(|| self.rest(flavour));
        let Volume { name, node, .. } = self.volumes.remove(&flavour).expect("it was just made");
        let mut ask = Vec::from_iter((operation == Operation::DeletePvFirst).then(|| Step::DeletePv(name.clone())));
        ask.push(Step::DeleteClaim(name.clone()));
        let (mut end, mut finish) = (vec![Step::Wait(Wait::Reclaimed(name.clone()))], Vec::new());
        if flavour == Flavour::Retained {
            self.steps.push(Step::Export(name.clone()));
            end = [Wait::Released(name.clone()), Wait::Unstaged(name.clone())].map(Step::Wait).into();
            end.push(Step::DeletePv(name.clone()));
            let import = Import { volume: name.clone(), cluster: Default::default(), as_is: false, claim_only: false };
            finish = vec![Step::Import(import), Step::Wait(Wait::Bound(name.clone()))];
            self.volumes.insert(flavour, Volume { name, node, written: true, ..Volume::default() });
        }
        match writer {
            None => Phases { ask, settle: end, node, writer, finish },
            Some(pod) => {
                let finish = [vec![Step::StopPod(pod.clone())], end, finish].concat();
                Phases { ask, settle: vec![Step::Wait(Wait::Writes(pod.clone()))], node, writer: Some(pod), finish }
            }
        }
    }

    /// Only a node that is off may be failed over with no fencing.
    fn fail_over(&mut self, flavour: Flavour, operation: Operation) -> Phases {
        let (pod, node) = (self.run(flavour), self.volume(flavour).node);
        let (fault, cure) = match operation {
            Operation::FailOverOff => (vec![Step::SyncDisk(node), Step::PowerOff(node)], Step::PowerOn(node)),
            Operation::FailOverCut => {
                (vec![Step::Cut { node, from: Link::Api }], Step::Reconnect { node, to: Link::Api })
            }
            _ => (vec![Step::Freeze(node)], Step::Thaw(node)),
        };
        self.needs.extend(
            [Capability::Attach]
                .into_iter()
                .chain((operation != Operation::FailOverOff).then_some(Capability::Fencing)),
        );
        let successor = Step::StartPod(self.new_pod(flavour, other(node)));
        let taking_over = [
            Step::Wait(Wait::NotReady(node)),
            Step::TaintOutOfService(node),
            Step::ForceDeletePod(pod.clone()),
            successor,
        ];
        let mut finish = vec![cure, Step::Wait(Wait::CleanedUp(pod))];
        // The taint evicts the node's other pods too.
        for volume in self.volumes.values_mut().filter(|volume| volume.node == node) {
            let evicted = volume.pod.take().map(|pod| [Wait::CleanedUp(pod), Wait::Unstaged(volume.name.clone())]);
            finish.extend(evicted.into_iter().flatten().map(Step::Wait));
        }
        finish.extend([Step::Untaint(node), Step::Wait(Wait::Ready(node))]);
        Phases { ask: fault, settle: taking_over.into(), node, writer: None, finish }
    }
}
