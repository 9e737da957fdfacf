//! The work queue. Plans run side by side, unless they would change the same object.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use strum::IntoEnumIterator;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use super::{perform::Work, watch::Cache, *};

const WORKERS: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Queue {
    order: VecDeque<Task>,
    queued: HashSet<Task>,
    /// For each busy object, the tasks that wait for it.
    blocked: HashMap<Key, BTreeSet<Task>>,
    retries: BTreeSet<(Instant, Task)>,
    back_offs: HashMap<Task, (Instant, Duration)>,
}

impl Queue {
    fn add(&mut self, tasks: impl IntoIterator<Item = Task>) {
        self.order.extend(tasks.into_iter().filter(|task| self.queued.insert(task.clone())));
    }

    /// The next plan that can start, with the objects that it keeps busy.
    fn next(&mut self, view: &View, means: Means) -> Option<(Task, Plan, Vec<Key>)> {
        while let Some(task) = self.order.pop_front() {
            self.queued.remove(&task);
            let plan = step(view, means, &task);
            let keys = busy_keys(&task, &plan);
            match keys.iter().find(|key| view.busy.contains(key)) {
                Some(busy) => _ = self.blocked.entry(busy.clone()).or_default().insert(task),
                None if plan.is_empty() => self.settle(&task),
                None => return Some((task, plan, keys)),
            }
        }
        None
    }

    /// Adds what may have held back while `task` kept the object busy.
    fn wake(&mut self, view: &View, key: Key, task: &Task, wrote: bool) {
        let waiting = self.blocked.remove(&key).unwrap_or_default();
        // Attaching and telling each hold back while the other is under way.
        let object = view.object(&key).filter(|_| matches!(key.0, Kind::Node | Kind::Attachment));
        self.add(object.into_iter().flat_map(|object| view.concerns(object)).filter(|other| other != task));
        // A volume that was passed over while it was busy may be free still.
        let offer = view.get(&key.1).filter(|volume: &&Volume| key.0 == Kind::Volume && volume.is_free());
        let moved = offer.is_some() && (wrote || *task != Task::Volume(key.1.clone()));
        self.add(waiting.into_iter().chain(moved.then_some(Task::Volume(key.1))));
    }

    fn finish(&mut self, task: Task, ended: Result<bool>) {
        match ended {
            Ok(true) => self.settle(&task),
            // A conflict only means that the view was behind.
            Err(error) if !matches!(api::code(&error), Some(404 | 409)) => {
                tracing::warn!("{task:?}: {error:#}");
                self.retry(task)
            }
            _ => self.retry(task),
        }
    }

    fn settle(&mut self, task: &Task) {
        self.back_offs.remove(task).map(|(due, _)| self.retries.remove(&(due, task.clone())));
    }

    fn retry(&mut self, task: Task) {
        let pause = self.back_offs.get(&task).map_or(FIRST_RETRY, |(_, last)| LAST_RETRY.min(*last * 2));
        self.settle(&task);
        let due = Instant::now() + pause;
        self.retries.insert((due, task.clone()));
        self.back_offs.insert(task, (due, pause));
    }
}

pub async fn run(performer: &Performer, means: Means, resync: Duration) -> Result<()> {
    let mut changes = futures::stream::select_all(Kind::iter().map(|kind| performer.api.watch(kind)));
    let (mut cache, mut queue, mut running) = (Cache::default(), Queue::default(), FuturesUnordered::new());
    let mut resyncs = interval_at(Instant::now() + resync, resync);
    resyncs.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        while cache.is_synced()
            && running.len() < WORKERS
            && let Some((task, plan, keys)) = queue.next(&cache.view, means)
        {
            let named = plan.iter().flat_map(Act::objects);
            let objects = named.filter_map(|(key, _)| Some((key.clone(), cache.view.object(key)?.clone()))).collect();
            cache.view.busy.extend(keys.clone());
            running.push(async move {
                let mut work = Work { objects, written: Vec::new() };
                (performer.perform(&plan, &mut work).await, task, keys, work.written)
            });
        }
        let retry = queue.retries.first().map(|(due, _)| *due);
        tokio::select! {
            Some(change) = changes.next() => queue.add(cache.apply(change)?),
            Some((ended, task, keys, written)) = running.next() => {
                for key in keys {
                    cache.view.busy.remove(&key);
                    queue.wake(&cache.view, key, &task, !written.is_empty());
                }
                written.into_iter().for_each(|object| queue.add(cache.assume(object)));
                queue.finish(task, ended);
            }
            () = sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => {
                let due = queue.retries.pop_first().map(|(_, task)| task);
                queue.add(due);
            }
            _ = resyncs.tick() => {
                queue.add(cache.view.everything());
                performer.forget_old_events();
            }
        }
    }
}
