//! The controller's cache, with the indexes that keep each step's cost apart from the size of the cluster.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::{model::*, plan::Task};

/// What an object refers to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    VolumeToClaim,
    ClaimToVolume,
    PodToClaim,
    AttachmentToVolume,
    AttachmentToNode,
}

#[derive(Default)]
pub struct View {
    objects: BTreeMap<Key, Arc<Object>>,
    /// Each has the name that is referred to, and then that of the object that refers to it.
    links: BTreeSet<(Link, Name, Name)>,
    /// Free volumes and waiting claims.
    market: BTreeSet<(Kind, Shape, Name)>,
    /// The objects that a plan under way may change.
    pub busy: HashSet<Key>,
}

fn links(object: &Object) -> Vec<(Link, Name)> {
    match object {
        Object::Volume(volume) => volume.pointer.iter().map(|to| (Link::VolumeToClaim, to.claim.clone())).collect(),
        Object::Claim(claim) => claim.volume.iter().map(|to| (Link::ClaimToVolume, to.clone())).collect(),
        Object::Pod(pod) => pod.claims.iter().map(|to| (Link::PodToClaim, to.clone())).collect(),
        Object::Attachment(Attachment { volume, node, .. }) => {
            vec![(Link::AttachmentToVolume, volume.clone()), (Link::AttachmentToNode, node.clone())]
        }
        _ => Vec::new(),
    }
}

fn offer(object: &Object) -> Option<(Kind, Shape, Name)> {
    let Key(kind, name) = object.key();
    match object {
        Object::Volume(volume) if volume.is_free() => Some((kind, volume.shape.clone(), name)),
        Object::Claim(claim) if claim.is_waiting() => Some((kind, claim.shape.clone(), name)),
        _ => None,
    }
}

impl View {
    pub fn object(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    pub fn get<T: Typed>(&self, name: &Name) -> Option<&T> {
        T::of(self.objects.get(&Key(T::KIND, name.clone()))?)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        let from_first = self.objects.range(Key(kind, Name::default())..);
        from_first.take_while(move |(key, _)| key.0 == kind).map(|(_, object)| &**object)
    }

    pub fn all<'a, T: Typed + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.of_kind(T::KIND).filter_map(T::of)
    }

