//! From moves to steps. A move first makes whatever it needs, and ends with nothing held up and its effects waited for.

use std::collections::{BTreeMap, BTreeSet};

use volquake_history::{Access, Hazard, Method, Policy};
use volquake_scenario::{Capability, Filesystem, NewClaim, NewPod, Role, Scenario, Step, Wait};

use crate::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub moves: Vec<Move>,
    /// How many of its last steps are left out. The end of every scenario heals what they would have.
    pub trimmed: usize,
    /// The places of the waits that are left out.
    pub hurried: BTreeSet<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Volume {
    pub name: String,
    pub pod: Option<String>,
    /// Where its pod runs, or last ran.
    pub node: Role,
    pub written: bool,
    /// A fault may have made its pod's filesystem read-only, as is lawful.
    pub shaken: bool,
    /// A driver may refuse to delete the source of a copy.
    pub copied: bool,
}

#[derive(Default)]
pub(crate) struct Script {
    pub steps: Vec<Step>,
    pub needs: BTreeSet<Capability>,
    pub known: Option<Hazard>,
    pub volumes: BTreeMap<Flavour, Volume>,
    names: usize,
}

/// An operation's steps, around which a fault is placed.
#[derive(Default)]
pub(crate) struct Phases {
    /// They never wait for a call.
    pub ask: Vec<Step>,
    pub settle: Vec<Step>,
    /// The node that it concerns, with the pod that writes there once it has settled.
    pub node: Role,
    pub writer: Option<String>,
    pub finish: Vec<Step>,
}

pub(crate) fn other(node: Role) -> Role {
    if node == Role::A { Role::B } else { Role::A }
}

impl Plan {
    pub fn of(moves: Vec<Move>) -> Self {
        Plan { moves, trimmed: 0, hurried: BTreeSet::new() }
    }

    /// The script, and the number of steps before each move.
    fn write(&self) -> (Script, Vec<usize>) {
        let (mut script, mut starts) = (Script::default(), Vec::new());
        for next in &self.moves {
            starts.push(script.steps.len());
            let phases = script.operation(next.flavour, next.pair.operation);
            script.with_fault(next, phases);
        }
        script.steps.truncate(script.steps.len().saturating_sub(self.trimmed).max(1));
        let mut places = 0..;
        script.steps.retain(|_| places.next().is_some_and(|place| !self.hurried.contains(&place)));
        (script, starts)
    }

    /// The places of the waits that it still has.
    pub(crate) fn waits(&self) -> Vec<usize> {
        let steps = Plan { hurried: BTreeSet::new(), ..self.clone() }.write().0.steps.into_iter().enumerate();
        let waits = steps.filter(|(place, step)| matches!(step, Step::Wait(_)) && !self.hurried.contains(place));
        waits.map(|(place, _)| place).collect()
    }

    pub fn steps(&self) -> usize {
        self.write().0.steps.len()
    }

    /// The same, ending after that many steps.
    pub(crate) fn cut(&self, steps: usize) -> Plan {
        let (script, starts) = Plan::of(self.moves.clone()).write();
        let mut kept =
            (0..script.steps.len().saturating_sub(self.trimmed)).filter(|place| !self.hurried.contains(place));
        let Some(end) = kept.nth(steps.max(1)) else { return self.clone() };
        let moves = starts.partition_point(|start| *start < end);
        Plan {
            moves: self.moves[..moves].to_vec(),
            trimmed: starts.get(moves).unwrap_or(&script.steps.len()) - end,
            hurried: self.hurried.range(..end).copied().collect(),
        }
    }

    pub fn scenario(&self, name: &str) -> Scenario {
        let (Script { steps, needs, known, .. }, _) = self.write();
        let title =
            Vec::from_iter(self.moves.iter().map(|next| format!("{} ({})", next.pair, next.flavour))).join(", ");
        let (name, tags, needs) = (name.into(), vec!["Disruptive".into()], needs.into_iter().collect());
        Scenario { name, title, tags, needs, known, steps, ..Scenario::default() }
    }
}

