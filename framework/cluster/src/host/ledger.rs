//! What a lab has put on the host. Each resource is written down before it is made, so any crash can be cleaned up.

use std::{
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use fs_err as fs;
use parking_lot::{RwLock, RwLockReadGuard};
use procfs::sys::kernel::random::boot_id;
use serde::{Deserialize, Serialize};

pub(super) const LEDGER: &str = "ledger.jsonl";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// The kernel's id of the boot in which the rest was made.
    Boot(String),
    Cgroup(PathBuf),
    /// A controller that we switched on in this `cgroup.subtree_control` file.
    Controller(PathBuf, String),
    Loop(u32),
    /// Someone else added this loop device first, or it has been removed.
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
    pub(super) fn create(folder: PathBuf) -> Result<Self> {
        fs::create_dir(&folder)?;
        let ledger = Ledger { folder, swept: Arc::default() };
        ledger.record(Resource::Boot(boot_id()?)).map(|()| ledger)
    }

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
        append(&ledger, &resource)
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

pub(super) fn append(ledger: &Path, resource: &Resource) -> Result<()> {
    let mut file = fs::OpenOptions::new().create(true).append(true).open(ledger)?;
    // The first line break ends a line that a full disk cut off.
    Ok(file.write_all(format!("\n{}\n", serde_json::to_string(resource)?).as_bytes())?)
}

/// What a ledger says is still to be removed, oldest first.
pub(super) fn outstanding(ledger: &Path) -> Result<Vec<Resource>> {
    let text = match fs::read(ledger) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    // A line that was cut off names something that was never made.
    let entries = text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    Ok(settle(entries, &boot_id()?))
}

fn settle(entries: impl IntoIterator<Item = Resource>, this_boot: &str) -> Vec<Resource> {
    let (mut owed, mut rebooted) = (Vec::new(), false);
    for entry in entries {
        match entry {
            Resource::Boot(id) => rebooted = id != this_boot,
            // The number may be another run's by now.
            Resource::Loop(_) if rebooted => {}
            // One entry only: the thread that won the number may be of this lab too.
            Resource::NotOurLoop(index) => {
                owed.iter().position(|made| *made == Resource::Loop(index)).map(|place| owed.remove(place));
            }
            Resource::Undone(argv) => owed.retain(|made| !matches!(made, Resource::Undo(undo) if *undo == argv)),
            made => owed.push(made),
        }
    }
    owed
}

#[cfg(test)]
mod tests {
    use super::{Resource::*, *};

    #[test]
    fn a_loop_number_that_two_threads_drew_at_once_is_still_the_winners() {
        assert_eq!(settle([Loop(7), Loop(7), NotOurLoop(7), Loop(8), NotOurLoop(8)], "now"), [Loop(7)]);
    }

    #[test]
    fn a_reboot_ends_the_claim_to_loop_devices_but_not_the_commands_that_are_owed() {
        let ledger = || [Boot("first".into()), Loop(7), Undo(vec!["stop".into()])];
        assert_eq!(settle(ledger(), "first"), ledger()[1..]);
        assert_eq!(settle(ledger(), "second"), ledger()[2..]);
    }
}
