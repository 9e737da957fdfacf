//! States that the runner waits for. A missed goal is judged by what was still pending.

use serde::{Deserialize, Serialize};

use crate::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// The named pod has had this many writes acknowledged, or refused by a volume that was filled, that began after `after`.
    Writing {
        pod: String,
        after: At,
        count: usize,
    },
    /// The named pod has read its volume.
    Read {
        pod: String,
    },
    /// Kubernetes has said why the named pod must wait, or the pod has written.
    Decided {
        pod: String,
    },
    /// The kubelet has had the named pod's volume published or unpublished since `after`.
    Reconciled {
        pod: String,
        after: At,
    },
    /// The watches have shown the pod or claim with this UID.
    Seen(String),
    /// The controllers have given the PV with this UID a phase.
    PvJudged(String),
    PvGone(String),
    /// The named volume has had a PV.
    Provisioned(String),
    /// The pod with this UID is gone from the API.
    PodGone(String),
    /// No node holds a mount or a directory of the pod with this UID.
    CleanedUp(String),
    /// The named volume is neither mounted, staged nor attached anywhere.
    Unstaged(String),
    Bound(String),
    /// The named volume's claims are gone and its PVs are released.
    Released(String),
    /// The named volume is destroyed.
    Reclaimed(String),
    Expanded {
        volume: String,
        bytes: u64,
    },
    SnapshotReady(String),
    NodeReady(String),
    NodeNotReady(String),
    /// The driver has at least this many pods, all ready.
    DriverReady(usize),
    /// A `method` call that began after `after` has been answered.
    Answered {
        method: Method,
        after: At,
    },
    /// A trap has caught a `method` call since `after`.
    Trapped {
        method: Method,
        after: At,
    },
    /// This many plugins have begun to listen since `after`.
    PluginsUp {
        count: usize,
        after: At,
    },
    /// Nothing of the scenario remains, anywhere.
    Empty,
}

/// Something that stands between the present and a goal.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    /// The rule that breaks if it is still pending at the deadline. With none, the run is inconclusive.
    pub rule: Option<Rule>,
    pub blame: Blame,
    pub what: String,
}

impl Pending {
    pub(crate) fn new(rule: Rule, blame: Blame, what: String) -> Self {
        Pending { rule: Some(rule), blame, what }
    }
}

impl Goal {
    pub fn is_met(&self, facts: &Facts) -> bool {
        self.pending(facts).is_empty()
    }

    fn pending(&self, facts: &Facts) -> Vec<Pending> {
        let unless = |met: bool, what: &dyn Fn() -> String| {
            Vec::from_iter((!met).then(|| Pending::new(Rule::Recovery, Blame::Unknown, what())))
        };
        let sessions = |pod: &str| facts.sessions.iter().filter(|s| s.session.name == pod).collect::<Vec<_>>();
        let is_ready =
            |node: &str| facts.nodes.get(node).is_some_and(|n| n.latest().life == Life::Live && n.latest().ready);
        match self {
            Goal::Writing { pod, after, count } => {
                let done = sessions(pod).into_iter().flat_map(|session| {
                    let excused = facts.is_filled(&session.session.volume);
                    let writes = session.writes_after(*after).iter().map(|(_, write)| &write.outcome);
                    writes.filter(move |outcome| **outcome == Outcome::Acked || excused && **outcome == Outcome::Full)
                });
                unless(done.take(*count).count() == *count, &|| format!("pod {pod} is not writing"))
            }
            Goal::Read { pod } => {
                unless(sessions(pod).iter().any(|s| !s.reads.is_empty()), &|| format!("pod {pod} has not read"))
            }
            Goal::Decided { pod } => {
                let warned = |pod: &Pod| facts.warnings.iter().any(|(_, warning)| warning.object == pod.uid);
                let wrote = sessions(pod).iter().any(|session| session.writes.len() > 1);
                let what = || format!("pod {pod} neither runs nor has an event that says why");
                unless(wrote || facts.pod_named(pod).is_some_and(warned), &what)
            }
            Goal::Reconciled { pod, after } => {
                let answered = |pod: &Pod| {
                    facts
                        .calls
                        .iter()
                        .any(|call| call.at > *after && call.is_for_pod(&pod.uid) && call.succeeded().is_some())
                };
                let what = || format!("the kubelet has not taken the volume of pod {pod} up again");
                unless(facts.pod_named(pod).is_some_and(answered), &what)
            }
            Goal::Seen(uid) => ineffective(
                facts.pods.contains_key(uid) || facts.claims.contains_key(uid),
                format!("no watch has shown {uid}"),
            ),
            Goal::PvJudged(uid) => {
                let judged = facts.pvs.get(uid).is_some_and(|pv| !matches!(pv.latest().phase.as_str(), "" | "Pending"));
                unless(judged, &|| format!("PV {uid} is still Pending"))
            }
            Goal::PvGone(uid) => unless(facts.pvs.get(uid).is_none_or(|pv| pv.latest().life == Life::Gone), &|| {
                format!("PV {uid} remains")
            }),
            Goal::Provisioned(volume) => {
                unless(facts.volumes.get(volume).is_some_and(|volume| volume.handle.is_some()), &|| {
                    format!("volume {volume} has no PV")
                })
            }
            Goal::PodGone(uid) => {
                let pod = facts.pods.get(uid).map(Timeline::latest).filter(|pod| pod.life != Life::Gone);
                pod.map_or_else(Vec::new, |pod| unless(false, &|| format!("pod {} is still {}", pod.name, pod.life)))
            }
            Goal::CleanedUp(uid) => residue::of_pod(facts, uid),
            Goal::Unstaged(volume) => facts.volumes.get(volume).map_or_else(Vec::new, |v| residue::on_nodes(facts, v)),
            Goal::Bound(volume) => {
                let live = || facts.claims_of(volume).map(Timeline::latest).filter(|claim| claim.life != Life::Gone);
                let linked = facts.volumes.get(volume).is_some_and(|volume| volume.handle.is_some());
                let bound = live().next().is_some() && live().all(|claim| claim.phase == "Bound");
                unless(linked && bound, &|| format!("claim {volume} is not bound"))
            }
            Goal::Released(volume) => {
                let gone = facts.claims_of(volume).all(|claim| claim.latest().life == Life::Gone);
                let free = |pv: &Timeline<Pv>| pv.latest().life == Life::Gone || pv.latest().phase != "Bound";
                let released = facts.volumes.get(volume).is_some_and(|volume| facts.pvs_of(volume).all(free));
                unless(gone && released, &|| format!("volume {volume} is not released"))
            }
            Goal::Reclaimed(volume) => match facts.volumes.get(volume) {
                Some(volume) if facts.destruction(volume).is_none() => residue::in_api(facts, volume),
                _ => Vec::new(),
            },
            Goal::Expanded { volume, bytes } => {
                let grown = facts.claims_of(volume).any(|claim| claim.latest().bytes >= *bytes);
                // A filesystem keeps some of its device for itself, and a volume grows to twice its size.
                match facts
                    .volumes
                    .get(volume)
                    .and_then(|volume| volume.seen_bytes)
                    .filter(|seen| grown && *seen <= bytes / 2)
                {
                    Some(seen) => vec![Pending::new(
                        Rule::Recovery,
                        Blame::Driver,
                        format!("claim {volume} has grown to {bytes} bytes, but its pod sees {seen}"),
                    )],
                    None => unless(grown, &|| format!("claim {volume} has not grown to {bytes} bytes")),
                }
            }
            Goal::SnapshotReady(name) => {
                let ready = facts
                    .snapshots
                    .values()
                    .map(Timeline::latest)
                    .any(|snapshot| snapshot.name == *name && snapshot.ready);
                unless(ready, &|| format!("snapshot {name} is not ready"))
            }
            Goal::NodeReady(node) => unless(is_ready(node), &|| format!("node {node} is not Ready")),
            Goal::NodeNotReady(node) => ineffective(!is_ready(node), format!("node {node} is still Ready")),
            Goal::DriverReady(count) => residue::unready_driver(facts, *count),
            Goal::Answered { method, after } => {
                let answered =
                    facts.calls.iter().any(|c| c.at > *after && c.call.method == *method && c.reply.is_some());
                ineffective(answered, format!("no {method} call has been answered"))
            }
            Goal::Trapped { method, after } => {
                let caught = facts.trapped.iter().any(|(at, caught)| at > after && caught == method);
                ineffective(caught, format!("the trap on {method} has caught no call"))
            }
            Goal::PluginsUp { count, after } => {
                let back = facts.plugins_up.iter().filter(|at| *at > after).count() >= *count;
                unless(back, &|| "a plugin of the driver has not come back".into())
            }
            Goal::Empty => residue::of_everything(facts),
        }
    }

