//! What a run has put on the host. Each resource is written down before it is made, so any crash can be cleaned up.

use std::{
    io::Write,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::{Context, Result};
use fs_err as fs;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

/// Held by the run's process for as long as it lives.
pub(super) const OWNER_LOCK: &str = "owner.lock";
/// Marks a run whose clusters stay after its process ends.
pub(super) const KEPT: &str = "kept";
pub(super) const LEDGER: &str = "ledger.jsonl";

pub(super) fn runs_folder() -> PathBuf {
    super::own_folder("VOLQUAKE_STATE", "/var/lib", ".local/state")
}

/// Keeps a cleanup from seeing a run between the making of its folder and the taking of its lock.
pub(super) fn lock_runs() -> Result<std::fs::File> {
    let folder = std::fs::File::open(runs_folder())?;
    folder.lock()?;
    Ok(folder)
}

/// One run's folder, with a folder and a [`Ledger`] for each of its labs.
pub struct Estate {
    pub id: String,
    pub folder: PathBuf,
    owner: fs::File,
}

impl Estate {
    /// Also starts a guard, a process that cleans up if this one dies.
    pub fn new() -> Result<Self> {
        let id = hex::encode(rand::random::<[u8; 4]>());
        let runs = runs_folder();
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&runs)
            .with_context(|| format!("cannot make {}", runs.display()))?;
        let folder = fs::canonicalize(runs)?.join(format!("run-{id}"));
        let owner = {
            let _runs = lock_runs()?;
            std::fs::DirBuilder::new().mode(0o700).create(&folder)?;
            let owner = fs::File::create(folder.join(OWNER_LOCK))?;
            owner.file().lock()?;
            owner
        };
        let estate = Estate { id, folder, owner };
        let mut guard = Command::new("/proc/self/exe");
        guard.arg0("volquake").args(["internal", "guard"]).arg(&estate.folder).process_group(0);
        let mut guard = guard.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        fs::write(estate.folder.join(GUARD_PID), guard.id().to_string())?;
        std::thread::spawn(move || guard.wait());
        // Machines boot from a copy, so that a rebuild cannot change a run.
        fs::copy("/proc/self/exe", estate.executable())?;
        Ok(estate)
    }

    pub fn executable(&self) -> PathBuf {
        self.folder.join("volquake")
    }

    pub fn ledger(&self, lab: &str) -> Result<Ledger> {
        let folder = self.folder.join(lab);
        fs::create_dir(&folder)?;
        fs::write(folder.join(LEDGER), "")?;
        Ok(Ledger { folder, swept: Arc::default() })
    }

    /// Leaves everything running after this process ends.
    pub fn keep(&self) -> Result<()> {
        Ok(fs::write(self.folder.join(KEPT), "")?)
    }

    /// Removes everything, unless it is kept.
    pub fn close(&self) -> Result<()> {
        let guard = fs::read_to_string(self.folder.join(GUARD_PID))?;
        if !self.folder.join(KEPT).exists() {
            super::sweep::sweep_run(&self.folder)?;
        }
        self.owner.file().unlock()?;
        // The guard now finds nothing to do. Waiting for it means that no process of ours outlives the command.
        let guard = Path::new("/proc").join(guard);
        let _ = super::sweep::retry("the guard to end", || {
            anyhow::ensure!(!guard.exists());
            Ok(())
        });
        Ok(())
    }
}

const GUARD_PID: &str = "guard.pid";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Cgroup(PathBuf),
    /// A controller that we switched on in this `cgroup.subtree_control` file.
    Controller(PathBuf, String),
    Loop(u32),
    /// Another program added this loop device first.
    NotOurLoop(u32),
    /// A command that removes something, or ends a fault.
    Undo(Vec<String>),
    /// That command is no longer needed.
    Undone(Vec<String>),
    /// The loop devices whose files have this text in their names.
    LoopsNamed(String),
}

pub struct Ledger {
    pub folder: PathBuf,
    swept: Arc<RwLock<bool>>,
}

impl Ledger {
    /// Held by a thread while it makes resources, so that a sweep waits for it or it never starts.
    pub fn hold_open(&self) -> Result<RwLockReadGuard<'_, bool>> {
        Some(self.swept.read()).filter(|swept| !**swept).context("the lab is gone")
    }

    pub fn record(&self, resource: Resource) -> Result<()> {
        // Labs share a controller, so that goes in the run's own ledger, which is swept after theirs.
        let ledger = if matches!(resource, Resource::Controller(..)) {
            self.folder.with_file_name(LEDGER)
        } else {
            self.folder.join(LEDGER)
        };
        let mut file = fs::OpenOptions::new().create(true).append(true).open(ledger)?;
        Ok(file.write_all(format!("{}\n", serde_json::to_string(&resource)?).as_bytes())?)
    }

    /// Keeps the part of a lab's journal that is for this host.
    pub fn journal(&self, undo: &crate::Undo, active: bool) -> Result<()> {
        let crate::Undo::Command(argv) = undo.clone() else { return Ok(()) };
        self.record(if active { Resource::Undo(argv) } else { Resource::Undone(argv) })
    }

    /// Removes the lab's resources and its folder.
    pub async fn sweep(&self) -> Result<()> {
        let (folder, swept) = (self.folder.clone(), self.swept.clone());
        let sweep = move || {
            *swept.write() = true;
            super::sweep::sweep_lab(&folder)
        };
        tokio::task::spawn_blocking(sweep).await?
    }
}
