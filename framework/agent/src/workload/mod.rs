//! The program in every test pod. It does one operation at a time, when the runner asks.
//!
//! So the runner's own clock brackets each write, an acknowledgement never rests on the node or the volume, and at
//! most one write has an unknown outcome when a node dies.

mod chores;
mod record;
mod target;

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
};

use anyhow::Result;
pub use chores::{SCRATCH, SCRUB_ORDERS, scrub};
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
    /// Makes this many empty files.
    Populate(u32),
    /// Answers with the `Ownership` of those files by this group.
    Audit(u32),
    /// Starts or stops writing to the scratch folder as fast as it can.
    Flood(bool),
}

pub(crate) fn plant_canary(folder: PathBuf) -> Result<()> {
    fs_err::create_dir_all(&folder)?;
    let outcome = Target::new(folder.clone(), false, 0).write(1, 0);
    anyhow::ensure!(outcome == volquake_history::Outcome::Acked, "cannot write to {}: {outcome:?}", folder.display());
    Ok(())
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

fn reply(result: std::io::Result<impl Serialize>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&result.map_err(|error| error.to_string()))
}

fn obey(target: &Mutex<Target>, stream: UnixStream) -> Result<()> {
    // The greeting tells the runner that it has reached a live container.
    (&stream).write_all(b"null\n")?;
    for line in BufReader::new(&stream).lines() {
        let op = serde_json::from_str(&line?)?;
        let mut target = target.lock();
        let mut answer = match op {
            Op::Write { record, slot } => serde_json::to_vec(&target.write(record, slot)),
            Op::Read => reply(target.read()),
            Op::Fill(limit) => reply(target.fill(limit)),
            Op::Size => reply(target.size()),
            Op::Free => reply(target.free()),
            Op::Populate(files) => reply(chores::populate(&target.path, files)),
            Op::Audit(group) => reply(chores::audit(&target.path, group)),
            Op::Flood(on) => reply(chores::flood(on)),
        }?;
        answer.push(b'\n');
        (&stream).write_all(&answer)?;
    }
    Ok(())
}
