//! Clusters whose nodes are machines in their own right: kind's, the user's, and the guests of the `vm` provider.
//!
//! Such a node has systemd. Its agent is reached through a privileged pod or by SSH.

mod inventory;
mod journal;
mod lab;
mod node;
mod options;
mod pod;
mod pod_agent;
mod preflight;
mod reach;
mod removal;
pub(crate) mod ssh;
mod visit;

pub use inventory::Inventory;
pub use journal::warden;
pub(crate) use lab::{Clusters, Door, RemoteLab};
pub(crate) use node::{Power, RemoteNode, Switch, logs};
pub use options::{Access, Options};
pub use pod_agent::serve_in_pod;
pub(crate) use reach::connect;
pub use removal::{Removed, cleanup};
pub(crate) use visit::Visit;

/// `text` as one word of a shell command. No command can be given a NUL, so a text with one becomes an empty word.
pub fn quote(text: &str) -> String {
    shlex::try_quote(text).map_or("''".into(), String::from)
}