    /// What is pending, with the cause and the blame that the rest of the history shows.
    pub(crate) fn explain(&self, facts: &Facts) -> Vec<Pending> {
        let mut pending = self.pending(facts);
        let driver = failing_call(facts).or_else(|| residue::unready_driver(facts, 0).pop().map(|pod| pod.what));
        for item in pending.iter_mut().filter(|item| item.rule.is_some()) {
            if let Some(cause) = driver.as_ref().filter(|cause| **cause != item.what) {
                item.blame = Blame::Driver;
                item.what = format!("{}; {cause}", item.what);
            } else if item.blame == Blame::Unknown {
                if let Some((at, warning)) = facts.warnings.last() {
                    item.what =
                        format!("{}; last warning, at {at}: {}: {}", item.what, warning.reason, warning.message);
                }
                // With no fault so far and nothing against the driver, the cluster was not fit for the test.
                item.rule = item.rule.filter(|_| !facts.faults.is_empty());
            }
        }
        pending
    }
}

/// A fault that did not take effect is the harness's failure.
fn ineffective(met: bool, what: String) -> Vec<Pending> {
    Vec::from_iter((!met).then_some(Pending { rule: None, blame: Blame::Unknown, what }))
}

/// The newest call that the driver refused or left unanswered, and that no later call put right or called off.
fn failing_call(facts: &Facts) -> Option<String> {
    facts.calls.iter().enumerate().rev().find_map(|(index, failed)| {
        let Call { method, subject, node, .. } = &failed.call;
        let overtaken = facts.calls[index + 1..].iter().any(|later| {
            let related = later.call.method == *method || Some(later.call.method) == method.opposite();
            related && later.call.subject == *subject && later.call.node == *node && later.succeeded().is_some()
        });
        let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let call = format!("{method} of {subject}{place}, sent at {},", failed.at);
        let stopped = |node: &String| facts.node_suffered(node, &[FaultKind::PowerOff], failed.at, facts.now);
        let trapped = facts.active_faults().any(|fault| fault.kind == FaultKind::Trap);
        match &failed.reply {
            _ if overtaken => None,
            Some((_, reply)) if reply.code == Code::Ok || reply.injected => None,
            Some((_, reply)) => Some(format!("{call} failed with {}: {}", reply.code, reply.message)),
            None if trapped || failed.at.plus_lag() > facts.now || node.as_ref().is_some_and(stopped) => None,
            None => Some(format!("{call} has no answer")),
        }
    })
}
