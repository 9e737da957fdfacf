//! One scenario on one rig.

mod controller_faults;
mod ending;
mod folders;
mod migrate;
mod node_faults;
pub(crate) mod objects;
mod plugin_faults;
mod pods;
mod steps;
mod volumes;
mod wait;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::watch, time::Instant};
use volquake_agent::Wire;
use volquake_cluster::{Node, Undo, install::TEST_LABEL};
use volquake_history::*;
use volquake_scenario::{
    BYSTANDER, Capability, Component, DriverDefinition, NewClaim, NewPod, Role, Scenario, Step, Watch,
};

use crate::{
    Rig,
    calls::{Audience, Traps},
    observe::{self, Tasks},
    recorder::Recorder,
    rig::Post,
    workload::Workloads,
};

pub(crate) struct Scene<'a> {
    rig: &'a Rig,
    scenario: &'a Scenario,
    recorder: Arc<Recorder>,
    tasks: Tasks,
    workloads: Arc<Workloads>,
    traps: Arc<Traps>,
    namespace: String,
    /// Marks this scenario's records.
    nonce: u64,
    lacks: &'a (dyn Fn(Capability) -> Option<Lack> + Sync),
    /// Takes a step's text, and how many of the scenario's own steps have begun.
    on_step: &'a (dyn Fn(&str, usize) + Sync),
    state: Mutex<State>,
    /// When the rules may next run during a wait.
    next_judgement: Mutex<Instant>,
    /// When the newest of the backend's periodic lists that succeeded began.
    listed: watch::Sender<Instant>,
}

/// What the steps have made, as far as the history does not say.
#[derive(Default)]
struct State {
    /// The clusters that have the namespace, and are watched.
    sites: BTreeSet<Site>,
    volumes: BTreeMap<String, volumes::VolumeState>,
    pods: BTreeMap<String, NewPod>,
    snapshots: BTreeMap<String, Origin>,
    /// For each active fault, the step that heals it and what the lab's journal holds for it.
    cures: Vec<(Step, Option<Undo>)>,
    held_open: BTreeMap<String, Wire>,
    lags: BTreeMap<Watch, Wire>,
    killer: Option<controller_faults::Killer>,
    /// The static ones.
    pvs: Vec<String>,
    steps_begun: usize,
    verifiers: usize,
    bystander_writes: bool,
}

/// The scenario cannot go on, and the history already says why.
#[derive(Debug)]
struct Halt;

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("halted")
    }
}

impl std::error::Error for Halt {}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        self.tasks.stop();
        self.traps.release_all();
        self.rig.posts().for_each(|post| post.lines.set_audience(None));
    }
}

impl<'a> Scene<'a> {
    pub(crate) fn new(
        rig: &'a Rig,
        scenario: &'a Scenario,
        recorder: Arc<Recorder>,
        lacks: &'a (dyn Fn(Capability) -> Option<Lack> + Sync),
        on_step: &'a (dyn Fn(&str, usize) + Sync),
    ) -> Self {
        let begin = Begin {
            format: FORMAT,
            scenario: scenario.name.clone(),
            tags: scenario.tags.clone(),
            known: scenario.known,
            attaches: rig.first().attaches,
            other_controller: !rig.subject.controller.is_stock(),
        };
        recorder.record(Event::Begin(begin));
        let tasks = Tasks::default();
        let workloads = Workloads::start(recorder.clone(), rig.first().cluster.slowness, &tasks);
        let (namespace, nonce) = (objects::new_namespace_name(), rand::random());
        Scene {
            rig,
            scenario,
            recorder,
            tasks,
            workloads,
            traps: Arc::default(),
            namespace,
            nonce,
            lacks,
            on_step,
            state: Mutex::default(),
            next_judgement: Mutex::new(Instant::now()),
            listed: watch::Sender::new(Instant::now()),
        }
    }

    /// Plays the scenario to its end, or until it has failed or `interrupted` completes.
    pub(crate) async fn play(&self, interrupted: impl Future<Output = ()>) {
        let whole = async {
            // A second cluster boots while the first steps run.
            let second = self.scenario.all_needs().contains(&Capability::SecondCluster);
            let boot = async { if second { self.rig.post(Site::Second).await.map(drop) } else { Ok(()) } };
            tokio::try_join!(boot, self.perform_all())
        };
        let trouble = tokio::select! {
            played = whole => played.err().filter(|error| !error.is::<Halt>()).map(|error| format!("{error:#}")),
            () = self.watch_backend() => None,
            () = interrupted => Some("the run was interrupted".to_owned()),
        };
        trouble.map(|trouble| self.recorder.record(Event::Trouble(trouble)));
        self.recorder.record(Event::End);
    }

