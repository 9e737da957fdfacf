//! A FUSE filesystem with one file, under any name, whose contents are a volume.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use fuser::*;
use parking_lot::Mutex;

use crate::{
    Defect,
    store::{self, Disk, Io, Op},
};

const FILE: INodeNo = INodeNo(2);
/// How many writes [`Defect::AckBeforeFlush`] keeps in memory.
const BUFFERED: usize = 32;

pub(super) struct VolumeFile {
    pub disk: Arc<Mutex<Disk>>,
    /// Writes that the store has not seen. It stays empty unless that defect is on.
    pub buffer: Mutex<VecDeque<(u64, Vec<u8>)>>,
}

impl VolumeFile {
    fn attributes(&self, ino: INodeNo) -> Result<FileAttr, store::Error> {
        let (kind, size) =
            if ino == FILE { (FileType::RegularFile, self.disk.lock().size()?) } else { (FileType::Directory, 0) };
        let [atime, mtime, ctime, crtime] = [SystemTime::UNIX_EPOCH; 4];
        let [uid, gid, rdev, flags] = [0; 4];
        Ok(FileAttr {
            ino,
            size,
            blocks: size / 512,
            atime,
            mtime,
            ctime,
            crtime,
            kind,
            perm: 0o700,
            nlink: 1,
            uid,
            gid,
            rdev,
            blksize: 4096,
            flags,
        })
    }

    fn send_writes(&self, keep: usize) -> Result<(), store::Error> {
        let mut buffer = self.buffer.lock();
        let excess = buffer.len().saturating_sub(keep);
        buffer.drain(..excess).try_for_each(|(offset, data)| {
            self.disk.lock().request(Io { op: Op::Write, offset, length: data.len() as u32 }, &data, &mut [])
        })
    }

    fn simple(&self, op: Op, offset: u64, length: u32, reply: ReplyEmpty) {
        match self.send_writes(0).and_then(|()| self.disk.lock().request(Io { op, offset, length }, &[], &mut [])) {
            Ok(()) => reply.ok(),
            Err(_) => reply.error(Errno::EIO),
        }
    }
}

impl Filesystem for VolumeFile {
    fn lookup(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        match self.attributes(FILE) {
            Ok(attributes) => reply.entry(&Duration::ZERO, &attributes, Generation(0)),
            Err(_) => reply.error(Errno::EIO),
        }
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.attributes(ino) {
            Ok(attributes) => reply.attr(&Duration::ZERO, &attributes),
            Err(_) => reply.error(Errno::EIO),
        }
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO);
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut data = vec![0; length as usize];
        match self
            .send_writes(0)
            .and_then(|()| self.disk.lock().request(Io { op: Op::Read, offset, length }, &[], &mut data))
        {
            Ok(()) => reply.data(&data),
            Err(_) => reply.error(Errno::EIO),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        self.buffer.lock().push_back((offset, data.to_vec()));
        match self.send_writes(if Defect::AckBeforeFlush.is_on() { BUFFERED } else { 0 }) {
            Ok(()) => reply.written(data.len() as u32),
            Err(_) => reply.error(Errno::EIO),
        }
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        if Defect::AckBeforeFlush.is_on() {
            return reply.ok();
        }
        self.simple(Op::Flush, 0, 0, reply);
    }

    /// The loop driver asks only to punch a hole or to zero a range, which are the same here.
    fn fallocate(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        _: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        match u32::try_from(length) {
            Ok(length) => self.simple(Op::Zero, offset, length, reply),
            Err(_) => reply.error(Errno::EINVAL),
        }
    }

    fn destroy(&self) {
        let _ = self.send_writes(0);
    }
}
