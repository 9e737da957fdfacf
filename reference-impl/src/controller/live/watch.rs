//! Keeping the view current.

use std::{collections::HashMap, fmt::Debug, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::{Client, Resource, ResourceExt, runtime::watcher};
use serde::de::DeserializeOwned;

use super::*;

const REDIAL: Duration = Duration::from_millis(200);

pub enum Change {
    Listing(Kind),
    Present(Object),
    Absent(Object),
    Listed(Kind),
    /// An object bears the term of a later leader.
    Superseded,
}

pub type Changes = BoxStream<'static, Change>;

pub fn changes<K>(kind: Kind, client: Client, term: Option<Term>) -> Changes
where
    K: Resource<DynamicType = ()> + Into<Object> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    use watcher::Event::*;
    let later = move |object: &K| term.as_ref().is_some_and(|term| term.precedes(object.annotations()));
    let events = watcher(kube::Api::<K>::all(client), Default::default());
    let changes = events.map(move |event| match event? {
        Init => Ok(Change::Listing(kind)),
        Apply(object) | InitApply(object) if later(&object) => Ok(Change::Superseded),
        Apply(object) | InitApply(object) => Ok(Change::Present(object.into())),
        Delete(object) => Ok(Change::Absent(object.into())),
        InitDone => Ok(Change::Listed(kind)),
    });
    let patient = move |change: watcher::Result<Change>| async move {
        if let Err(error) = &change {
            tracing::warn!("watching {kind:?}: {error}");
            tokio::time::sleep(REDIAL).await;
        }
        change.ok()
    };
    changes.filter_map(patient).boxed()
}

/// Merges what the watches show with what the controller's own writes returned, and never goes back in time.
#[derive(Default)]
pub struct Cache {
    pub view: View,
    /// The newest version that each kind's watch has shown.
    watched: HashMap<Kind, u64>,
    /// During a list, the objects that it has not shown yet.
    unlisted: HashMap<Kind, HashMap<Key, u64>>,
    synced: std::collections::HashSet<Kind>,
}

impl Cache {
    pub fn is_synced(&self) -> bool {
        self.synced.len() == <Kind as strum::EnumCount>::COUNT
    }

    fn version(&self, key: &Key) -> u64 {
        self.view.object(key).map_or(0, |object| object.meta().version)
    }

    fn store(&mut self, object: Object, present: bool) -> Vec<Task> {
        let key = object.key();
        let idle = Pod::of(&object).is_some_and(|pod| pod.claims.is_empty() && !key.1.starts_with(SCRUBBER));
        match object.meta().version >= self.version(&key) {
            true => self.view.set(&key, (present && !idle).then(|| object.into())),
            false => Vec::new(),
        }
    }

    /// Takes in the answer to a write, unless the watch has got further: the object may be gone by now.
    pub fn assume(&mut self, object: Object) -> Vec<Task> {
        let ahead = self.watched.get(&object.key().0).is_none_or(|watched| *watched < object.meta().version);
        if ahead { self.store(object, true) } else { Vec::new() }
    }

    pub fn apply(&mut self, change: Change) -> Result<Vec<Task>> {
        let present = matches!(change, Change::Present(_));
        Ok(match change {
            Change::Superseded => anyhow::bail!("a later leader has written"),
            Change::Listing(kind) => {
                let known = self.view.of_kind(kind).map(|object| (object.key(), object.meta().version));
                self.unlisted.insert(kind, known.collect());
                Vec::new()
            }
            Change::Present(object) | Change::Absent(object) => {
                let key = object.key();
                // A list is in the order of names, so its versions say nothing of the objects still to come.
                match self.unlisted.get_mut(&key.0) {
                    Some(unlisted) => drop(unlisted.remove(&key)),
                    None => drop(self.watched.insert(key.0, object.meta().version)),
                }
                self.store(object, present)
            }
            Change::Listed(kind) => {
                self.synced.insert(kind);
                let mut gone = self.unlisted.remove(&kind).unwrap_or_default();
                gone.retain(|key, version| self.version(key) == *version);
                gone.keys().flat_map(|key| self.view.set(key, None)).collect()
            }
        })
    }
}
