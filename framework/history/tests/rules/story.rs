//! Tiny histories, told a line at a time.

use std::collections::BTreeMap;

use volquake_history::*;

pub const HANDLE: &str = "h-data";

/// A history that starts with the volume `data` provisioned and bound, and the nodes `a` and `b`.
#[derive(Clone)]
pub struct Story {
    pub entries: Vec<Entry>,
    /// What an honest backend would hold, by volume and slot.
    pub disks: BTreeMap<String, BTreeMap<u32, u64>>,
    sessions: Vec<String>,
    calls: usize,
    record: u64,
}

pub fn claim(name: &str, life: Life) -> Claim {
    Claim {
        uid: format!("claim-{name}"),
        name: name.into(),
        life,
        phase: "Bound".into(),
        pv: Some(format!("pv-{name}")),
        ..Claim::default()
    }
}

pub fn pv(name: &str, phase: &str, policy: Policy) -> Pv {
    let claim = Some(ClaimRef { name: name.into(), uid: Some(format!("claim-{name}")) });
    Pv {
        uid: format!("pv-{name}"),
        name: format!("pv-{name}"),
        phase: phase.into(),
        handle: format!("h-{name}"),
        policy,
        claim,
        ..Pv::default()
    }
}

pub fn target(pod: &str) -> Mount {
    Mount {
        path: format!("/pods/uid-{pod}/volumes/kubernetes.io~csi/pv-data/mount"),
        source: "/dev/sdb".into(),
        fs: "ext4".into(),
    }
}

impl Story {
    pub fn new() -> Self {
        Story::beginning(Begin { attaches: true, ..Begin::default() })
    }

    pub fn beginning(begin: Begin) -> Self {
        let mut story =
            Story { entries: Vec::new(), disks: BTreeMap::new(), sessions: Vec::new(), calls: 0, record: 0 };
        story.add(Event::Begin(Begin { format: FORMAT, scenario: "story".into(), ..begin }));
        for node in ["a", "b"] {
            story
                .add(Event::Node(Node { name: node.into(), life: Life::Live, ready: true, out_of_service: false }))
                .mounts(node, &[]);
        }
        story.volume("data", None).clone()
    }

    /// Events are a tenth of a second apart.
    pub fn now(&self) -> At {
        At(self.entries.last().map_or(0, |last| last.t.0) + 100_000)
    }

    pub fn add(&mut self, event: Event) -> &mut Self {
        self.entries.push(Entry { t: At(self.now().0 + 1), event });
        self
    }

    /// Lets more time pass than a watch can lag.
    pub fn later(&mut self) -> &mut Self {
        self.entries.push(Entry { t: self.now().plus_lag(), event: Event::Step("wait".into()) });
        self
    }

    pub fn volume(&mut self, name: &str, origin: Option<Origin>) -> &mut Self {
        self.add(Event::Volume(Volume { name: name.into(), origin, ..Volume::default() }))
            .add(Event::Claim(claim(name, Life::Live)));
        self.create(name, &format!("h-{name}")).add(Event::Pv(pv(name, "Bound", Policy::Delete)))
    }

    pub fn create(&mut self, name: &str, handle: &str) -> &mut Self {
        self.exchange(Method::CreateVolume, &format!("pvc-claim-{name}"), None, Code::Ok, Some(handle))
    }

    pub fn mounts(&mut self, node: &str, mounts: &[Mount]) -> &mut Self {
        self.add(Event::Mounts { node: node.into(), mounts: mounts.to_vec() })
    }

    pub fn fault(&mut self, kind: FaultKind, target: &str) -> &mut Self {
        self.add(Event::Fault(Fault { kind, target: target.into() }))
    }

    pub fn list(&mut self, handles: &[&str]) -> &mut Self {
        let volumes = handles.iter().map(|handle| Asset { handle: handle.to_string(), name: String::new() }).collect();
        self.add(Event::Inventory(Inventory { began: self.now(), volumes }))
    }

