//! Finding the mistakes in a scenario that its types cannot rule out.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use volquake_history::{Policy, Site, Supply};

use crate::{yaml::Part, *};

pub(crate) const MAX_STEPS: usize = 5000;
const MAX_NAME: usize = 48;
const MAX_FILES: u32 = 1_000_000;
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub(crate) fn scenario(scenario: &Scenario) -> Result<(), (Vec<Part>, String)> {
    check_name(&scenario.name).map_err(|message| (vec!["name".into()], message))?;
    if !(1..=MAX_STEPS).contains(&scenario.all_steps().len()) {
        return Err((vec!["steps".into()], format!("a scenario has from 1 to {MAX_STEPS} steps")));
    }
    let mut state = State::default();
    state.volumes.insert(BYSTANDER, Volume::default());
    state.pods.insert(BYSTANDER, BYSTANDER);
    state.run(&scenario.steps, vec!["steps".into()])
}

fn check_name(name: &str) -> Result<(), String> {
    let allowed = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    match allowed && (1..=MAX_NAME).contains(&name.len()) && !name.starts_with('-') && !name.ends_with('-') {
        true => Ok(()),
        false => {
            Err(format!("`{name}` is not a name: use up to {MAX_NAME} lowercase letters, digits and inner hyphens"))
        }
    }
}

#[derive(Clone, Default)]
struct Volume {
    block: bool,
    exported: bool,
    in_second: bool,
    class: Supply,
    withheld: bool,
    /// Whether its pods use a subPath, once one has started.
    sub_path: Option<bool>,
}

/// What the steps so far have made.
#[derive(Clone, Default)]
struct State<'a> {
    volumes: BTreeMap<&'a str, Volume>,
    /// Each with its volume, as are snapshots.
    pods: BTreeMap<&'a str, &'a str>,
    snapshots: BTreeMap<&'a str, &'a str>,
    pvs: BTreeMap<&'a str, &'a NewPv>,
    /// Phrases such as "node a is frozen".
    faults: BTreeSet<String>,
}

fn find<'m, T>(kind: &str, known: &'m mut BTreeMap<&str, T>, name: &str) -> Result<&'m mut T, String> {
    let hint = suggestion(name, known.keys().copied());
    known.get_mut(name).ok_or_else(|| format!("no earlier step makes a {kind} named `{name}`{hint}"))
}

fn declare<'a, T>(kind: &str, known: &mut BTreeMap<&'a str, T>, name: &'a str, value: T) -> Result<(), String> {
    check_name(name)?;
    known.insert(name, value).map_or(Ok(()), |_| Err(format!("there is already a {kind} named `{name}`")))
}

impl<'a> State<'a> {
    fn run(&mut self, steps: &'a [Step], path: Vec<Part>) -> Result<(), (Vec<Part>, String)> {
        for (index, step) in steps.iter().enumerate() {
            let path = [path.as_slice(), &[Part::Index(index)]].concat();
            match step {
                // Later steps must make sense whether these ran or not.
                Step::IfCapable { steps, .. } => {
                    self.clone().run(steps, [path, vec!["if-capable".into(), "steps".into()]].concat())?
                }
                _ => self.step(step).map_err(|message| (path, message))?,
            }
        }
        Ok(())
    }

    fn set(&mut self, fault: String, on: bool) -> Result<(), String> {
        match (on, self.faults.contains(&fault)) {
            (true, true) => return Err(format!("{fault} already")),
            (false, false) => return Err(format!("this step applies only while {fault}")),
            (true, false) => self.faults.insert(fault),
            (false, true) => self.faults.remove(&fault),
        };
        Ok(())
    }

