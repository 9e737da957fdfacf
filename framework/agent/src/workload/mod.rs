//! The program in every test pod. It does one operation at a time, when the runner asks.
//!
//! So the runner's own clock brackets each write, an acknowledgement never rests on the node or the volume, and at
//! most one write has an unknown outcome when a node dies.

mod record;
mod target;

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
};

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use target::{SLOTS, Target};
use tokio::signal::unix::{SignalKind, signal};

/// The emptyDir volume that holds the pod's control socket.
pub const CONTROL_VOLUME: &str = "volquake";
pub const CONTROL_SOCKET: &str = "control.sock";

#[derive(Debug, Serialize, Deserialize)]
pub enum Op {
    /// Answers with an `Outcome`.
    Write { record: u64, slot: u32 },
    /// Answers with `Result<Contents, String>`.
    Read,
    /// Takes up the filesystem's free space, but at most this many bytes. Answers whether it is then full.
    Fill(u64),
    /// Gives that space back.
    Free,
    /// Answers with the size of the device or of the filesystem, in bytes.
    Size,
}

/// Serves the runner until SIGTERM.
pub async fn run(target: Target, control: PathBuf) -> Result<()> {
    let socket = control.join(CONTROL_SOCKET);
    let _ = std::fs::remove_file(&socket);
    let listener = UnixListener::bind(socket)?;
    std::thread::spawn(move || {
        let target = Mutex::new(target);
        std::thread::scope(|scope| {
            for stream in listener.incoming().flatten() {
                scope.spawn(|| obey(&target, stream));
            }
        });
    });
    pause().await
}

/// Waits for SIGTERM, which the first process of a container would otherwise ignore.
pub async fn pause() -> Result<()> {
    signal(SignalKind::terminate())?.recv().await;
    Ok(())
}

fn obey(target: &Mutex<Target>, stream: UnixStream) -> Result<()> {
    // The greeting tells the runner that it has reached a live container.
    (&stream).write_all(b"null\n")?;
    for line in BufReader::new(&stream).lines() {
        let op = serde_json::from_str(&line?)?;
        let mut target = target.lock();
        let mut answer = match op {
            Op::Write { record, slot } => serde_json::to_vec(&target.write(record, slot)),
            Op::Read => serde_json::to_vec(&target.read().map_err(|error| error.to_string())),
            Op::Fill(limit) => serde_json::to_vec(&target.fill(limit).map_err(|error| error.to_string())),
            Op::Size => serde_json::to_vec(&target.size().map_err(|error| error.to_string())),
            Op::Free => serde_json::to_vec(&target.free().map_err(|error| error.to_string())),
        }?;
        answer.push(b'\n');
        (&stream).write_all(&answer)?;
    }
    Ok(())
}
