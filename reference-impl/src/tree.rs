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

/// `path` is relative to `base`, which alone is trusted.
pub(crate) fn remove(base: &Path, path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    let parent = openat2(
        fs_err::File::open(base)?,
        Path::new(".").join(parent),
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
        within,
    )?;
    Ok(remove_in(parent.as_fd(), &CString::new(name.as_encoded_bytes())?)?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_is_followed_on_the_way_or_inside() {
        let (base, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs_err::create_dir_all(outside.path().join("data")).unwrap();
        fs_err::create_dir_all(base.path().join("a/b")).unwrap();
        std::os::unix::fs::symlink(outside.path(), base.path().join("a/b/link")).unwrap();
        assert!(remove(base.path(), "a/b/link/data".as_ref()).is_err());
        remove(base.path(), "a/b".as_ref()).unwrap();
        assert!(outside.path().join("data").exists() && !base.path().join("a/b").exists());
    }
}
