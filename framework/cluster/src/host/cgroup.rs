//! A cgroup of ours, in every hierarchy of cgroup v1 or in the one of v2.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use procfs::process::Process;
use rustix::{
    fs::{Mode, OFlags, openat},
    mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen},
    process::{Pid, Signal, kill_process},
};
use serde::{Deserialize, Serialize};

use super::{Ledger, Resource, sweep::retry};

pub const ROOT: &str = "/sys/fs/cgroup";
/// The v2 controllers that the kubelet and runc need.
const CONTROLLERS: [&str; 5] = ["cpu", "cpuset", "io", "memory", "pids"];

/// The folders in which to make our cgroups, one per hierarchy.
///
/// Under v1 that is our own cgroup, so its limits hold. Under v2 it is the root, since a cgroup that holds a process
/// cannot pass controllers down.
pub fn hierarchies() -> Result<Vec<PathBuf>> {
    if Path::new(ROOT).join("cgroup.controllers").exists() {
        // Only the kernel's own root, which has no type, may hold processes and still pass controllers down.
        let occupied =
            Path::new(ROOT).join("cgroup.type").exists() && !fs::read(Path::new(ROOT).join("cgroup.procs"))?.is_empty();
        ensure!(!occupied, "this container's root cgroup holds processes");
        return Ok(vec![ROOT.into()]);
    }
    let me = Process::myself()?;
    let own = me.cgroups()?.0;
    let mut folders = BTreeSet::new();
    for mount in
        me.mountinfo()?.into_iter().filter(|mount| mount.fs_type == "cgroup" && mount.mount_point.starts_with(ROOT))
    {
        let has =
            |controller: &String| mount.super_options.contains_key(controller.split('=').next().unwrap_or_default());
        if let Some(cgroup) = own.iter().find(|cgroup| cgroup.controllers.iter().any(has)) {
            let inside = Path::new(&cgroup.pathname).strip_prefix(&mount.root).unwrap_or(Path::new(""));
            folders.insert(mount.mount_point.join(inside));
        }
    }
    ensure!(folders.iter().any(|folder| folder.starts_with(Path::new(ROOT).join("freezer"))), "no freezer cgroup");
    Ok(folders.into_iter().collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup {
    pub folders: Vec<PathBuf>,
}

/// Lets the children of a v2 cgroup use the controllers, and tells `switched_on` of each before it is added.
pub fn delegate(folder: &Path, mut switched_on: impl FnMut(&Path, &str) -> Result<()>) -> Result<()> {
    let control = folder.join("cgroup.subtree_control");
    let Ok(enabled) = std::fs::read_to_string(&control) else { return Ok(()) };
    let available = fs::read_to_string(folder.join("cgroup.controllers"))?;
    let lists = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    for name in CONTROLLERS.into_iter().filter(|name| lists(&available, name) && !lists(&enabled, name)) {
        switched_on(&control, name)?;
        fs::write(&control, format!("+{name}"))?;
    }
    Ok(())
}

/// The folder and all below it, children first.
fn subtree(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    let children = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    children.flat_map(|child| subtree(&child.path())).chain([folder.to_owned()]).collect()
}

impl Cgroup {
    pub(super) fn at(folders: Vec<PathBuf>) -> Self {
        Cgroup { folders }
    }

    pub fn create(name: &str, ledger: &Ledger) -> Result<Self> {
        let parents = Cgroup::at(hierarchies()?);
        for parent in &parents.folders {
            ledger.record(Resource::Cgroup(parent.join(name)))?;
            delegate(parent, |file, name| ledger.record(Resource::Controller(file.into(), name.into())))?;
        }
        parents.make(name)
    }

    pub fn child(&self, name: &str) -> Result<Self> {
        self.folders.iter().try_for_each(|folder| delegate(folder, |_, _| Ok(())))?;
        self.make(name)
    }

    fn make(&self, name: &str) -> Result<Self> {
        for parent in &self.folders {
            let folder = parent.join(name);
            fs::create_dir(&folder)?;
            // A v1 cpuset takes no process until it has CPUs and memory nodes.
            if folder.join("cpuset.memory_migrate").exists() {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(folder.join(file), fs::read(parent.join(file))?)?;
                }
            }
        }
        Ok(Cgroup::at(self.folders.iter().map(|parent| parent.join(name)).collect()))
    }

    /// Moves the calling process in.
    pub fn enter(&self) -> Result<()> {
        Ok(self.folders.iter().try_for_each(|folder| fs::write(folder.join("cgroup.procs"), "0"))?)
    }

    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.folders.iter().try_for_each(|folder| set_frozen(folder, frozen))
    }

    /// Every process is in each hierarchy, so one is enough.
    fn processes(&self) -> Vec<i32> {
        let folders =
            self.folders.iter().find(|folder| folder.exists()).map(|folder| subtree(folder)).unwrap_or_default();
        let lists = folders.iter().filter_map(|folder| std::fs::read_to_string(folder.join("cgroup.procs")).ok());
        lists.flat_map(|list| list.lines().filter_map(|pid| pid.parse().ok()).collect::<Vec<_>>()).collect()
    }

    /// Returns once no process is left. A frozen one dies only after its thaw, and one that waits for a FUSE server
    /// only after the connection is aborted.
    pub fn kill(&self) -> Result<()> {
        let connections = fuse_connections(&self.processes())?;
        retry("our processes to end", || {
            let processes = self.processes();
            for pid in processes.iter().copied().filter_map(Pid::from_raw) {
                let _ = kill_process(pid, Signal::KILL);
            }
            if processes.is_empty() {
                return Ok(());
            }
            for folder in
                self.folders.iter().filter(|folder| freezer(folder).is_some()).flat_map(|folder| subtree(folder))
            {
                let _ = set_frozen(&folder, false);
            }
            for connection in &connections {
                let _ = rustix::io::write(connection, b"1");
            }
            anyhow::bail!("processes {processes:?} remain")
        })
    }

    pub fn remove(&self) -> Result<()> {
        retry("our cgroups to empty", || {
            // A machine that was booting when its run died may have joined only now.
            self.kill()?;
            Ok(self.folders.iter().flat_map(|folder| subtree(folder)).try_for_each(fs::remove_dir)?)
        })
    }
}

