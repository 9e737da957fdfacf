//! What a pod does to its volumes besides writing records.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use volquake_history::Ownership;

/// Where a pod that floods has its emptyDir.
pub const SCRATCH: &str = "/scratch";
/// A file in a volume. While it says `hang` the scrubber waits, and if it says `fail` the scrubber fails.
pub const SCRUB_ORDERS: &str = ".volquake-scrub";
const MANY: &str = "many";
const FILES_PER_FOLDER: u32 = 1000;
const FLOOD_MEBIBYTES: u64 = 64;

pub(super) fn populate(volume: &Path, files: u32) -> io::Result<()> {
    (0..files).try_for_each(|number| {
        let folder = volume.join(MANY).join((number / FILES_PER_FOLDER).to_string());
        if number % FILES_PER_FOLDER == 0 {
            fs::create_dir_all(&folder)?;
        }
        File::create(folder.join(number.to_string())).map(drop)
    })
}

pub(super) fn audit(volume: &Path, group: u32) -> io::Result<Ownership> {
    const READ_WRITE: u32 = 0o060;
    let mut found = Ownership { group, ..Ownership::default() };
    for folder in fs::read_dir(volume.join(MANY))? {
        for file in fs::read_dir(folder?.path())? {
            let file = file?.metadata()?;
            found.files += 1;
            found.strays += u64::from(file.gid() != group || file.mode() & READ_WRITE != READ_WRITE);
        }
    }
    Ok(found)
}

/// It rewrites one file, so the disk never fills. The first round is done on return.
pub(super) fn flood(on: bool) -> io::Result<()> {
    static FLOODING: AtomicBool = AtomicBool::new(false);
    if !FLOODING.swap(on, SeqCst) && on {
        let (file, block) = (File::create(Path::new(SCRATCH).join("flood"))?, vec![0xa5; 1 << 20]);
        let round = move || {
            (0..FLOOD_MEBIBYTES).try_for_each(|index| file.write_all_at(&block, index << 20))?;
            file.sync_data()
        };
        round()?;
        std::thread::spawn(move || {
            std::iter::repeat_with(round).take_while(|_| FLOODING.load(SeqCst)).collect::<io::Result<()>>()
        });
    }
    Ok(())
}

/// Empties a volume for the Recycle policy. The pod's deadline bounds the wait.
pub fn scrub(volume: &Path) -> io::Result<()> {
    loop {
        match fs::read_to_string(volume.join(SCRUB_ORDERS)).unwrap_or_default().trim() {
            "hang" => std::thread::sleep(Duration::from_millis(50)),
            "fail" => return Err(io::Error::other("the scenario has this scrubber fail")),
            _ => break,
        }
    }
    fs::read_dir(volume)?.try_for_each(|entry| match entry? {
        folder if folder.file_type()?.is_dir() => fs::remove_dir_all(folder.path()),
        file => fs::remove_file(file.path()),
    })
}
