//! The CSI proxy. It stands in a driver's socket's place, and lets the runner decide the fate of each call.
//!
//! A call that changes a volume waits for the runner both before the driver receives it and before the caller gets
//! the answer. The order of calls in the history is therefore their true order, across all nodes.

mod describe;
mod relay;
mod socket;
mod summary;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::Result;
pub use describe::Description;
pub(crate) use describe::describe;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use summary::Summary;
use tokio::sync::mpsc;
use volquake_history::Code;

use crate::{Wire, server::answer};

/// From the proxy to the runner.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The proxy has taken the place of a new socket. If `late`, a client had reached the driver first.
    InPlace {
        late: bool,
    },
    /// A call waits for a [`Command`].
    Called {
        call: u64,
        summary: Summary,
    },
    Answered {
        call: u64,
        attempt: usize,
        code: Code,
        message: String,
        created: Option<String>,
    },
    NotKilled(String),
    /// The caller hung up, or the call is finished. Any attempt still open is cancelled.
    Closed {
        call: u64,
    },
}

/// From the runner to the proxy, paired with the number of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Sends the call to the driver. Attempts are numbered from 0.
    Attempt,
    /// Gives the caller the driver's answer to that attempt.
    Deliver(usize),
    /// Gives the caller an error.
    Refuse(Code),
    /// Kills the driver's process, whatever the call's number.
    KillPlugin,
}

/// The calls that wait for the runner.
struct Switchboard {
    reports: mpsc::UnboundedSender<Report>,
    waiting: Mutex<(u64, HashMap<u64, mpsc::UnboundedSender<Command>>)>,
}

impl Switchboard {
    fn report(&self, report: Report) {
        let _ = self.reports.send(report);
    }
}

/// Proxies `path` until the runner hangs up, then puts the driver's socket back.
pub async fn run(path: PathBuf, wire: &mut Wire) -> Result<()> {
    let (reports, mut reported) = mpsc::unbounded_channel();
    let board = Arc::new(Switchboard { reports, waiting: Mutex::default() });
    answer(wire, Ok(())).await?;
    let mut standing = std::pin::pin!(socket::stand_in(&path, board.clone()));
    loop {
        tokio::select! {
                    failed = &mut standing => return failed,
                    Some(report) = reported.recv() => wire.send(&report).await?,
                    command = wire.receive::<(u64, Command)>() => match command? {
                        (_, Command::KillPlugin) => {
         if let Err(error) = socket::kill_plugin(&path).await {
        board.report(Report::NotKilled(format!("{error:#}")));
        }
        }
                        (call, command) => drop(board.waiting.lock().1.get(&call).map(|waiting| waiting.send(command))),
                    },
                }
    }
}
