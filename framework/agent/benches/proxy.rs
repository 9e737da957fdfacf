//! The time that the proxy adds to a call, with both of its round trips to a runner that writes a history.

#[path = "../tests/proxy/stand.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod stand;

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use volquake_agent::proxy::{Command, Report};
use volquake_csi::Client;

const CALLS: usize = 5000;

/// The median and the 99th percentile. The kubelet makes a connection for each call, and a sidecar keeps one.
async fn time(socket: &Path, connection_per_call: bool) -> [Duration; 2] {
    let (kept, mut times) = (Client::new(socket), Vec::new());
    for _ in 0..CALLS {
        let started = Instant::now();
        let client = if connection_per_call { Client::new(socket) } else { kept.clone() };
        client.call(stand::create("volume")).await.unwrap();
        times.push(started.elapsed());
    }
    times.sort();
    [times[CALLS / 2], times[CALLS * 99 / 100]]
}

#[tokio::main]
async fn main() {
    let (stand, mut wire) = stand::Stand::new().await;
    let mut history = tempfile::tempfile().unwrap();
    tokio::spawn(async move {
        while let Ok(report) = wire.receive::<Report>().await {
            history.write_all(&serde_json::to_vec(&report).unwrap()).unwrap();
            match report {
                Report::Called { call, .. } => wire.send(&(call, Command::Attempt)).await.unwrap(),
                Report::Answered { call, .. } => wire.send(&(call, Command::Deliver(0))).await.unwrap(),
                _ => {}
            }
        }
    });
    for (client, connection_per_call) in [("one connection", false), ("a connection per call", true)] {
        let direct = time(&stand.socket.with_added_extension("volquake"), connection_per_call).await;
        let proxied = time(&stand.socket, connection_per_call).await;
        println!("{client}, median and p99 of {CALLS} calls: direct {direct:.0?}, through the proxy {proxied:.0?}");
    }
}
