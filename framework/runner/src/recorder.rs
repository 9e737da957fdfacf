//! Writing a history, and keeping its facts current for those who wait on them.

use std::{io::Write, path::Path, sync::Arc, time::Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;
use volquake_history::{At, Entry, Event, Facts};

use crate::redact::Redactor;

/// The longest message that a history keeps, in bytes.
const LONGEST: usize = 2000;

pub(crate) struct Recorder {
    started: Instant,
    state: Mutex<State>,
    /// Of all events but writes, which are the bulk.
    changes: watch::Sender<()>,
    changes_and_writes: watch::Sender<()>,
    redactor: Arc<Redactor>,
}

struct State {
    facts: Facts,
    file: fs_err::File,
    clock: At,
}

impl Recorder {
    pub(crate) fn create(path: &Path, redactor: Arc<Redactor>) -> Result<Self> {
        let state = State { facts: Facts::default(), file: fs_err::File::create(path)?, clock: At(0) };
        let (changes, changes_and_writes) = Default::default();
        Ok(Recorder { started: Instant::now(), state: Mutex::new(state), changes, changes_and_writes, redactor })
    }

    /// No two readings are equal, so times order events.
    fn tick(&self, state: &mut State) -> At {
        state.clock = At((self.started.elapsed().as_micros() as u64).max(state.clock.0 + 1));
        state.clock
    }

    pub(crate) fn now(&self) -> At {
        self.tick(&mut self.state.lock())
    }

    pub(crate) fn record(&self, event: Event) -> At {
        self.record_with(|_| (event, ())).0
    }

    /// Records an event that depends on the facts, with none in between. Nothing is recorded after the end.
    pub(crate) fn record_with<T>(&self, make: impl FnOnce(&Facts) -> (Event, T)) -> (At, T) {
        let mut state = self.state.lock();
        let (mut event, extra) = make(&state.facts);
        let t = self.tick(&mut state);
        if !state.facts.ended {
            for text in free_text(&mut event) {
                *text = self.redactor.text(text);
                text.truncate(text.floor_char_boundary(LONGEST));
            }
            let is_write = matches!(event, Event::Write(_));
            let entry = Entry { t, event };
            // One write per line, so that a killed run leaves all that it saw.
            let line = serde_json::to_string(&entry).expect("an entry is plain data") + "\n";
            let saved =
                state.file.write_all(line.as_bytes()).map_err(|error| format!("cannot save the history: {error}"));
            if let Err(problem) = state.facts.apply(entry).map_err(|misfit| misfit.to_string()).and(saved) {
                state.facts.troubles.push(problem);
            }
            self.changes.send_if_modified(|()| !is_write);
            self.changes_and_writes.send_replace(());
        }
        (t, extra)
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Facts) -> T) -> T {
        look(&self.state.lock().facts)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(crate) fn changes_and_writes(&self) -> watch::Receiver<()> {
        self.changes_and_writes.subscribe()
    }

    /// For a test that does not look at writes.
    pub(crate) async fn until(&self, test: impl Fn(&Facts) -> bool) {
        let mut changes = self.changes();
        while !self.read(&test) {
            let _ = changes.changed().await;
        }
    }
}

/// The parts of an event that another program wrote.
fn free_text(event: &mut Event) -> Vec<&mut String> {
    match event {
        Event::Reply(reply) => vec![&mut reply.message],
        Event::Warning(warning) | Event::Notice(warning) => vec![&mut warning.message],
        // The source of a network filesystem can hold its credentials.
        Event::Mounts { mounts, .. } => mounts.iter_mut().map(|mount| &mut mount.source).collect(),
        Event::Crash(text) | Event::Trouble(text) | Event::FsCheck { errors: Some(text), .. } => vec![text],
        _ => Vec::new(),
    }
}
