//! A history, folded into a form that rules and waits can query.

mod queries;

use std::collections::BTreeMap;

pub use queries::Destruction;

use crate::*;

#[derive(Debug, Default)]
pub struct Facts {
    pub begin: Begin,
    pub now: At,
    pub ended: bool,
    pub steps: Vec<(At, String)>,
    pub left_out: Vec<Lack>,
    pub volumes: BTreeMap<String, VolumeFacts>,
    pub orders: Vec<(At, Order)>,
    pub faults: Vec<FaultSpan>,
    /// By UID, as are `pvs`, `pods`, `driver_pods`, `attachments`, `snapshots` and `scrubbers`.
    pub claims: Timelines<Claim>,
    pub pvs: Timelines<Pv>,
    pub pods: Timelines<Pod>,
    pub driver_pods: Timelines<DriverPod>,
    pub attachments: Timelines<Attachment>,
    pub snapshots: Timelines<Snapshot>,
    pub scrubbers: Timelines<Scrubber>,
    /// By node name, as are `mounts` and `surveys`.
    pub nodes: Timelines<Node>,
    pub mounts: Timelines<Vec<Mount>>,
    pub surveys: Timelines<Survey>,
    pub warnings: Vec<(At, Warning)>,
    pub notices: Vec<(At, Warning)>,
    pub folders: Option<Timeline<Vec<String>>>,
    pub watch_gaps: Vec<At>,
    pub inventories: Vec<(At, Inventory)>,
    pub sessions: Vec<SessionFacts>,
    pub calls: Vec<CallFacts>,
    pub call_gaps: Vec<(At, String)>,
    pub trapped: Vec<(At, Method)>,
    pub plugins_up: Vec<At>,
    pub stalls: Vec<Stall>,
    pub crashes: Vec<(At, String)>,
    pub troubles: Vec<String>,
}

pub type Timelines<T> = BTreeMap<String, Timeline<T>>;

#[derive(Debug, Default)]
pub struct VolumeFacts {
    pub spec: Volume,
    /// The backend's id for it, once a PV shows one.
    pub handle: Option<String>,
    /// What the kubelet puts in the paths of its mounts: its PVs' names and the hash of its handle.
    pub path_marks: Vec<String>,
    /// Its size as a pod last saw it.
    pub seen_bytes: Option<u64>,
    /// The ids of its sessions.
    sessions: Vec<usize>,
}

#[derive(Debug)]
pub struct SessionFacts {
    pub session: Session,
    pub opened: At,
    /// When the last request that the container answered was sent. It was running until then.
    pub alive_until: At,
    /// Each with the time of its answer.
    pub writes: Vec<(At, Write)>,
    pub reads: Vec<(At, Read)>,
    pub fs_check: Option<(At, Option<String>)>,
    pub ownership: Option<(At, Ownership)>,
}

#[derive(Debug)]
pub struct CallFacts {
    pub at: At,
    pub call: Call,
    pub reply: Option<(At, Reply)>,
}

#[derive(Debug)]
pub struct FaultSpan {
    pub fault: Fault,
    pub began: At,
    pub healed: Option<At>,
}

/// A missed deadline, with what was pending at that moment.
#[derive(Debug)]
pub struct Stall {
    pub at: At,
    pub pending: Vec<Pending>,
}

/// An entry that does not fit the ones before it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(String);

fn track<T>(timelines: &mut Timelines<T>, key: String, at: At, state: T) {
    match timelines.get_mut(&key) {
        Some(timeline) => timeline.push(at, state),
        None => drop(timelines.insert(key, Timeline::new(at, state))),
    }
}