    fn step(&mut self, step: &'a Step) -> Result<(), String> {
        use Step::*;
        if let Some(node) = step.node() {
            let from_outside =
                matches!(step, TaintOutOfService(_) | Untaint(_) | DeleteNode(_) | StartPod(_) | Wait(_));
            for (state, allowed) in [("powered off", matches!(step, PowerOn(_))), ("frozen", matches!(step, Thaw(_)))] {
                if self.faults.contains(&format!("node {node} is {state}")) && !allowed && !from_outside {
                    return Err(format!("node {node} is {state} at this step"));
                }
            }
        }
        match step {
            Claim(claim) => self.claim(claim),
            StartPod(pod) => self.start_pod(pod),
            Pv(pv) => self.pv(pv),
            Submit(name) => match std::mem::take(&mut find("volume", &mut self.volumes, name)?.withheld) {
                true => Ok(()),
                false => Err(format!("nothing of `{name}` is withheld")),
            },
            DeletePv(name) | ForceDeletePv(name) if self.pvs.contains_key(name.as_str()) => Ok(()),
            SwapSubPath(name) | RestoreSubPath(name) => {
                find("PV", &mut self.pvs, name)?;
                self.set(format!("the subPath of {name} is swapped"), matches!(step, SwapSubPath(_)))
            }
            KillController { after_writes: 0, .. } | KillController { times: 0, .. } => {
                Err("both numbers start at 1".into())
            }
            KillController { .. } | SpareController => {
                self.set("the controller is being killed".into(), *step != SpareController)
            }
            LagController { watch, .. } | CatchUp(watch) => {
                self.set(format!("the watch of {watch} lags"), !matches!(step, CatchUp(_)))
            }
            StartRival | StopRival => self.set("a rival controller runs".into(), *step == StartRival),
            Obstruct(obstacle) | Clear(obstacle) => {
                if let Obstacle::ScrubberFails(name) | Obstacle::ScrubberHangs(name) = obstacle {
                    find("PV", &mut self.pvs, name)?;
                }
                self.set(obstacle.to_string(), matches!(step, Obstruct(_)))
            }
            Each { .. } => Err("`each` cannot be inside another step".into()),
            Populate { files, .. } if *files > MAX_FILES => Err(format!("the most is {MAX_FILES} files")),
            Export(volume) => find("volume", &mut self.volumes, volume).map(|volume| volume.exported = true),
            Import(import) => {
                let volume = find("volume", &mut self.volumes, &import.volume)?;
                volume.in_second |= import.cluster == Site::Second;
                volume.exported.then_some(()).ok_or_else(|| format!("no earlier step exports `{}`", import.volume))
            }
            Snapshot { name, volume } => {
                find("volume", &mut self.volumes, volume)?;
                declare("snapshot", &mut self.snapshots, name, volume)
            }
            DeleteClaim(volume)
            | ForceDeleteClaim(volume)
            | DeletePv(volume)
            | ForceDeletePv(volume)
            | Expand(volume)
            | Verify(volume) => find("volume", &mut self.volumes, volume).map(drop),
            StopPod(pod) | DeletePod(pod) | ForceDeletePod(pod) | KillPod(pod) => {
                find("pod", &mut self.pods, pod).map(drop)
            }
            Flood(pod) | Calm(pod) => {
                find("pod", &mut self.pods, pod)?;
                self.set(format!("pod {pod} floods its disk"), matches!(step, Flood(_)))
            }
            Fill(pod) | Free(pod) | HoldOpen(pod) | Close(pod) | Populate { pod, .. } | Audit(pod) => {
                if self.volumes[*find("pod", &mut self.pods, pod)?].block {
                    return Err(format!("this step needs a filesystem, and pod `{pod}` has a raw block volume"));
                }
                match step {
                    HoldOpen(_) | Close(_) => {
                        self.set(format!("the volume of pod {pod} is held open"), matches!(step, HoldOpen(_)))
                    }
                    _ => Ok(()),
                }
            }
            StopKubelet(node) | KillKubelet(node) | StartKubelet(node) => {
                self.set(format!("the kubelet of node {node} is down"), !matches!(step, StartKubelet(_)))
            }
            RestartKubelet(node) => {
                [true, false].into_iter().try_for_each(|on| self.set(format!("the kubelet of node {node} is down"), on))
            }
            PowerOff(node) | ShutDown(node) => {
                // A reboot starts the kubelet and clears the firewall.
                self.faults.retain(|fault| {
                    !fault.starts_with(&format!("node {node} is cut"))
                        && !fault.contains(&format!("kubelet of node {node}"))
                });
                self.set(format!("node {node} is powered off"), true)
            }
            PowerOn(node) => self.set(format!("node {node} is powered off"), false),
            Freeze(node) | Thaw(node) => self.set(format!("node {node} is frozen"), matches!(step, Freeze(_))),
            Cut { node, from: link } | Reconnect { node, to: link } => {
                self.set(format!("node {node} is cut from {link}"), matches!(step, Cut { .. }))
            }
            TaintOutOfService(node) | Untaint(node) => {
                self.set(format!("node {node} is tainted"), matches!(step, TaintOutOfService(_)))
            }
            DeleteNode(node) | RestoreNode(node) => {
                self.set(format!("node {node} is deleted"), matches!(step, DeleteNode(_)))
            }
            BackendFault(hook) | HealBackend(hook) => {
                self.set(format!("backend fault {hook} is on"), matches!(step, BackendFault(_)))
            }
            Trap(self::Trap { times: Some(0), .. }) => Err("a trap must catch at least one call".into()),
            Trap(self::Trap { call, .. }) | Release(call) => {
                self.set(format!("a trap is set on {call}"), matches!(step, Trap(_)))
            }
            Wait(wait) => self.wait(wait),
            SyncDisk(_) | KillProcess(_) | KillPlugin(_) | RollPlugin(_) | IfCapable { .. } => Ok(()),
        }
    }