    fn referring<'a, T: Typed + 'a>(&'a self, link: Link, to: &'a Name) -> impl Iterator<Item = &'a T> {
        let from_first = self.links.range((link, to.clone(), Name::default())..);
        from_first.take_while(move |entry| entry.0 == link && entry.1 == *to).filter_map(|entry| self.get(&entry.2))
    }

    pub fn volumes_pointing_at<'a>(&'a self, claim: &'a Name) -> impl Iterator<Item = &'a Volume> {
        self.referring(Link::VolumeToClaim, claim)
    }

    /// Only those that are scheduled.
    pub fn pods_using<'a>(&'a self, claim: &'a Name) -> impl Iterator<Item = &'a Pod> {
        self.referring(Link::PodToClaim, claim).filter(|pod: &&Pod| pod.node.is_some())
    }

    pub fn attachments_of<'a>(&'a self, volume: &'a Name) -> impl Iterator<Item = &'a Attachment> {
        self.referring(Link::AttachmentToVolume, volume)
    }

    pub fn attachments_on<'a>(&'a self, node: &'a Name) -> impl Iterator<Item = &'a Attachment> {
        self.referring(Link::AttachmentToNode, node)
    }

    /// The free volumes that are at least as `shape`, or the waiting claims that are at most so. Those with the fewest
    /// access modes come first, and among them the smallest.
    pub fn market<'a, T: Typed + 'a>(&'a self, shape: &'a Shape) -> impl Iterator<Item = &'a T> {
        let volumes = T::KIND == Kind::Volume;
        let suits = |modes: &u8| modes & shape.modes == if volumes { shape.modes } else { *modes };
        let mut all_modes = Vec::from_iter((0..1 << ACCESS_MODES.len()).filter(suits));
        all_modes.sort_by_key(|modes| modes.count_ones());
        let (least, most) = if volumes { (shape.bytes, u64::MAX) } else { (0, shape.bytes.saturating_add(1)) };
        let bound = move |modes, bytes| (T::KIND, Shape { modes, bytes, ..shape.clone() }, Name::default());
        (all_modes.into_iter().flat_map(move |modes| self.market.range(bound(modes, least)..bound(modes, most))))
            .filter_map(|(.., name)| self.get(name))
    }

    /// Stores the object or its absence, and returns the tasks that the change may concern.
    pub fn set(&mut self, key: &Key, new: Option<Arc<Object>>) -> Vec<Task> {
        let old = self.objects.remove(key);
        if let Some(old) = &old {
            links(old).into_iter().for_each(|(link, to)| _ = self.links.remove(&(link, to, key.1.clone())));
            offer(old).map(|offer| self.market.remove(&offer));
        }
        if let Some(new) = &new {
            self.links.extend(links(new).into_iter().map(|(link, to)| (link, to, key.1.clone())));
            self.market.extend(offer(new));
            self.objects.insert(key.clone(), new.clone());
        }
        // Most changes of pods and nodes are to fields that no step reads.
        if let (Some(old), Some(new)) = (&old, &new) {
            let mut aged = Object::clone(new);
            aged.meta_mut().version = old.meta().version;
            // Nor may the count of attempts cause the next one, which would then come with no back-off.
            if let (Object::Volume(aged), Object::Volume(old)) = (&mut aged, &**old) {
                aged.scrubs.asked = old.scrubs.asked;
            }
            if aged == **old {
                return Vec::new();
            }
        }
        old.iter().chain(&new).flat_map(|object| self.concerns(object)).collect()
    }

    pub fn concerns(&self, object: &Object) -> Vec<Task> {
        let volume_tasks = |name: &Name| [Task::Volume(name.clone()), Task::Attachments(name.clone())];
        let around_claim = |claim: &Name| {
            let volumes = self.volumes_pointing_at(claim).flat_map(|volume| volume_tasks(&volume.meta.name));
            Vec::from_iter([Task::Claim(claim.clone())].into_iter().chain(volumes))
        };
        let name = &object.meta().name;
        match object {
            Object::Volume(volume) => {
                let naming = self.referring(Link::ClaimToVolume, name).map(|claim: &Claim| &claim.meta.name);
                let claims = naming.chain(volume.pointer.as_ref().map(|pointer| &pointer.claim));
                claims.cloned().map(Task::Claim).chain(volume_tasks(name)).collect()
            }
            Object::Claim(_) => around_claim(name),
            Object::Pod(pod) => (pod.claims.iter().flat_map(around_claim))
                .chain(pod.node.clone().map(Task::Node))
                .chain(name.strip_prefix(SCRUBBER).map(|volume| Task::Volume(volume.into())))
                .collect(),
            Object::Node(_) => (self.attachments_on(name).map(|on| Task::Attachments(on.volume.clone())))
                .chain([Task::Node(name.clone())])
                .collect(),
            Object::Attachment(Attachment { volume, node, .. }) => {
                vec![Task::Attachments(volume.clone()), Task::Node(node.clone())]
            }
            Object::Class(_) => {
                let waiting = self.market.range((Kind::Claim, Shape::default(), Name::default())..);
                let concerned = waiting.filter(|(_, shape, _)| shape.class == *name || shape.class.is_empty());
                concerned.map(|(.., claim)| Task::Claim(claim.clone())).collect()
            }
            Object::Driver(_) => {
                self.all().map(|volume: &Volume| Task::Attachments(volume.meta.name.clone())).collect()
            }
        }
    }

    /// Every task.
    pub fn everything(&self) -> Vec<Task> {
        let kinds = [Kind::Claim, Kind::Volume, Kind::Node, Kind::Attachment];
        kinds.into_iter().flat_map(|kind| self.of_kind(kind)).flat_map(|object| self.concerns(object)).collect()
    }
}
