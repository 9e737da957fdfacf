//! What runs in pods and on nodes: the workload, probes and the CSI proxy.
//!
//! The runner reaches a node's agent by a path that no network fault cuts. Each connection carries one [`Request`]
//! and then belongs to it: when the connection closes, whatever it set up is undone.

mod client;
mod fsck;
mod mux;
mod probe;
mod protocol;
pub mod proxy;
mod runtime;
mod server;
mod services;
mod wire;
pub mod workload;

pub use client::Agent;
pub use mux::{Dial, Multiplexer};
pub use protocol::*;
pub use server::Server;
pub use wire::{Stream, Wire};
