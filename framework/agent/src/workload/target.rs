//! The volume as the pod sees it: a row of slots, in one file or on a raw device.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
};

use rustix::fs::{Advice, FallocateFlags, OFlags, fadvise, fallocate};
use volquake_history::{Contents, Outcome};

use super::record::{self, Found, SIZE};

/// The number of slots, which together take 16 MiB.
pub const SLOTS: u32 = 4096;
const SLOTS_PER_READ: usize = 32;

/// Direct I/O needs an aligned buffer.
#[repr(align(4096))]
struct Aligned<const N: usize>([u8; N]);

pub struct Target {
    /// The mounted folder, or the device.
    pub(super) path: PathBuf,
    block: bool,
    nonce: u64,
    writing: Option<File>,
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl Target {
    pub fn new(path: PathBuf, block: bool, nonce: u64) -> Self {
        Target { path, block, nonce, writing: None }
    }

    fn records(&self) -> PathBuf {
        if self.block { self.path.clone() } else { self.path.join("records") }
    }

    fn open_for_writing(&self) -> io::Result<File> {
        if self.block {
            return OpenOptions::new().write(true).custom_flags(OFlags::DIRECT.bits() as i32).open(&self.path);
        }
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(self.records())?;
        // A new file is durable only once its folder is.
        File::open(&self.path)?.sync_all()?;
        Ok(file)
    }

    pub(super) fn write(&mut self, record: u64, slot: u32) -> Outcome {
        let mut block = Aligned([0; SIZE]);
        record::encode(&mut block.0, self.nonce, record, slot);
        let written = self.writing.take().map_or_else(|| self.open_for_writing(), Ok).and_then(|file| {
            let file = self.writing.insert(file);
            file.write_all_at(&block.0, u64::from(slot) * SIZE as u64)?;
            file.sync_all()
        });
        match written {
            Ok(()) => Outcome::Acked,
            Err(error) if is_full(&error) => Outcome::Full,
            Err(error) => Outcome::Failed(error.to_string()),
        }
    }

    pub(super) fn read(&self) -> io::Result<Contents> {
        let mut contents = Contents::default();
        let file = match File::open(self.records()) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.block => return Ok(contents),
            file => file?,
        };
        // Dropping the cached pages covers the few filesystems that refuse direct I/O.
        fadvise(&file, 0, None, Advice::DontNeed)?;
        let _ = rustix::fs::fcntl_setfl(&file, OFlags::DIRECT);

        let mut buffer = Box::new(Aligned([0; SIZE * SLOTS_PER_READ]));
        let mut slot = 0;
        while slot < SLOTS {
            let length = file.read_at(&mut buffer.0, u64::from(slot) * SIZE as u64)?;
            if length == 0 {
                break;
            }
            for block in buffer.0[..length].chunks(SIZE) {
                match record::decode(block, self.nonce, slot) {
                    Found::Nothing => {}
                    Found::Record(record) => contents.records.push((slot, record)),
                    Found::Torn => contents.torn.push(slot),
                    Found::Foreign => contents.foreign.push(slot),
                }
                slot += 1;
            }
        }
        Ok(contents)
    }

    pub(super) fn size(&self) -> io::Result<u64> {
        if self.block {
            return io::Seek::seek(&mut File::open(&self.path)?, io::SeekFrom::End(0));
        }
        Ok(rustix::fs::statvfs(&self.path).map(|space| space.f_blocks * space.f_frsize)?)
    }

    pub(super) fn fill(&self, limit: u64) -> io::Result<bool> {
        // A volume that is only a folder on a larger disk has no end to reach, and its disk is not ours to fill.
        let space = rustix::fs::statvfs(&self.path)?;
        if space.f_bavail * space.f_frsize > limit {
            return Ok(false);
        }
        let filler = File::create(self.path.join("filler"))?;
        let (mut size, mut step) = (0, limit.next_power_of_two());
        while step >= SIZE as u64 && size < limit {
            match fallocate(&filler, FallocateFlags::empty(), size, step).map_err(io::Error::from) {
                Ok(()) => size += step,
                Err(error) if is_full(&error) => step /= 2,
                Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        filler.sync_all()?;
        Ok(size < limit)
    }

    pub(super) fn free(&self) -> io::Result<()> {
        match std::fs::remove_file(self.path.join("filler")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_finds_the_newest_record_of_each_slot_and_any_damage() {
        let folder = tempfile::tempdir().unwrap();
        let mut target = Target::new(folder.path().into(), false, 7);
        assert_eq!(target.read().unwrap(), Contents::default());
        for (record, slot) in [(1, 0), (2, 300), (3, 0), (4, 5), (5, SLOTS - 1)] {
            assert_eq!(target.write(record, slot), Outcome::Acked);
        }
        assert_eq!(Target::new(folder.path().into(), false, 8).write(1, 9), Outcome::Acked);
        target.writing.as_ref().unwrap().write_all_at(&[0; 512], 5 * SIZE as u64 + 1024).unwrap();
        let expected = Contents { records: vec![(0, 3), (300, 2), (SLOTS - 1, 5)], torn: vec![5], foreign: vec![9] };
        assert_eq!(target.read().unwrap(), expected);
    }
}
