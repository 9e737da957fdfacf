//! Removing a folder's tree without crossing a mount or following a link.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, ResolveFlags, openat2, unlinkat},
    io::Errno,
};

use crate::Defect;

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(remove_in(fs_err::File::open(parent)?.as_fd(), &CString::new(name.as_encoded_bytes())?)?)
}

/// Comparing device numbers would miss a bind mount within one filesystem. The kernel's own check does not.
fn remove_in(parent: BorrowedFd, name: &CStr) -> rustix::io::Result<()> {
    let stay = if Defect::SweepCrossesSubpath.is_on() { ResolveFlags::empty() } else { ResolveFlags::NO_XDEV };
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = match openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | stay) {
        Err(Errno::NOTDIR | Errno::LOOP) => return unlinkat(parent, name, AtFlags::empty()),
        folder => folder?,
    };
    for entry in Dir::read_from(&folder)?.flatten().filter(|entry| ![c".", c".."].contains(&entry.file_name())) {
        let _ = remove_in(folder.as_fd(), entry.file_name());
    }
    unlinkat(parent, name, AtFlags::REMOVEDIR)
}
