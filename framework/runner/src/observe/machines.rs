//! Watching machines through their agents. Each watch ends with the machine's power, and is started again at boot.

use std::sync::Arc;

use anyhow::Result;
use volquake_agent::{Agent, Request};
use volquake_history::{Event, FaultKind};

use super::Tasks;
use crate::recorder::Recorder;

/// Returns once the present table is recorded.
pub(crate) async fn watch_mounts(node: &str, agent: &Agent, recorder: &Arc<Recorder>, tasks: &Tasks) -> Result<()> {
    let (mounts, mut wire) = agent.open(Request::WatchMounts).await?;
    let (node, recorder) = (node.to_owned(), recorder.clone());
    recorder.record(Event::Mounts { node: node.clone(), mounts });
    tasks.spawn(async move {
        while let Ok(mounts) = wire.receive().await {
            recorder.record(Event::Mounts { node: node.clone(), mounts });
        }
        lost(&node, &recorder);
    });
    Ok(())
}

pub(crate) async fn watch_crashes(machine: &str, agent: &Agent, recorder: &Arc<Recorder>, tasks: &Tasks) -> Result<()> {
    let ((), mut wire) = agent.open(Request::WatchCrashes).await?;
    let (machine, recorder) = (machine.to_owned(), recorder.clone());
    tasks.spawn(async move {
        while let Ok(crash) = wire.receive::<String>().await {
            if !is_off(&machine, &recorder) {
                recorder.record(Event::Crash(format!("on {machine}, {crash}")));
            }
        }
        lost(&machine, &recorder);
    });
    Ok(())
}

fn is_off(machine: &str, recorder: &Recorder) -> bool {
    recorder.read(|facts| facts.node_suffered(machine, &[FaultKind::PowerOff], facts.now, facts.now))
}

fn lost(machine: &str, recorder: &Recorder) {
    if !is_off(machine, recorder) {
        recorder.record(Event::Crash(format!("{machine} stopped answering")));
    }
}