    /// Starts a pod named by its session's number.
    pub fn open(&mut self, volume: &str, node: &str) -> &mut Self {
        let id = self.sessions.len();
        self.sessions.push(volume.into());
        let (pod, name, node, volume) = (format!("uid-{id}"), id.to_string(), node.to_owned(), volume.to_owned());
        self.add(Event::Pod(Pod {
            uid: pod.clone(),
            name: name.clone(),
            node: Some(node.clone()),
            volume: volume.clone(),
            ..Pod::default()
        }));
        self.add(Event::Session(Session { id, pod, name, node, volume }))
    }

    pub fn write(&mut self, session: usize, slot: u32) -> &mut Self {
        self.attempt(session, slot, Outcome::Acked, true)
    }

    pub fn attempt(&mut self, session: usize, slot: u32, outcome: Outcome, lands: bool) -> &mut Self {
        self.record += 1;
        if lands {
            self.disks.entry(self.sessions[session].clone()).or_default().insert(slot, self.record);
        }
        self.add(Event::Write(Write { session, record: self.record, slot, began: self.now(), outcome }))
    }

    pub fn read(&mut self, session: usize, records: &[(u32, u64)], torn: &[u32]) -> &mut Self {
        let result = Ok(Contents { records: records.to_vec(), torn: torn.to_vec(), foreign: Vec::new() });
        self.add(Event::Read(Read { session, began: self.now(), last_record: self.record, result }))
    }

    /// A call on the volume `data`. A node call's path is that of pod 0.
    pub fn call(&mut self, method: Method, node: &str, code: Code) -> &mut Self {
        self.exchange(method, HANDLE, Some(node).filter(|node| !node.is_empty()), code, None)
    }

    fn exchange(
        &mut self,
        method: Method,
        subject: &str,
        node: Option<&str>,
        code: Code,
        created: Option<&str>,
    ) -> &mut Self {
        let path = match method {
            Method::NodePublishVolume | Method::NodeUnpublishVolume => Some(target("0").path),
            _ => method.is_node_call().then(|| "/staging".to_owned()),
        };
        let id = self.calls;
        self.calls += 1;
        self.add(Event::Call(Call {
            id,
            method,
            subject: subject.into(),
            node: node.map(String::from),
            path,
            staged: true,
            digest: 0,
        }));
        self.add(Event::Reply(Reply {
            call: id,
            code,
            message: "because".into(),
            created: created.map(String::from),
            injected: false,
        }))
    }

    /// Attaches, stages and publishes `data` on node `a`, where pod 0 then writes record 1 to slot 0.
    pub fn running() -> Self {
        let mut story = Story::new();
        for method in [Method::ControllerPublishVolume, Method::NodeStageVolume, Method::NodePublishVolume] {
            story.call(method, "a", Code::Ok);
        }
        story.mounts("a", &[target("0")]).open("data", "a").write(0, 0).clone()
    }

    /// The history as a file, with its end.
    pub fn text(&self) -> String {
        let entries = self.clone().add(Event::End).entries.clone();
        entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect()
    }

    pub fn judge(&self) -> Judgement {
        judge(&read_history(self.text().as_bytes()).unwrap())
    }

    pub fn broken(&self) -> Vec<(Rule, Blame)> {
        self.judge().findings.iter().map(|finding| (finding.rule, finding.blame)).collect()
    }

    #[track_caller]
    pub fn passes(&self) {
        let judgement = self.judge();
        assert_eq!(judgement.verdict, Verdict::Passed, "{judgement:?}");
    }

    /// Asserts that the rule is broken with that blame, and that the message has these words.
    #[track_caller]
    pub fn breaks(&self, rule: Rule, blame: Blame, words: &str) {
        let Judgement { verdict, findings, .. } = self.judge();
        let found = findings
            .iter()
            .any(|finding| (finding.rule, finding.blame) == (rule, blame) && finding.message.contains(words));
        assert!(verdict == Verdict::Failed && found, "{verdict}: {findings:#?}");
    }
}
