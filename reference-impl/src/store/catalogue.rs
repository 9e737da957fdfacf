//! The store's volumes, snapshots and attachments. Each volume and snapshot is a sparse file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use fs_err as fs;
use rustix::fs::{SeekFrom, copy_file_range, seek};
use serde::{Deserialize, Serialize};

use super::protocol::*;
use crate::Defect;

const STATE: &str = "catalogue.json";
const MAX_BYTES: u64 = 1 << 40;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    #[serde(skip)]
    folder: PathBuf,
    pub volumes: BTreeMap<String, Volume>,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub nodes: BTreeSet<String>,
    /// The source of ids and generations, so that none is ever used twice.
    counter: u64,
}

type Result<T> = std::result::Result<T, Error>;

fn not_found(kind: &str, id: &str) -> Error {
    Error::NotFound(format!("{kind} {id}"))
}

impl Catalogue {
    pub(super) fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let saved = match fs::read(folder.join(STATE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Catalogue::default(),
            saved => serde_json::from_slice(&saved?)?,
        };
        Ok(Catalogue { folder, ..saved })
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let draft = self.path("catalogue.new");
        let mut file = fs::File::create(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(draft, self.path(STATE))?;
        fs::File::open(&self.folder)?.sync_all()
    }

    pub(super) fn path(&self, id: &str) -> PathBuf {
        self.folder.join(id)
    }

    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn volume(&mut self, id: &str) -> Result<&mut Volume> {
        self.volumes.get_mut(id).ok_or_else(|| not_found("volume", id))
    }

    pub(super) fn create(&mut self, name: String, bytes: u64, source: Option<Source>, leased: bool) -> Result<Volume> {
        if let Some(existing) = self.volumes.values().find(|volume| volume.name == name) {
            let same = existing.bytes == bytes && existing.source == source;
            return if same { Ok(existing.clone()) } else { Err(Error::Conflict(name)) };
        }
        let (original, least) = match &source {
            Some(Source::Volume(id)) => (Some(id), self.volume(id)?.bytes),
            Some(Source::Snapshot(id)) => {
                (Some(id), self.snapshots.get(id).ok_or_else(|| not_found("snapshot", id))?.bytes)
            }
            None => (None, 1),
        };
        if !(least..=MAX_BYTES).contains(&bytes) {
            return Err(Error::Size);
        }
        let id = format!("vol-{}", self.next());
        if Defect::StaleBlocks.is_on() {
            let _ = fs::rename(self.path("spare"), self.path(&id));
        }
        self.make_file(&id, bytes, original)?;
        let volume =
            Volume { id: id.clone(), name, bytes, source, leased, formatting: false, attachments: BTreeMap::new() };
        Ok(self.volumes.entry(id).or_insert(volume).clone())
    }

    fn make_file(&self, id: &str, bytes: u64, original: Option<&String>) -> io::Result<()> {
        let file =
            File::options().write(true).create(true).truncate(!Defect::StaleBlocks.is_on()).open(self.path(id))?;
        file.set_len(bytes)?;
        match original.map(|original| self.path(original)) {
            Some(original) if Defect::SnapshotReadyTooEarly.is_on() => {
                // The copy joins a slow background queue, and the caller is told that it is done.
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_secs(300));
                    copy_data(&original, &file)
                });
                Ok(())
            }
            Some(original) => copy_data(&original, &file),
            None => file.sync_all(),
        }
    }

    /// `in_use` tells whether an attachment still counts.
    pub(super) fn delete(&mut self, id: &str, in_use: impl Fn(&Volume, u64) -> bool) -> Result<()> {
        let Some(volume) = self.volumes.get(id) else { return Ok(()) };
        let user = volume.attachments.iter().find(|(_, generation)| in_use(volume, **generation));
        if let Some((node, _)) = user.filter(|_| !Defect::ReclaimWhileInUse.is_on()) {
            return Err(Error::InUse(node.clone()));
        }
        // With this defect the volume's parent folder goes, which its neighbours share.
        let doomed: Vec<String> =
            self.volumes.keys().filter(|other| *other == id || Defect::DeleteNeighbour.is_on()).cloned().collect();
        for id in doomed {
            self.volumes.remove(&id);
            match Defect::StaleBlocks.is_on() {
                true => fs::rename(self.path(&id), self.path("spare"))?,
                false => fs::remove_file(self.path(&id))?,
            }
        }
        Ok(())
    }

    pub(super) fn resize(&mut self, id: &str, bytes: u64) -> Result<Volume> {
        let path = self.path(id);
        let volume = self.volume(id)?;
        if bytes > MAX_BYTES {
            return Err(Error::Size);
        }
        if bytes > volume.bytes {
            let file = File::options().write(true).truncate(Defect::ExpandTruncates.is_on()).open(path)?;
            file.set_len(bytes)?;
            file.sync_all()?;
            volume.bytes = bytes;
        }
        Ok(volume.clone())
    }

    /// Returns the node's generation. Attachments that are no longer `in_use` are ended.
    pub(super) fn attach(
        &mut self,
        id: &str,
        node: String,
        shared: bool,
        in_use: impl Fn(&Volume, u64) -> bool,
    ) -> Result<u64> {
        let (generation, known) = (self.next(), self.nodes.contains(&node));
        let volume = self.volume(id)?;
        if !known {
            return Err(not_found("node", &node));
        }
        let others = || volume.attachments.iter().filter(|(other, _)| **other != node);
        let rival = others().find(|(_, generation)| in_use(volume, **generation));
        if let Some((other, _)) = rival.filter(|_| !shared && !Defect::NoFencing.is_on()) {
            return Err(Error::InUse(other.clone()));
        }
        if !shared || Defect::SharedAttachEvicts.is_on() {
            volume.attachments.retain(|other, _| *other == node);
        }
        Ok(*volume.attachments.entry(node).or_insert(generation))
    }

    pub(super) fn detach(&mut self, id: &str, node: Option<&str>) {
        if let Some(volume) = self.volumes.get_mut(id) {
            volume.attachments.retain(|attached, _| node.is_some_and(|node| node != attached));
        }
    }

    /// The fence.
    pub(super) fn admit(&self, Attachment { volume, node, generation }: &Attachment) -> Result<&Volume> {
        let volume = self.volumes.get(volume).ok_or_else(|| not_found("volume", volume))?;
        let current = volume.attachments.get(node) == Some(generation);
        if current || Defect::NoFencing.is_on() { Ok(volume) } else { Err(Error::Fenced) }
    }

    pub(super) fn snapshot(&mut self, name: String, volume: String) -> Result<Snapshot> {
        if let Some(existing) = self.snapshots.values().find(|snapshot| snapshot.name == name) {
            return if existing.volume == volume { Ok(existing.clone()) } else { Err(Error::Conflict(name)) };
        }
        let (bytes, id) = (self.volume(&volume)?.bytes, format!("snap-{}", self.next()));
        self.make_file(&id, bytes, Some(&volume))?;
        let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Ok(self.snapshots.entry(id.clone()).or_insert(Snapshot { id, name, volume, bytes, unix_time }).clone())
    }

    pub(super) fn delete_snapshot(&mut self, id: &str) -> Result<()> {
        Ok(self.snapshots.remove(id).map_or(Ok(()), |_| fs::remove_file(self.path(id)))?)
    }
}

/// Copies the parts of a file that are not holes.
fn copy_data(from: &Path, to: &File) -> io::Result<()> {
    let (from, mut position) = (File::open(from)?, 0);
    loop {
        position = match seek(&from, SeekFrom::Data(position)) {
            Err(rustix::io::Errno::NXIO) => return to.sync_all(),
            start => start?,
        };
        let (length, mut target) = (seek(&from, SeekFrom::Hole(position))? - position, position);
        copy_file_range(&from, Some(&mut position), to, Some(&mut target), length as usize)?;
    }
}
