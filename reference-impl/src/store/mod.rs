//! The block store. Volumes live here, off the nodes.
//!
//! Each attachment has a generation, and I/O is refused unless it comes from a current one. That is the fence. I/O
//! holds the catalogue's read lock and a detach takes its write lock, so no write lands after a detach has returned.

mod catalogue;
mod client;
mod protocol;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use client::{Client, Disk};
pub(crate) use protocol::*;
pub(crate) use server::serve;
