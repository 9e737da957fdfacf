//! One module per command, or per group of small ones. Each returns its exit code.

pub mod authoring;
pub mod check;
pub mod explore;
pub mod host;
pub mod inspect;
pub mod internal;
pub mod report;
pub mod run;
pub mod selftest;
pub mod sonobuoy;
