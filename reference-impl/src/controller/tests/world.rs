//! An API server, a disk and a fencing hook. Each act is checked against what must never happen.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Taint;

use super::*;

pub const DRIVER: &str = "disks";

#[derive(Clone, Default)]
pub struct World {
    pub objects: BTreeMap<Key, Object>,
    /// Every version, with whether the object still existed.
    pub log: Vec<(Object, bool)>,
    pub folders: BTreeSet<Name>,
    pub receipts: BTreeSet<Name>,
    pub off: BTreeSet<Name>,
    /// The names of the attachments whose volumes are mounted.
    pub mounted: BTreeSet<Name>,
    pub reasons: Vec<&'static str>,
}

fn meta(name: &str, finalizer: Option<&str>) -> Meta {
    Meta {
        name: name.into(),
        uid: format!("uid-{name}").into(),
        finalizers: Vec::from_iter(finalizer.map(Name::from)),
        ..Meta::default()
    }
}

fn shape(bytes: u64) -> Shape {
    Shape { class: "static".into(), modes: 1, bytes, ..Shape::default() }
}

pub fn volume(name: &str) -> Volume {
    let source = Source::Csi { driver: DRIVER.into(), handle: name.into() };
    Volume {
        meta: meta(name, Some(VOLUME_FINALIZER)),
        shape: shape(10),
        source,
        phase: Phase::Available,
        ..Volume::default()
    }
}

pub fn claim(name: &str) -> Claim {
    Claim { meta: meta(name, Some(CLAIM_FINALIZER)), shape: shape(10), ..Claim::default() }
}

pub fn pointer(claim: &str) -> Option<Pointer> {
    Some(Pointer { claim: claim.into(), uid: Some(format!("uid-{claim}").into()) })
}

pub fn pod(name: &str, claim: &str, node: &str) -> Pod {
    Pod { meta: meta(name, None), node: Some(node.into()), claims: vec![claim.into()], run: Run::Going }
}

pub fn node(name: &str) -> Node {
    Node { meta: meta(name, None), ready: true, ..Node::default() }
}

pub fn class(name: &str, provisioner: &str) -> Class {
    Class { meta: meta(name, None), provisioner: provisioner.into(), policy: Policy::Delete, ..Class::default() }
}

pub fn attachment(volume: &str, node: &str) -> Attachment {
    let meta = meta(&attachment_name(DRIVER, volume, node), Some("attacher"));
    Attachment { meta, volume: volume.into(), node: node.into(), attached: true }
}

pub fn taint(value: &str) -> Taint {
    Taint { key: OUT_OF_SERVICE.into(), value: Some(value.into()), ..Taint::default() }
}

impl World {
    pub fn get<T: Typed>(&self, name: &str) -> Option<&T> {
        T::of(self.objects.get(&Key(T::KIND, name.into()))?)
    }

