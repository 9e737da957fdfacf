//! One module per command, or per group of small ones. Each returns its exit code.

pub mod check;
pub mod explore;
pub mod host;
pub mod inspect;
pub mod internal;
pub mod run;
pub mod selftest;