impl Script {
    pub fn name(&mut self, kind: impl std::fmt::Display) -> String {
        self.names += 1;
        format!("{kind}-{}", self.names)
    }

    pub fn volume(&mut self, flavour: Flavour) -> &mut Volume {
        self.volumes.get_mut(&flavour).expect("an operation makes its volume first")
    }

    pub fn new_claim(&mut self, flavour: Flavour) -> NewClaim {
        let access = match flavour {
            Flavour::OnePod => Access::ReadWriteOncePod,
            Flavour::SharedRaw => Access::ReadWriteMany,
            _ => Access::ReadWriteOnce,
        };
        NewClaim {
            name: self.name(flavour),
            block: flavour.is_raw(),
            access,
            fs: (flavour == Flavour::Xfs).then_some(Filesystem::Xfs),
            policy: if flavour == Flavour::Retained { Policy::Retain } else { Policy::Delete },
            ..NewClaim::default()
        }
    }

    /// The last volume of that flavour rests until the end, and is read back then.
    pub fn create(&mut self, flavour: Flavour) -> Step {
        self.volumes.contains_key(&flavour).then(|| self.rest(flavour));
        let claim = self.new_claim(flavour);
        self.volumes.insert(flavour, Volume { name: claim.name.clone(), ..Volume::default() });
        Step::Claim(claim)
    }

    /// It becomes the volume's writer.
    pub fn new_pod(&mut self, flavour: Flavour, node: Role) -> NewPod {
        let name = self.name("pod");
        let volume = self.volume(flavour);
        (volume.pod, volume.node, volume.written, volume.shaken) = (Some(name.clone()), node, true, false);
        NewPod { name, volume: volume.name.clone(), node, sub_path: flavour == Flavour::SubPath, ..NewPod::default() }
    }

    /// Has a sound pod write to the volume, and returns its name.
    pub fn run(&mut self, flavour: Flavour) -> String {
        match self.volumes.get(&flavour) {
            Some(Volume { pod: Some(pod), shaken: false, .. }) => return pod.clone(),
            Some(_) => self.rest(flavour),
            None => {
                let claim = self.create(flavour);
                self.steps.push(claim);
            }
        }
        let node = self.volume(flavour).node;
        let pod = self.new_pod(flavour, node);
        self.steps.push(Step::StartPod(pod.clone()));
        pod.name
    }

    /// Leaves the volume with data, and on no node.
    pub fn rest(&mut self, flavour: Flavour) {
        if self.volumes.get(&flavour).is_none_or(|volume| !volume.written) {
            self.volumes.entry(flavour).and_modify(|volume| volume.written = true);
            self.run(flavour);
        }
        let volume = self.volume(flavour);
        let (pod, name) = (volume.pod.take(), volume.name.clone());
        self.steps
            .extend(pod.into_iter().flat_map(|pod| [Step::StopPod(pod), Step::Wait(Wait::Unstaged(name.clone()))]));
    }

    pub fn shake(&mut self, node: Option<Role>) {
        let there = self.volumes.values_mut().filter(|volume| node.is_none_or(|node| volume.node == node));
        there.for_each(|volume| volume.shaken = true);
    }

    /// A kubelet that goes down in the middle of a teardown may forget the volume, which then stays staged on a device
    /// that is gone. No driver has to mount it there again, so it moves away and is not used further.
    pub fn expect_forgetting(&mut self, flavour: Flavour, point: Point) {
        use Method::{NodeUnpublishVolume, NodeUnstageVolume};
        if matches!(point, Point::Before(NodeUnpublishVolume | NodeUnstageVolume) | Point::After(NodeUnpublishVolume)) {
            self.known = Some(Hazard::UnstageForgotten);
            self.needs.insert(Capability::OwnCluster);
            self.volume(flavour).node = other(self.volume(flavour).node);
            self.run(flavour);
            self.rest(flavour);
            self.volumes.remove(&flavour);
        }
    }
}