    pub fn all<'a, T: Typed + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.objects.values().filter_map(T::of)
    }

    pub fn put(&mut self, object: impl Into<Object>) -> Object {
        let mut object = object.into();
        object.meta_mut().version = self.log.len() as u64 + 1;
        let present = !object.meta().deleted || !object.meta().finalizers.is_empty();
        self.objects.remove(&object.key());
        self.objects.extend(present.then(|| (object.key(), object.clone())));
        self.log.push((object.clone(), present));
        object
    }

    pub fn delete(&mut self, key: &Key) -> Option<Object> {
        let mut object = self.objects.get(key)?.clone();
        object.meta_mut().deleted = true;
        Some(self.put(object))
    }

    fn create(&mut self, object: impl Into<Object>) -> Option<Object> {
        let mut object = object.into();
        object.meta_mut().uid = format!("uid-{}", self.log.len()).into();
        (!self.objects.contains_key(&object.key())).then(|| self.put(object))
    }

    fn is_used(&self, claim: &Name) -> bool {
        self.all::<Pod>().any(|pod| pod.node.is_some() && pod.claims.contains(claim))
    }

    /// The claim that the volume points at, unless that has another volume.
    pub fn owner(&self, volume: &Volume) -> Option<&Claim> {
        let claim = self.get::<Claim>(&volume.pointer.as_ref()?.claim).filter(|claim| volume.belongs_to(claim))?;
        claim.volume.as_ref().is_none_or(|named| *named == volume.meta.name).then_some(claim)
    }

    pub fn holds(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Gone(key, uid) => self.objects.get(key).is_none_or(|object| object.meta().uid != *uid),
            Fact::Denies { volume, uid } => self.get::<Volume>(volume).is_none_or(|volume| volume.denies(uid)),
            Fact::Unused(claim) => !self.is_used(claim),
            Fact::HasReceipt(uid) => self.receipts.contains(uid),
            Fact::LetGo { node, attachment } => self.get::<Node>(node).is_none_or(|node| node.has_let_go(attachment)),
            Fact::PoweredOff(node) => self.off.contains(node),
        }
    }

    fn assert_nobody_has(&self, path: &Name) {
        for volume in self.all::<Volume>().filter(|volume| volume.source == Source::HostPath(path.clone())) {
            assert!(self.owner(volume).is_none(), "{path} is destroyed under its claim");
        }
    }

    /// Fails as the API server would refuse. `seen` has the versions that the plan knows.
    pub fn act(&mut self, act: &Act, seen: &BTreeMap<Key, u64>) -> Result<Option<Object>, ()> {
        let current =
            |key: &Key| self.objects.get(key).filter(|object| object.meta().version == seen[key]).cloned().ok_or(());
        let written = match act {
            Act::Edit(key, edit) => {
                let edited = self.edited(current(key)?, edit);
                Some(self.put(edited))
            }
            Act::Delete(key) => {
                current(key)?;
                assert!(!self.mounted.contains(&key.1), "a mounted volume is detached");
                self.delete(key)
            }
            Act::CreateVolume(volume) => Some(self.create(Volume::clone(volume)).ok_or(())?),
            Act::Attach { volume, node, .. } => {
                Some(self.create(Attachment { attached: false, ..attachment(volume, node) }).ok_or(())?)
            }
            Act::StartScrubber { volume, path } => {
                self.assert_nobody_has(path);
                Some(self.create(Pod { meta: meta(&format!("{SCRUBBER}{volume}"), None), ..Pod::default() }).ok_or(())?)
            }
            Act::RemoveFolder(_, path) => {
                self.assert_nobody_has(path);
                self.folders.remove(path);
                None
            }
            Act::Receipt { uid, .. } => self.receipts.replace(uid.clone()).and(None),
            Act::MakeFolder(_, path) => self.folders.replace(path.clone()).and(None),
            Act::Say(_, note) => {
                self.reasons.push(note.reason);
                None
            }
            Act::Unless(..) => None,
        };
        Ok(written)
    }

    fn edited(&self, mut object: Object, edit: &Edit) -> Object {
        match (&mut object, edit.clone()) {
            (Object::Volume(volume), Edit::Point { to, by_controller }) => {
                assert!(self.owner(volume).is_none() || volume.pointer == to, "{volume:?} is taken from its claim");
                (volume.native, volume.scrubs) = (to.as_ref().is_some_and(|to| to.uid.is_some()), Scrubs::default());
                (volume.pointer, volume.by_controller) = (to, by_controller);
            }
            (Object::Volume(volume), Edit::Phase(phase)) => {
                assert!(
                    phase != Phase::Released || self.owner(volume).is_none(),
                    "{volume:?} is released under its claim"
                );
                assert!(
                    phase != Phase::Released || !volume.meta.name.starts_with("import") || volume.native,
                    "an import is released"
                );
                volume.phase = phase
            }
            (Object::Volume(volume), Edit::Scrubs(scrubs)) => volume.scrubs = scrubs,
            (Object::Claim(claim), Edit::Phase(phase)) => claim.phase = phase,
            (Object::Claim(claim), Edit::Granted(_)) => claim.phase = Phase::Bound,
            (Object::Claim(claim), Edit::Bind { volume, .. }) => {
                assert!(claim.volume.as_ref().is_none_or(|named| *named == volume), "{claim:?} changes its volume");
                assert!(
                    self.get::<Volume>(&volume).is_some_and(|volume| volume.belongs_to(claim)),
                    "{volume} is not written first"
                );
                (claim.volume, claim.was_bound) = (Some(volume), true)
            }
            (Object::Claim(claim), Edit::Class(class)) => {
                (claim.shape.class, claim.wants_default_class) = (class, false)
            }
            (Object::Claim(claim), Edit::AskProvisioner(name)) => claim.provisioner = Some(name),
            (Object::Node(node), Edit::Tell(all)) => {
                node.told = all.into_iter().map(|name| (attachment_for(&name, &node.meta.name), name)).collect()
            }
            (Object::Node(node), Edit::OutOfService(on)) => node.taints = Vec::from_iter(on.then(|| taint(FENCED))),
            (object, Edit::Finalizer(name, present)) => {
                assert!(
                    present || name != CLAIM_FINALIZER || !self.is_used(&object.meta().name),
                    "a claim in use is let go"
                );
                assert!(
                    present
                        || Volume::of(object)
                            .is_none_or(|volume| self.owner(volume).is_none() || name != VOLUME_FINALIZER)
                );
                object.meta_mut().finalizers.retain(|other| &**other != name);
                object.meta_mut().finalizers.extend(present.then(|| name.into()));
            }
            (object, edit) => panic!("{edit:?} does not apply to {object:?}"),
        }
        object
    }

    /// Runs a new controller until it has nothing left to write.
    pub fn settle(&mut self) {
        let mut process = Process::start(self);
        for _ in 0..50 {
            let before = self.log.len();
            for task in process.cache.view.everything() {
                process.plan(&task);
                while process.advance(self, 0) {}
                process.catch_up(self);
            }
            if self.log.len() == before {
                return;
            }
        }
        panic!("the controller never comes to rest");
    }
}
