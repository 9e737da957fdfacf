//! Removing what a run put on the host, from its ledgers alone.

use std::{
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use procfs::process::Process;

use super::{
    Resource,
    cgroup::Cgroup,
    estate::*,
    ledger::{self, LEDGER},
    loops,
};
use crate::user_error;

pub(crate) fn retry<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(5)),
            result => return result.with_context(|| format!("waited 30s for {what}")),
        }
    }
}

/// Runs `work` on each item, each in a thread, and reports the first failure after all have ended.
pub(crate) fn in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a worker panicked")).fold(Ok(()), Result::and)
    })
}

/// Refuses a folder that has anything mounted in it.
pub(crate) fn remove_tree(folder: &Path) -> Result<()> {
    for mount in Process::myself()?.mountinfo()? {
        ensure!(
            !mount.mount_point.starts_with(folder),
            "{} is mounted; unmount it and run `volquake cleanup`",
            mount.mount_point.display()
        );
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => Ok(removed?),
    }
}

/// Locks a folder against other sweeps. Gives nothing if another has removed it.
fn lock(folder: &Path) -> Result<Option<std::fs::File>> {
    let Ok(file) = std::fs::File::open(folder) else { return Ok(None) };
    file.lock()?;
    Ok(folder.exists().then_some(file))
}

/// The arguments may hold a secret, so an error names only the program.
pub(crate) fn undo(argv: &[String]) -> Result<()> {
    let output = super::tool(&argv[0])
        .args(&argv[1..])
        .process_group(0)
        .output()
        .with_context(|| format!("cannot run {}", argv[0]))?;
    ensure!(
        output.status.success(),
        "{} ended with {}: {}",
        argv[0],
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

pub(super) fn sweep_lab(folder: &Path) -> Result<()> {
    lock(folder)?.map_or(Ok(()), |_lock| sweep_ledger(folder))
}

/// Processes go first, since they hold the mounts, which hold the loop devices.
fn sweep_ledger(folder: &Path) -> Result<()> {
    let ledger = folder.join(LEDGER);
    let resources = ledger::outstanding(&ledger)?;
    let (mut cgroups, mut devices, mut commands) = (Vec::new(), Vec::new(), Vec::new());
    for resource in &resources {
        match resource {
            Resource::Cgroup(path) => cgroups.push(path.clone()),
            Resource::Loop(index) => devices.push(*index),
            Resource::Undo(argv) => commands.push(argv),
            _ => {}
        }
    }
    // One that fails keeps the ledger for another try, but does not keep the rest from going.
    let undone = commands.into_iter().rev().map(|argv| undo(argv)).fold(Ok(()), Result::and);
    Cgroup::at(cgroups).remove()?;
    in_parallel(devices, |index| {
        loops::remove(index)?;
        // If the ledger stays, its next sweep must spare whoever has the number by then. A full disk stops no sweep.
        let _ = ledger::append(&ledger, &Resource::NotOurLoop(index));
        Ok(())
    })?;
    for resource in &resources {
        match resource {
            // The kernel refuses while another cgroup uses it.
            Resource::Controller(file, name) => drop(fs::write(file, format!("-{name}"))),
            Resource::LoopsNamed(text) => loops::detach_named(text)?,
            _ => {}
        }
    }
    undone.and_then(|()| remove_tree(folder))
}

pub(super) fn sweep_run(folder: &Path) -> Result<()> {
    let Some(_lock) = lock(folder)? else { return Ok(()) };
    let labs = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|lab| lab.join(LEDGER).exists());
    in_parallel(labs, |lab| sweep_lab(&lab))?;
    sweep_ledger(folder)
}

/// Waits for a run's process to end, and removes whatever it left.
pub fn guard(folder: &Path) -> Result<()> {
    let Ok(owner) = std::fs::File::open(folder.join(OWNER_LOCK)) else { return Ok(()) };
    owner.lock_shared()?;
    if folder.join(KEPT).exists() { Ok(()) } else { sweep_run(folder) }
}

/// The ids of the runs that a cleanup found.
#[derive(Debug, Default)]
pub struct Swept {
    pub removed: Vec<String>,
    pub live: Vec<String>,
    pub kept: Vec<String>,
}

fn folder_of(id: &str) -> PathBuf {
    runs_folder().join(format!("run-{id}"))
}

/// Sorts the runs on this host. Those in `removed` are dead, but not removed yet.
fn census() -> Result<Swept> {
    let mut runs = Swept::default();
    if !runs_folder().exists() {
        return Ok(runs);
    }
    let _lock = lock_runs()?;
    for entry in fs::read_dir(runs_folder())? {
        let folder = entry?.path();
        let name = folder.file_name().and_then(|name| name.to_str()?.strip_prefix("run-"));
        let Some(id) = name.filter(|id| id.len() == 8 && hex::decode(id).is_ok()) else { continue };
        let live = std::fs::File::open(folder.join(OWNER_LOCK)).is_ok_and(|owner| owner.try_lock_shared().is_err());
        match (live, folder.join(KEPT).exists()) {
            (true, _) => runs.live.push(id.to_owned()),
            (false, true) => runs.kept.push(id.to_owned()),
            (false, false) => runs.removed.push(id.to_owned()),
        }
    }
    Ok(runs)
}

/// Removes what dead runs left. Live and kept ones stay.
pub fn cleanup() -> Result<Swept> {
    let runs = census()?;
    in_parallel(&runs.removed, |id| sweep_run(&folder_of(id)))?;
    Ok(runs)
}

/// Removes a kept run: the one with that id, or the only one. Returns its id.
pub fn sweep_kept(id: Option<&str>) -> Result<String> {
    let kept = census()?.kept;
    let id = match (id, kept.as_slice()) {
        (Some(id), _) if kept.iter().any(|kept| kept == id) => id,
        (None, [only]) => only,
        (_, []) => return Err(user_error!("no cluster is up")),
        _ => return Err(user_error!("name one of the clusters that are up: {}", kept.join(", "))),
    };
    sweep_run(&folder_of(id))?;
    Ok(id.to_owned())
}
