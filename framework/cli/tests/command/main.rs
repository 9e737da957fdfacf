//! The `volquake` command, as users run it. Most tests boot real clusters and need root. Those of `usage`, `reports` and `stored` do not.
//!
//! The tests of `kind` and `vm`, and the longest others, are ignored by default. `ci/test` runs a few of them, and `ci/matrix` all.

mod controller;
mod defects;
mod explore;
mod host;
mod kind;
mod manual;
mod mishaps;
mod program;
mod reports;
mod shards;
mod stored;
mod support;
mod usage;
mod vendor;
mod vm;