/// The folder's freezer file, with what to write there to thaw and to freeze.
fn freezer(folder: &Path) -> Option<(PathBuf, [&'static str; 2])> {
    let versions = [("freezer.state", ["THAWED", "FROZEN"]), ("cgroup.freeze", ["0", "1"])];
    versions.map(|(file, states)| (folder.join(file), states)).into_iter().find(|(file, _)| file.exists())
}

fn set_frozen(folder: &Path, frozen: bool) -> Result<()> {
    Ok(freezer(folder).map_or(Ok(()), |(file, states)| fs::write(file, states[usize::from(frozen)]))?)
}

/// The `abort` files of the FUSE filesystems that these processes have mounted and the host has not.
fn fuse_connections(processes: &[i32]) -> Result<Vec<std::os::fd::OwnedFd>> {
    let mounted = |process: Process| -> BTreeSet<String> {
        let mounts =
            process.mountinfo().into_iter().flatten().filter(|mount| mount.fs_type.split('.').next() == Some("fuse"));
        mounts.filter_map(|mount| Some(mount.majmin.strip_prefix("0:")?.to_owned())).collect()
    };
    let ours: BTreeSet<String> = processes.iter().filter_map(|pid| Process::new(*pid).ok()).flat_map(mounted).collect();
    let ours = &ours - &mounted(Process::myself()?);
    if ours.is_empty() {
        return Ok(Vec::new());
    }
    let context = fsopen("fusectl", FsOpenFlags::FSOPEN_CLOEXEC).context("cannot open fusectl")?;
    fsconfig_create(&context)?;
    let control = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    let open =
        |number| openat(&control, format!("{number}/abort"), OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()).ok();
    Ok(ours.iter().filter_map(open).collect())
}
