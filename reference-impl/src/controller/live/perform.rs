//! Carrying a plan out.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::ErrorKind,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::Context;
use k8s_openapi::api::core::v1::Event;
use kube::api::{Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::Value;

use super::{requests::split, *};
use crate::Defect;

const HOOK_LIMIT: Duration = Duration::from_secs(20);
/// A standing event is posted again well before the API server drops it, after an hour.
const REMIND: Duration = Duration::from_mins(15);

pub struct Performer {
    pub api: Api,
    pub scrubber: Option<Value>,
    /// Given a node's name as well, it exits 0 only if that node is off.
    pub fence: Vec<String>,
    /// By the event's name, how often it was posted and when last.
    pub said: Mutex<HashMap<String, (u32, Instant)>>,
}

/// A plan under way.
#[derive(Default)]
pub struct Work {
    /// The objects that the plan names, as it last saw them.
    pub objects: HashMap<Key, Arc<Object>>,
    pub written: Vec<Object>,
}

impl Performer {
    /// Whether the plan came to an end that calls for no other try.
    pub async fn perform(&self, plan: &[Act], work: &mut Work) -> Result<bool> {
        for act in plan {
            match act {
                Act::Unless(fact, otherwise) if !self.holds(fact).await? => {
                    return Box::pin(self.perform(otherwise, work)).await.map(|ended| ended && !otherwise.is_empty());
                }
                _ => {
                    let written = self.act(act, &work.objects).await?;
                    let ignored = |object: &Object| object.key().0 == Kind::Volume && Defect::DoubleBind.is_on();
                    work.objects.extend(written.clone().map(|object| (object.key(), object.into())));
                    work.written.extend(written.filter(|object| !ignored(object)));
                }
            }
        }
        Ok(true)
    }

    async fn act(&self, act: &Act, objects: &HashMap<Key, Arc<Object>>) -> Result<Option<Object>> {
        let api = &self.api;
        match act {
            Act::Unless(..) => Ok(None),
            Act::Edit(key, edit) => {
                let version = (!Defect::DoubleBind.is_on()).then_some(objects[key].meta().version);
                api.patch(key, version, requests::patch(&objects[key], edit)).await.map(Some)
            }
            Act::Delete(key) => api.delete(&objects[key]).await.map(Some),
            Act::CreateVolume(volume) => api.create(&volume.key(), requests::volume(volume)).await.map(Some),
            Act::Attach { name, volume, driver, node } => {
                let key = Key(Kind::Attachment, name.clone());
                api.create(&key, requests::attachment(name, volume, driver, node)).await.map(Some)
            }
            Act::StartScrubber { volume, path } => {
                let (name, template) = (format!("{SCRUBBER}{volume}"), self.scrubber.as_ref().context("no template")?);
                api.create(&Key(Kind::Pod, name.as_str().into()), requests::scrubber(template, &name, path))
                    .await
                    .map(Some)
            }
            Act::Receipt { uid, class } => {
                let note =
                    Note { warning: false, reason: "VolumeOrdered", message: format!("for the claim with UID {uid}") };
                self.post(&receipt(uid), &Key(Kind::Class, class.clone()), None, &note, 1).await.map(|()| None)
            }
            Act::MakeFolder(about, path) => {
                self.explain(&objects[about], "ProvisioningFailed", fs_err::create_dir_all(&**path)).await
            }
            Act::RemoveFolder(about, path) => {
                let path = std::path::Path::new(&**path).strip_prefix(REMOVABLE)?.to_owned();
                let removed =
                    tokio::task::spawn_blocking(move || crate::tree::remove(REMOVABLE.as_ref(), &path)).await?;
                let absent =
                    |error: &std::io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
                let removed = removed.or_else(|error| if absent(&error) { Ok(()) } else { Err(error) });
                self.explain(&objects[about], "VolumeFailedDelete", removed).await
            }
            Act::Say(about, note) => self.say(&objects[about], note, REMIND).await.map(|()| None),
        }
    }

    async fn holds(&self, fact: &Fact) -> Result<bool> {
        let api = &self.api;
        Ok(match fact {
            Fact::Gone(key, uid) => api.get(key).await?.is_none_or(|object| object.meta().uid != *uid),
            Fact::Denies { volume, uid } => {
                let volume = api.get(&Key(Kind::Volume, volume.clone())).await?;
                volume.as_ref().and_then(Volume::of).is_none_or(|volume| volume.denies(uid))
            }
            Fact::Unused(claim) => {
                let pods = api.pods_in(split(claim).0.unwrap_or_default()).await?;
                !pods.iter().filter_map(Pod::of).any(|pod| pod.node.is_some() && pod.claims.contains(claim))
            }
            Fact::HasReceipt(uid) => api.pace(self.events(None).get_opt(&receipt(uid))).await?.is_some(),
            Fact::LetGo { node, attachment } => {
                let node = api.get(&Key(Kind::Node, node.clone())).await?;
                node.as_ref().and_then(Node::of).is_none_or(|node| node.has_let_go(attachment))
            }
            Fact::PoweredOff(node) => {
                let mut hook = tokio::process::Command::new(&self.fence[0]);
                hook.args(&self.fence[1..]).arg(&**node).stdin(Stdio::null()).kill_on_drop(true);
                tokio::time::timeout(HOOK_LIMIT, hook.status()).await?.context("cannot run the fencing hook")?.success()
            }
        })
    }

    async fn explain(&self, about: &Object, reason: &'static str, done: std::io::Result<()>) -> Result<Option<Object>> {
        if let Err(error) = &done {
            self.say(about, &Note { warning: true, reason, message: error.to_string() }, Duration::ZERO).await?;
        }
        Ok(done.map(|()| None)?)
    }

    /// Says nothing if the same was said within `quiet`.
    async fn say(&self, about: &Object, note: &Note, quiet: Duration) -> Result<()> {
        let uid = &about.meta().uid;
        let name = format!("{uid}.{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(note));
        let before = self.said.lock().get(&name).copied();
        if before.is_none_or(|(_, last)| last.elapsed() >= quiet) {
            let count = 1 + before.map_or(0, |(count, _)| count);
            self.post(&name, &about.key(), Some(uid), note, count).await?;
            self.said.lock().insert(name, (count, Instant::now()));
        }
        Ok(())
    }

    pub fn forget_old_events(&self) {
        self.said.lock().retain(|_, (_, last)| last.elapsed() < REMIND);
    }

    fn events(&self, namespace: Option<&str>) -> kube::Api<Event> {
        kube::Api::namespaced(self.api.client.clone(), namespace.unwrap_or("default"))
    }

    async fn post(&self, name: &str, about: &Key, uid: Option<&str>, note: &Note, count: u32) -> Result<()> {
        let (events, event) =
            (self.events(split(&about.1).0), Patch::Apply(requests::event(name, about, uid, note, count)));
        self.api.pace(events.patch(name, &PatchParams::apply(COMPONENT).force(), &event)).await.map(drop)
    }
}

/// A receipt is an event, so that the API server removes it after an hour. Without one, a PV is only ever kept.
fn receipt(uid: &str) -> String {
    format!("ordered.{uid}")
}
