//! States that the runner waits for. A missed goal is judged by what was still pending.

mod cause;
mod controller;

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
    /// The watches have shown the pod, claim or PV with this UID.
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
    /// The named volume is neither mounted nor staged anywhere.
    Unmounted(String),
    /// The named volume is neither mounted, staged nor attached anywhere.
    Unstaged(String),
    Bound(String),
    Lost(String),
    /// The PV of that name is free, or only reserved.
    Available(String),
    /// This many static PVs and claims point at each other, and no other PV points at such a claim.
    Matched(usize),
    /// A scrubber runs on the PV of that name.
    Scrubbing(String),
    /// The claim or the PV with this UID has an event.
    Explained {
        name: String,
        uid: String,
    },
    /// The object with this UID has had this many warnings since `after`.
    Warned {
        name: String,
        uid: String,
        after: At,
        times: usize,
    },
    /// The volume of the pod with this UID was unpublished.
    Unpublished(String),
    /// The node is Ready, and has no out-of-service taint.
    InService(String),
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
    pub hazard: Option<Hazard>,
}

impl Pending {
    pub(crate) fn new(rule: Rule, blame: Blame, what: String) -> Self {
        Pending { rule: Some(rule), blame, what, hazard: None }
    }
}

impl Goal {
    /// What the scenario's declared hazard leaves behind does not count.
    pub fn is_met(&self, facts: &Facts) -> bool {
        self.pending(facts).iter().all(|item| facts.expects(item.hazard))
    }

    pub fn is_met_in_full(&self, facts: &Facts) -> bool {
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
                facts.pods.contains_key(uid) || facts.claims.contains_key(uid) || facts.pvs.contains_key(uid),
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
            Goal::Unmounted(volume) => facts.volumes.get(volume).map_or_else(Vec::new, |v| residue::staged(facts, v)),
            Goal::Unstaged(volume) => facts.volumes.get(volume).map_or_else(Vec::new, |v| residue::on_nodes(facts, v)),
            Goal::Bound(volume) => controller::bound(facts, volume),
            Goal::Lost(volume) => controller::lost(facts, volume),
            Goal::Released(volume) => controller::released(facts, volume),
            Goal::Available(pv) => controller::available(facts, pv),
            Goal::Matched(pairs) => controller::matched(facts, *pairs),
            Goal::Scrubbing(pv) => controller::scrubbing(facts, pv),
            Goal::InService(node) => controller::in_service(facts, node),
            Goal::Explained { name, uid } => {
                let said = facts.notices.iter().chain(&facts.warnings).any(|(_, event)| event.object == *uid);
                let what = format!("no event says why {name} waits");
                Vec::from_iter((!said).then(|| Pending::new(Rule::Recovery, facts.controller(), what)))
            }
            Goal::Warned { name, uid, after, times } => {
                let seen = facts.warnings.iter().filter(|(at, warning)| at > after && warning.object == *uid).count();
                unless(seen >= *times, &|| format!("{name} has had {seen} of {times} warnings"))
            }
            Goal::Unpublished(uid) => {
                let done = |call: &CallFacts| {
                    call.call.method == Method::NodeUnpublishVolume
                        && call.is_for_pod(uid)
                        && call.succeeded().is_some()
                };
                let what = format!("the node shut down with the volume of pod {uid} still published");
                Vec::from_iter(
                    (!facts.calls.iter().any(done)).then(|| Pending::new(Rule::NoLeak, Blame::Kubernetes, what)),
                )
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
}

/// A fault that did not take effect is the harness's failure.
fn ineffective(met: bool, what: String) -> Vec<Pending> {
    Vec::from_iter((!met).then_some(Pending { rule: None, blame: Blame::Unknown, what, hazard: None }))
}