impl Facts {
    pub fn apply(&mut self, Entry { t, event }: Entry) -> Result<(), Misfit> {
        if t < self.now {
            return Err(Misfit(format!("time goes back from {} to {t}", self.now)));
        }
        self.now = t;
        match event {
            Event::Begin(begin) => self.begin = begin,
            Event::Step(step) => self.steps.push((t, step)),
            Event::LeftOut(lack) => self.left_out.push(lack),
            Event::Volume(spec) => {
                let volume = self.volumes.entry(spec.name.clone()).or_default();
                volume.spec = spec;
            }
            Event::Order(order) => self.orders.push((t, order)),
            Event::Fault(fault) => self.faults.push(FaultSpan { fault, began: t, healed: None }),
            Event::Healed(fault) => {
                for span in self.faults.iter_mut().filter(|span| span.fault == fault) {
                    span.healed.get_or_insert(t);
                }
            }
            Event::Claim(claim) => {
                self.link_static(&claim);
                track(&mut self.claims, claim.uid.clone(), t, claim);
            }
            Event::Pv(pv) => {
                let provisioned =
                    |name: &&String| self.volumes.get(*name).is_some_and(|volume| volume.spec.supply != Supply::Static);
                if let Some(volume) = pv.claim.as_ref().map(|claim| &claim.name).filter(provisioned) {
                    self.link(volume, &pv);
                }
                let claim = pv
                    .claim
                    .as_ref()
                    .and_then(|claim| self.claims.get(claim.uid.as_ref()?))
                    .map(|claim| claim.latest().clone());
                track(&mut self.pvs, pv.uid.clone(), t, pv);
                // The claim's watch may have been the quicker.
                claim.iter().for_each(|claim| self.link_static(claim));
            }
            Event::Pod(pod) => track(&mut self.pods, pod.uid.clone(), t, pod),
            Event::DriverPod(pod) => track(&mut self.driver_pods, pod.uid.clone(), t, pod),
            Event::Attachment(attachment) => track(&mut self.attachments, attachment.uid.clone(), t, attachment),
            Event::Node(node) => track(&mut self.nodes, node.name.clone(), t, node),
            Event::Snapshot(snapshot) => track(&mut self.snapshots, snapshot.uid.clone(), t, snapshot),
            Event::Warning(warning) => self.warnings.push((t, warning)),
            Event::Notice(notice) => self.notices.push((t, notice)),
            Event::Scrubber(scrubber) => track(&mut self.scrubbers, scrubber.uid.clone(), t, scrubber),
            Event::Folders(folders) => match &mut self.folders {
                Some(timeline) => timeline.push(t, folders),
                None => self.folders = Some(Timeline::new(t, folders)),
            },
            Event::Ownership { session, found } => self.session(session)?.ownership = Some((t, found)),
            Event::WatchGap(_) => self.watch_gaps.push(t),
            Event::Mounts { node, mounts } => track(&mut self.mounts, node, t, mounts),
            Event::Survey { node, survey } => track(&mut self.surveys, node, t, survey),
            Event::Inventory(inventory) => self.inventories.push((t, inventory)),
            Event::FsCheck { session, errors } => self.session(session)?.fs_check = Some((t, errors)),
            Event::Size { volume, bytes } => {
                self.volumes.get_mut(&volume).into_iter().for_each(|volume| volume.seen_bytes = Some(bytes))
            }
            Event::Session(session) => {
                let volume = self.volumes.get_mut(&session.volume).filter(|_| session.id == self.sessions.len());
                let misfit = || Misfit(format!("session {} is out of sequence or on an unknown volume", session.id));
                volume.ok_or_else(misfit)?.sessions.push(session.id);
                let (writes, reads, fs_check, ownership) = Default::default();
                self.sessions.push(SessionFacts {
                    session,
                    opened: t,
                    alive_until: t,
                    writes,
                    reads,
                    fs_check,
                    ownership,
                });
            }
            Event::Write(write) => {
                let session = self.session(write.session)?;
                if write.outcome != Outcome::Unknown {
                    session.alive_until = write.began;
                }
                session.writes.push((t, write));
            }
            Event::Read(read) => {
                let session = self.session(read.session)?;
                session.alive_until = read.began;
                session.reads.push((t, read));
            }
            Event::Call(call) => {
                if call.id != self.calls.len() {
                    return Err(Misfit(format!("call {} is out of sequence", call.id)));
                }
                self.calls.push(CallFacts { at: t, call, reply: None });
            }
            Event::Reply(reply) => {
                let unknown = || Misfit(format!("a reply to call {}, which was never made", reply.call));
                let call = self.calls.get_mut(reply.call).ok_or_else(unknown)?;
                call.reply = Some((t, reply));
            }
            Event::Trapped(method) => self.trapped.push((t, method)),
            Event::PluginUp(_) => self.plugins_up.push(t),
            Event::CallGap(node) => self.call_gaps.push((t, node)),
            Event::Deadline(goal) => self.stalls.push(Stall { at: t, pending: goal.explain(self) }),
            Event::Crash(what) => self.crashes.push((t, what)),
            Event::Trouble(what) => self.troubles.push(what),
            Event::End => self.ended = true,
        }
        Ok(())
    }

