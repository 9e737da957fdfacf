//! A controller whose every move is the test's choice.

use std::collections::{BTreeMap, VecDeque};

use strum::IntoEnumIterator;

use super::*;
use crate::controller::live::{Cache, Change};

const MEANS: Means = Means { provisions_folders: true, scrubs: true, fences: true };

struct Underway {
    acts: VecDeque<Act>,
    seen: BTreeMap<Key, u64>,
    busy: Vec<Key>,
    written: Vec<Object>,
}

pub struct Process {
    pub cache: Cache,
    /// How far into the log each kind's watch has got.
    watched: BTreeMap<Kind, usize>,
    plans: Vec<Underway>,
}

impl Process {
    pub fn start(world: &World) -> Self {
        let mut process = Process {
            cache: Cache::default(),
            watched: Kind::iter().map(|kind| (kind, 0)).collect(),
            plans: Vec::new(),
        };
        process.catch_up(world);
        process
    }

    /// Takes in the next change of that kind, if there is one.
    pub fn watch(&mut self, world: &World, kind: Kind) -> bool {
        let mut unseen = world.log.iter().enumerate().skip(self.watched[&kind]);
        let Some((index, (object, present))) = unseen.find(|(_, (object, _))| object.key().0 == kind) else {
            return false;
        };
        self.watched.insert(kind, index + 1);
        self.cache
            .apply(if *present { Change::Present(object.clone()) } else { Change::Absent(object.clone()) })
            .is_ok()
    }

    pub fn catch_up(&mut self, world: &World) {
        Kind::iter().for_each(|kind| while self.watch(world, kind) {});
    }

    pub fn plan(&mut self, task: &Task) {
        let view = &mut self.cache.view;
        let plan = step(view, MEANS, task);
        let busy = busy_keys(task, &plan);
        if !plan.is_empty() && busy.iter().all(|key| !view.busy.contains(key)) {
            let named = plan.iter().flat_map(Act::objects);
            let seen = named.map(|(key, _)| (key.clone(), view.object(key).unwrap().meta().version)).collect();
            view.busy.extend(busy.clone());
            self.plans.push(Underway { acts: plan.into(), seen, busy, written: Vec::new() });
        }
    }

    /// Does the next act of one of the plans, if any is under way.
    pub fn advance(&mut self, world: &mut World, choice: usize) -> bool {
        let Some(index) = choice.checked_rem(self.plans.len()) else { return false };
        let plan = &mut self.plans[index];
        match plan.acts.pop_front() {
            Some(Act::Unless(fact, otherwise)) if !world.holds(&fact) => plan.acts = otherwise.into(),
            Some(act) => match world.act(&act, &plan.seen) {
                Ok(written) => {
                    plan.seen.extend(written.iter().map(|object| (object.key(), object.meta().version)));
                    plan.written.extend(written);
                }
                Err(()) => plan.acts.clear(),
            },
            None => {
                let plan = self.plans.remove(index);
                self.cache.view.busy.retain(|key| !plan.busy.contains(key));
                plan.written.into_iter().for_each(|object| drop(self.cache.assume(object)));
            }
        }
        true
    }
}
