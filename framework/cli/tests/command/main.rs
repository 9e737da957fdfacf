//! The `volquake` command, as users run it. Every module but `usage` boots real clusters, and needs root.
//!
//! The tests of `kind` and `vm` are ignored by default. `ci/test` runs a few of them, and `ci/matrix` all.

mod controller;
mod defects;
mod explore;
mod host;
mod kind;
mod support;
mod usage;
mod vendor;
mod vm;
