//! The run's images, unpacked once on a disk that every node mounts read-only.
//!
//! A node gets its own copy of containerd's records, and links to the layers. So no node imports anything, and all
//! share one copy in memory.

use std::{os::unix::fs::symlink, path::Path};

use anyhow::Result;
use fs_err as fs;
use volquake_agent::Request;

use super::{Settings, gateway::Doors, machine::*};
use crate::bootstrap::{Worker, start};

/// Where a node sees the disk.
pub(super) const UNPACKED: &str = "/opt/volquake/unpacked";
const STORE: &str = "var/lib/containerd";

/// Has a machine with no network import the images, and halts it. Returns its disk, which lasts as long as the run.
pub(super) async fn make(settings: &Settings, name: &str, worker: &Worker) -> Result<u32> {
    let machine = Machine::create(&Ground::new(settings, name)?, worker.member.clone(), 0, None).await?;
    worker.write_files(&machine.etc())?;
    machine.boot(Doors::default()).await?;
    let (agent, [(runtime, command), ..]) = (machine.agent(), worker.daemons());
    agent.run(&["ip", "link", "set", "lo", "up"], "").await?;
    start(&agent, runtime, &command).await?;
    worker.wait_for_runtime(&agent).await?;
    worker.import_images(&agent).await?;
    agent.ask::<()>(Request::Stop { name: runtime.into(), kill: false }).await?;
    machine.halt().await
}

/// Gives a node the images at its first boot. They are synced, as on a node that has been up for a while.
pub(super) fn adopt() -> Result<()> {
    let own = Path::new("/").join(STORE);
    if !own.exists() {
        mirror(&Path::new(UNPACKED).join(STORE), &own)?;
        rustix::fs::syncfs(fs::File::open(own)?)?;
    }
    Ok(())
}

fn mirror(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let holds_layers = from.ends_with("snapshots") || from.ends_with("blobs/sha256");
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()?.is_dir() {
            _ if holds_layers => symlink(source, target)?,
            true => mirror(&source, &target)?,
            false => drop(fs::copy(source, target)?),
        }
    }
    Ok(())
}
