//! Real Kubernetes clusters, and the faults that break them.
//!
//! A [`Provider`] makes [`Lab`]s. A lab is one network with a storage backend and the clusters that share it. A
//! [`Node`] is a place to run commands, with a power switch if it has one. Faults are written once, on top of that.

mod api;
mod bootstrap;
pub mod controller;
pub mod existing;
pub mod faults;
pub mod host;
pub mod image;
pub mod install;
pub mod kind;
mod provider;
pub mod remote;
pub mod salvage;
pub mod sandbox;
pub mod snapshots;
pub mod tap;
pub mod vm;
mod wait;

pub use api::ignore_missing;
pub use provider::*;
pub use wait::{Steady, poll_until};

/// An error that the user can put right: wrong input, or a host that lacks something.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UserError(pub String);

#[macro_export]
macro_rules! user_error {
    ($($format:tt)*) => { anyhow::Error::new($crate::UserError(format!($($format)*))) };
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but it is what kube and rcgen use, and needs no CMake"
)]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Chooses the TLS implementation for the whole process. Call it before any connection.
pub fn init_tls() {
    let _ = cryptography().install_default();
}
