//! The CSI messages, with a gRPC client and server for Unix sockets.
//!
//! Only the fields that Volquake reads are declared. `secrets` is not among them, so a secret is never decoded and
//! cannot reach a log. A `oneof` is declared as its optional members, which is the same on the wire.

mod authority;
mod client;
pub mod controller;
pub mod identity;
pub mod node;
pub mod registration;
mod server;
mod types;

pub use authority::with_valid_authority;
pub use client::Client;
pub use server::Router;
pub use tonic::{Code, Status};
pub use types::*;

/// A request message, which names its method and its reply.
pub trait Rpc: prost::Message + Default + Send + Sync + 'static {
    const PATH: &'static str;
    type Reply: prost::Message + Default + Send + Sync + 'static;
}

macro_rules! service {
    ($service:literal { $($method:ident -> $reply:ty),* $(,)? }) => {
        $(impl $crate::Rpc for $method {
            const PATH: &'static str = concat!("/", $service, "/", stringify!($method));
            type Reply = $reply;
        })*
    };
}
use service;
