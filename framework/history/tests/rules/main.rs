//! Each rule against the smallest histories that break it, and against their nearest lawful neighbours.

mod calls;
mod controller;
mod data;
mod hazards;
mod lifecycle;
mod story;
mod verdicts;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