    async fn perform_all(&self) -> Result<()> {
        if self.scenario.all_steps().into_iter().any(Step::taps_controller)
            && let Ok(control_plane) = self.control_plane()
        {
            control_plane.tap().await?;
        }
        self.enter(Site::First).await?;
        self.survey().await?;
        self.claim(&NewClaim { name: BYSTANDER.into(), ..NewClaim::default() }).await?;
        self.start_pod(&NewPod {
            name: BYSTANDER.into(),
            volume: BYSTANDER.into(),
            background: true,
            ..NewPod::default()
        })
        .await?;
        for step in &self.scenario.steps {
            self.state.lock().steps_begun += 1;
            self.perform(std::slice::from_ref(step)).await?;
        }
        self.end().await
    }

    /// Makes the namespace in that cluster and starts to watch, unless that is done.
    async fn enter(&self, site: Site) -> Result<&'a Post> {
        let post = self.rig.post(site).await?;
        if self.state.lock().sites.insert(site) {
            let client = &post.cluster.client;
            post.lines.set_audience(Some(Audience { recorder: self.recorder.clone(), traps: self.traps.clone() }));
            let raw =
                self.scenario.all_steps().iter().any(|step| matches!(step, Step::Claim(NewClaim { block: true, .. })));
            let level = if self.needs_root(raw) { "baseline" } else { "restricted" };
            post.cluster
                .tenant
                .make_namespace(client, &self.namespace_in(site), level, json!({TEST_LABEL: self.namespace}))
                .await?;
            let with_snapshots = self.scenario.all_steps().iter().any(|step| matches!(step, Step::Snapshot { .. }))
                && (self.lacks)(Capability::Snapshots).is_none();
            let (namespace, sinks) = (self.namespace_in(site), (&self.recorder, &self.tasks));
            observe::watch_namespace(client, site, &namespace, with_snapshots && site == Site::First, sinks).await?;
            if post.cluster.restarts_promptly {
                self.tasks.spawn(crate::nudge::after_warnings(
                    Api::namespaced(client.clone(), &namespace),
                    self.recorder.clone(),
                    self.scenario.clone(),
                ));
            }
            if self.stands_in(site) {
                let reason = "no second cluster shares the backend, so volumes moved to another namespace of the first"
                    .to_owned();
                self.recorder
                    .record(Event::LeftOut(Lack { capability: Capability::SecondCluster.to_string(), reason }));
                return Ok(post);
            }
            observe::watch_cluster(client, sinks).await?;
            try_join_all(post.test_nodes().map(|node| self.watch_node(node.as_ref()))).await?;
            for (name, agent) in self.rig.lab.other_machines() {
                observe::watch_crashes(&name, &agent, &self.recorder, &self.tasks).await?;
            }
        }
        Ok(post)
    }

    async fn watch_node(&self, node: &dyn Node) -> Result<()> {
        self.workloads.add_node(node.name(), node.agent());
        observe::watch_mounts(node.name(), &node.agent(), &self.recorder, &self.tasks).await?;
        observe::watch_crashes(node.name(), &node.agent(), &self.recorder, &self.tasks).await
    }

    /// Whether the first cluster stands in for that one.
    fn stands_in(&self, site: Site) -> bool {
        site == Site::Second && !self.rig.has_second_cluster()
    }

    fn namespace_in(&self, site: Site) -> String {
        if self.stands_in(site) { format!("{}-{site}", self.namespace) } else { self.namespace.clone() }
    }

    /// A pod needs root only for a device, or for a volume that `fsGroup` does not open to it.
    fn needs_root(&self, block: bool) -> bool {
        block || !self.definition().declares("fsGroup")
    }

    fn definition(&self) -> &'a DriverDefinition {
        &self.rig.subject.definition
    }

    async fn node(&self, role: Role) -> Result<&'a Arc<dyn Node>> {
        let post = self.enter(role.site()).await?;
        let name = post.nodes.get(usize::from(role == Role::B));
        name.and_then(|name| post.cluster.node(name)).with_context(|| format!("no node can be node {role}"))
    }

    async fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, site: Site) -> Result<Api<K>> {
        Ok(Api::namespaced(self.enter(site).await?.cluster.client.clone(), &self.namespace_in(site)))
    }

    async fn global_api<K: Resource<DynamicType = ()>>(&self, site: Site) -> Result<Api<K>> {
        Ok(Api::all(self.enter(site).await?.cluster.client.clone()))
    }

    /// Whether the next scenario would find the rig as a new one is.
    pub(crate) fn leaves_rig_fresh(&self) -> bool {
        let prompt = self.rig.first().cluster.restarts_promptly;
        // A client that has lost the API server waits longer for it the next time, for some minutes.
        let lost_api = |span: &FaultSpan| span.fault.target == Component::ApiServer.to_string();
        self.recorder.read(|facts| {
            facts.stalls.is_empty() && (prompt || wait::plugin_kills(facts) == 0) && !facts.faults.iter().any(lost_api)
        })
    }
}
