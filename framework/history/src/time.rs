//! The runner's clock, and values that change along it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Microseconds since the scenario began, on the runner's clock. No node's clock is ever read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct At(pub u64);

/// How late a watch may deliver a change, next to an event that reached the runner by another path.
const WATCH_LAG: u64 = 1_000_000;

impl At {
    /// The time by which a watch has delivered whatever had happened at `self`.
    pub fn plus_lag(self) -> At {
        At(self.0.saturating_add(WATCH_LAG))
    }

    pub fn seconds_since(self, earlier: At) -> f64 {
        self.0.saturating_sub(earlier.0) as f64 / 1e6
    }
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}s", self.seconds_since(At(0)))
    }
}

/// The states of one thing, oldest first. It always holds at least one.
#[derive(Clone, Debug)]
pub struct Timeline<T>(Vec<(At, T)>);

impl<T> Timeline<T> {
    pub(crate) fn new(at: At, state: T) -> Self {
        Timeline(vec![(at, state)])
    }

    pub(crate) fn push(&mut self, at: At, state: T) {
        self.0.push((at, state));
    }

    pub fn first_seen(&self) -> At {
        self.0[0].0
    }

    pub fn initial(&self) -> &T {
        &self.0[0].1
    }

    pub fn latest(&self) -> &T {
        &self.0[self.0.len() - 1].1
    }

    pub fn at(&self, at: At) -> Option<&T> {
        self.0[..self.0.partition_point(|(t, _)| *t <= at)].last().map(|(_, state)| state)
    }

    pub fn iter(&self) -> impl Iterator<Item = (At, &T)> {
        self.0.iter().map(|(at, state)| (*at, state))
    }

    /// Each change after `from` and before `to`, as its time, the state before and the state after.
    pub fn changes(&self, from: At, to: At) -> impl Iterator<Item = (At, &T, &T)> {
        let current = self.0.partition_point(|(t, _)| *t <= from).saturating_sub(1);
        self.0[current..]
            .windows(2)
            .take_while(move |pair| pair[1].0 < to)
            .map(|pair| (pair[1].0, &pair[0].1, &pair[1].1))
    }

    /// When `test` first held.
    pub fn first(&self, test: impl Fn(&T) -> bool) -> Option<At> {
        self.iter().find(|(_, state)| test(state)).map(|(at, _)| at)
    }
}
