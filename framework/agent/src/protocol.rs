//! What the runner can ask of a node. The first line of every answer is a `Result` whose error is a message.

use std::{net::SocketAddr, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Ping,
    /// Answers with the command's output.
    Run {
        argv: Vec<String>,
        input: String,
    },
    /// Answers whether the node's firewall lets a packet leave for the address.
    CanSend(SocketAddr),
    /// Answers with the node's TCP port by which the runner came, if it came by one. No cut may close it.
    Lifeline,
    /// Sends the volume mounts now, and again on each change.
    WatchMounts,
    Survey,
    /// Writes back the filesystem of the kubelet's root folder, and no other.
    SyncDisk,
    /// Answers with an [`FsCheck`] of the filesystem mounted at the path.
    CheckFilesystem(PathBuf),
    /// Writes a record of no scenario into the folder. A pod that reads it has left its own volume.
    PlantCanary(PathBuf),
    /// Keeps the mount at the path busy.
    HoldOpen(PathBuf),
    /// Waits for the workload of the pod with this UID, then carries [`crate::workload::Op`]s to it.
    Workload(String),
    /// Carries bytes to and from a TCP connection.
    Dial(SocketAddr),
    /// Kills the workload of the pod with this UID.
    KillWorkload(String),
    /// Puts the CSI proxy in front of a socket. A relative path is under the kubelet's root folder.
    Proxy(PathBuf),
    /// Answers with the [`crate::proxy::Description`] of the plugin at that socket.
    Describe(PathBuf),
    /// Answers if the container runtime at that socket serves CRI.
    PingRuntime(PathBuf),
    /// Starts a daemon, on a machine that has no service manager of its own.
    Start(Service),
    Stop {
        name: String,
        kill: bool,
    },
    /// Sends a description of each daemon that has ended without being stopped.
    WatchCrashes,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub argv: Vec<String>,
    /// It may hold secrets.
    pub env: Vec<(String, String)>,
    pub log: PathBuf,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FsCheck {
    Clean,
    Errors(String),
    /// No checker can read this kind of filesystem while it is mounted.
    Unsupported,
}