    fn session(&mut self, id: usize) -> Result<&mut SessionFacts, Misfit> {
        self.sessions.get_mut(id).ok_or_else(|| Misfit(format!("session {id} was never opened")))
    }

    /// While controllers race, several static PVs may point at a claim. Only the claim says which is its own.
    fn link_static(&mut self, claim: &Claim) {
        if claim.phase == "Bound"
            && self.volumes.get(&claim.name).is_some_and(|volume| volume.spec.supply == Supply::Static)
            && let Some(pv) = claim.pv.as_ref().and_then(|name| self.pv_named(name)).cloned()
        {
            self.link(&claim.name, &pv);
        }
    }

    fn link(&mut self, volume: &str, pv: &Pv) {
        use sha2::{Digest, Sha256};
        let Some(volume) = self.volumes.get_mut(volume) else { return };
        if volume.handle.is_none() {
            volume.handle = Some(pv.handle.clone());
            volume.path_marks.push(hex::encode(Sha256::digest(&pv.handle)));
        }
        if !volume.path_marks.contains(&pv.name) {
            volume.path_marks.push(pv.name.clone());
        }
    }
}

impl VolumeFacts {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Who answers for its data.
    pub fn keeper(&self) -> Blame {
        if self.spec.supply == Supply::Driver { Blame::Driver } else { Blame::Kubernetes }
    }

    pub fn has_handle(&self, handle: &str) -> bool {
        self.handle.as_deref() == Some(handle)
    }

    pub fn has_pv(&self, name: &str) -> bool {
        self.path_marks.iter().any(|mark| mark == name)
    }

    pub fn owns(&self, mount: &Mount) -> bool {
        mount.path.split('/').any(|part| self.has_pv(part))
    }
}

impl std::fmt::Display for VolumeFacts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "volume {}", self.spec.name)?;
        self.handle.iter().try_for_each(|handle| write!(f, " ({handle})"))
    }
}

impl SessionFacts {
    /// The acknowledged writes, oldest first, each with the time of its acknowledgement.
    pub fn acks(&self) -> impl DoubleEndedIterator<Item = (At, &Write)> {
        self.writes.iter().filter(|(_, write)| write.outcome == Outcome::Acked).map(|(at, write)| (*at, write))
    }

    /// The writes that began after `at`.
    pub fn writes_after(&self, at: At) -> &[(At, Write)] {
        &self.writes[self.writes.partition_point(|(_, write)| write.began <= at)..]
    }
}

impl CallFacts {
    /// When the driver answered with success.
    pub fn succeeded(&self) -> Option<At> {
        self.reply.as_ref().filter(|(_, reply)| reply.code == Code::Ok).map(|(at, _)| *at)
    }

    pub fn is(&self, method: Method, volume: &VolumeFacts) -> bool {
        self.call.method == method && volume.has_handle(&self.call.subject)
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.call.node.as_deref() == Some(node)
    }

    pub fn is_for_pod(&self, uid: &str) -> bool {
        self.call.path.as_ref().is_some_and(|path| path.contains(uid))
    }

    pub fn created(&self) -> Option<&str> {
        self.reply.as_ref()?.1.created.as_deref()
    }
}

impl Mount {
    /// Whether this is where a volume was published for the pod, as opposed to a bind mount of the kubelet's.
    pub fn is_target_of(&self, pod_uid: &str) -> bool {
        self.path.contains(pod_uid)
            && ["kubernetes.io~csi", "/publish/", "kubernetes.io~local-volume"]
                .iter()
                .any(|part| self.path.contains(part))
    }

    pub fn is_staging(&self) -> bool {
        self.path.ends_with("/globalmount")
    }

    /// The kubelet's own mount of a raw device, which comes and goes with the link in the pod's folder.
    pub(crate) fn is_kubelets_device(&self) -> bool {
        self.path.rsplit('/').nth(1) == Some("dev")
    }
}
