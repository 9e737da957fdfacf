//! Watching the API.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
};

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt};
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use volquake_cluster::{Steady, snapshots};
use volquake_history::{Event, Life, Site};

use super::{Tasks, convert};
use crate::recorder::Recorder;

/// Turns a watch's events into states, also for the objects that vanished while the watch was broken.
pub(crate) struct Tracker<K> {
    known: HashMap<String, K>,
    relisted: HashSet<String>,
}

impl<K> Default for Tracker<K> {
    fn default() -> Self {
        Tracker { known: HashMap::new(), relisted: HashSet::new() }
    }
}

impl<K: Resource + Clone> Tracker<K> {
    pub(crate) fn apply(&mut self, event: watcher::Event<K>) -> Vec<(K, Life)> {
        match event {
            watcher::Event::Init => {
                self.relisted.clear();
                Vec::new()
            }
            watcher::Event::Apply(object) | watcher::Event::InitApply(object) => {
                let uid = object.uid().unwrap_or_default();
                let life = if object.meta().deletion_timestamp.is_some() { Life::Terminating } else { Life::Live };
                self.relisted.insert(uid.clone());
                self.known.insert(uid, object.clone());
                vec![(object, life)]
            }
            watcher::Event::Delete(object) => {
                let uid = object.uid().unwrap_or_default();
                self.relisted.remove(&uid);
                self.known.remove(&uid);
                vec![(object, Life::Gone)]
            }
            watcher::Event::InitDone => self
                .known
                .extract_if(|uid, _| !self.relisted.contains(uid))
                .map(|(_, object)| (object, Life::Gone))
                .collect(),
        }
    }
}

/// Records each change that `convert` shows. Returns once the present state is recorded.
async fn watch<K>(
    kind: &'static str,
    api: Api<K>,
    fields: &str,
    (recorder, tasks): (&Arc<Recorder>, &Tasks),
    convert: impl Fn(&K, Life) -> Option<Event> + Send + 'static,
) -> Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let mut events = watcher(api, watcher::Config::default().fields(fields)).backoff(Steady).boxed();
    let (listed, first_list) = tokio::sync::oneshot::channel();
    let recorder = recorder.clone();
    tasks.spawn(async move {
        let (mut listed, mut tracker, mut last) = (Some(listed), Tracker::default(), HashMap::new());
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    listed.take().map(|listed| listed.send(Err(error)));
                    continue;
                }
            };
            if matches!(event, watcher::Event::Init) && listed.is_none() {
                recorder.record(Event::WatchGap(kind.into()));
            }
            let done = matches!(event, watcher::Event::InitDone);
            for (object, life) in tracker.apply(event) {
                let Some(state) = convert(&object, life) else { continue };
                if last.insert(object.uid(), state.clone()).as_ref() != Some(&state) {
                    recorder.record(state);
                }
            }
            listed.take_if(|_| done).map(|listed| listed.send(Ok(())));
        }
    });
    first_list.await?.with_context(|| format!("cannot watch {kind}"))
}

pub(crate) async fn watch_cluster(client: &Client, sinks: (&Arc<Recorder>, &Tasks)) -> Result<()> {
    let attachments = watch("attachments", Api::all(client.clone()), "", sinks, convert::attachment);
    tokio::try_join!(attachments, watch("nodes", Api::all(client.clone()), "", sinks, convert::node)).map(drop)
}

/// Kubernetes keeps scrubbers, and events about PVs, in the namespace `default`.
pub(crate) async fn watch_static_pvs(client: &Client, namespace: &str, sinks: (&Arc<Recorder>, &Tasks)) -> Result<()> {
    let (ours, also_ours) = (namespace.to_owned(), namespace.to_owned());
    let pods = Api::namespaced(client.clone(), "default");
    let scrubbers = watch("scrubbers", pods, "", sinks, move |pod, life| convert::scrubber(pod, life, &ours));
    let about_ours = move |event: &k8s_openapi::api::core::v1::Event, life| {
        convert::event(event, life)
            .filter(|_| event.involved_object.name.as_ref().is_some_and(|pv| pv.starts_with(&also_ours)))
    };
    let events = watch(
        "events",
        Api::namespaced(client.clone(), "default"),
        "involvedObject.kind=PersistentVolume",
        sinks,
        about_ours,
    );
    tokio::try_join!(scrubbers, events).map(drop)
}

/// Watches the objects of a scenario's namespace, and the PVs of its claims.
pub(crate) async fn watch_namespace(
    client: &Client,
    site: Site,
    namespace: &str,
    with_snapshots: bool,
    sinks: (&Arc<Recorder>, &Tasks),
) -> Result<()> {
    fn within<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(
        client: &Client,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(client.clone(), namespace)
    }
    let ours = namespace.to_owned();
    let mut watches = vec![
        watch("pods", within(client, namespace), "", sinks, move |pod, life| convert::pod(pod, life, site)).boxed(),
        watch("claims", within(client, namespace), "", sinks, move |claim, life| convert::claim(claim, life, site))
            .boxed(),
        watch("events", within(client, namespace), "type=Warning", sinks, convert::event).boxed(),
        watch(
            "events",
            within(client, namespace),
            "type=Normal,involvedObject.kind=PersistentVolumeClaim",
            sinks,
            convert::event,
        )
        .boxed(),
        watch("PVs", Api::all(client.clone()), "", sinks, move |pv, life| convert::pv(pv, life, site, &ours)).boxed(),
    ];
    if with_snapshots {
        let api = Api::namespaced_with(client.clone(), namespace, &snapshots::resource("VolumeSnapshot"));
        watches.push(watch("snapshots", api, "", sinks, convert::snapshot).boxed());
    }
    futures::future::try_join_all(watches).await.map(drop)
}
