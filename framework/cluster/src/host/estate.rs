//! A run's folder on the host, and the guard that removes it if the run dies.

use std::{
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use fs_err as fs;

use super::Ledger;

/// Held by the run's process for as long as it lives.
pub(super) const OWNER_LOCK: &str = "owner.lock";
/// Marks a run whose clusters stay after its process ends.
pub(super) const KEPT: &str = "kept";
const GUARD_PID: &str = "guard.pid";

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
        Ledger::create(self.folder.join(lab))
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