    fn claim(&mut self, claim: &'a NewClaim) -> Result<(), String> {
        let source = match (&claim.clone_of, &claim.restore) {
            (Some(_), Some(_)) => return Err("a claim has `clone-of` or `restore`, not both".into()),
            (Some(volume), None) => Some(volume.as_str()),
            (None, Some(snapshot)) => Some(*find("snapshot", &mut self.snapshots, snapshot)?),
            (None, None) => None,
        };
        let source = source.map(|name| find("volume", &mut self.volumes, name).cloned()).transpose()?;
        if claim.block && claim.fs.is_some() {
            return Err("a raw block volume has no `fs`".into());
        }
        if source.as_ref().is_some_and(|source| source.block != claim.block) {
            return Err("a copy is a raw block volume exactly if its source is".into());
        }
        let plain =
            NewClaim { name: claim.name.clone(), class: claim.class, withhold: claim.withhold, ..NewClaim::default() };
        let of_static = NewClaim { pv: claim.pv.clone(), was_bound: claim.was_bound, ..plain.clone() };
        match claim.class {
            Supply::Driver if of_static != plain => return Err("`pv` and `was-bound` need `class: static`".into()),
            Supply::Driver if claim.policy == Policy::Recycle => {
                return Err("only a `pv` step makes a volume that is recycled".into());
            }
            Supply::Static if *claim != of_static => {
                return Err("a static claim takes only `pv`, `was-bound` and `withhold`".into());
            }
            Supply::HostPath if *claim != plain => return Err("a host-path claim takes only `withhold`".into()),
            _ if self.pvs.contains_key(claim.name.as_str()) => {
                return Err(format!("there is already a PV named `{}`", claim.name));
            }
            _ => claim.pv.iter().try_for_each(|name| check_name(name))?,
        }
        let (sub_path, withheld) = (source.and_then(|source| source.sub_path), claim.withhold.is_some());
        let volume = Volume { block: claim.block, sub_path, class: claim.class, withheld, ..Volume::default() };
        declare("volume", &mut self.volumes, &claim.name, volume)
    }

    fn pv(&mut self, pv: &'a NewPv) -> Result<(), String> {
        pv.bound_to.iter().try_for_each(|claim| find("volume", &mut self.volumes, claim).map(drop))?;
        pv.reserved_for.iter().try_for_each(|claim| check_name(claim))?;
        match () {
            () if pv.recycle && !pv.host_path => Err("`recycle` needs `host-path`".into()),
            () if pv.bound_to.is_some() && pv.reserved_for.is_some() => {
                Err("a PV has `bound-to` or `reserved-for`, not both".into())
            }
            () if self.volumes.contains_key(pv.name.as_str()) => {
                Err(format!("there is already a volume named `{}`", pv.name))
            }
            () => declare("PV", &mut self.pvs, &pv.name, pv),
        }
    }

    fn start_pod(&mut self, pod: &'a NewPod) -> Result<(), String> {
        let volume = find("volume", &mut self.volumes, &pod.volume)?;
        if volume.class == Supply::HostPath {
            return Err("a host-path volume is on the control plane's machine, where no pod runs".into());
        }
        if volume.class == Supply::Static && pod.node != Role::A {
            return Err("a static volume is on node a".into());
        }
        if volume.block && (pod.sub_path || pod.read_only) {
            return Err("`sub-path` and `read-only` need a filesystem".into());
        }
        if *volume.sub_path.get_or_insert(pod.sub_path) != pod.sub_path {
            return Err(format!(
                "the pods of volume `{}` must agree on `sub-path`, or they would not see the same records",
                pod.volume
            ));
        }
        if pod.node == Role::Second && (!volume.in_second || pod.stateful_set) {
            return Err("the second cluster runs only plain pods, on volumes that were imported there".into());
        }
        if pod.name.starts_with(VERIFIER) {
            return Err(format!("names that start with `{VERIFIER}` are kept for the pods that read volumes back"));
        }
        declare("pod", &mut self.pods, &pod.name, &pod.volume)
    }

    fn wait(&mut self, wait: &Wait) -> Result<(), String> {
        use Wait::*;
        match wait {
            Writes(pod) | Read(pod) | Decided(pod) | Reconciled(pod) | CleanedUp(pod) => {
                find("pod", &mut self.pods, pod).map(drop)
            }
            Bound(volume) | Lost(volume) | Unstaged(volume) | Released(volume) | Reclaimed(volume)
            | Expanded(volume) => find("volume", &mut self.volumes, volume).map(drop),
            SnapshotReady(snapshot) => find("snapshot", &mut self.snapshots, snapshot).map(drop),
            Trapped(call) => {
                [false, true].into_iter().try_for_each(|on| self.set(format!("a trap is set on {call}"), on))
            }
            Available(pv) | Scrubbing(pv) => find("PV", &mut self.pvs, pv).map(drop),
            Explained(name) | Warned { about: name, .. } if self.pvs.contains_key(name.as_str()) => Ok(()),
            Warned { about, .. } if self.pods.contains_key(about.as_str()) => Ok(()),
            Explained(name) | Warned { about: name, .. } => find("volume", &mut self.volumes, name).map(drop),
            Elapsed(time) if *time > LONGEST_WAIT => Err("the longest wait is 1h".into()),
            Ready(_) | NotReady(_) | Answered(_) | Hindered(_) | Matched(_) | Elapsed(_) => Ok(()),
        }
    }
}
