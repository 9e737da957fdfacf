//! One operation at a time per volume.

use std::collections::HashSet;

use parking_lot::Mutex;
use volquake_csi::Status;

#[derive(Default)]
pub(super) struct Locks(Mutex<HashSet<String>>);

#[must_use]
pub(super) struct Guard<'a>(&'a Locks, String);

impl Locks {
    /// A second caller is told to come back, so calls never pile up behind a slow one.
    pub(super) fn take(&self, volume: &str) -> Result<Guard<'_>, Status> {
        let free = self.0.lock().insert(volume.to_owned());
        free.then(|| Guard(self, volume.to_owned()))
            .ok_or_else(|| Status::aborted(format!("an operation on {volume} is in progress")))
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
