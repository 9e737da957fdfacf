//! The mount table.

use std::{
    io::ErrorKind,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use procfs::process::{MountInfo, Process};
use rustix::{
    fs::CWD,
    mount::{MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount_remount, move_mount, open_tree},
};

use crate::Defect;

/// Reading the table, unlike `stat`, works on a mount whose device is dead.
fn table() -> Result<Vec<MountInfo>> {
    Ok(Process::myself()?.mountinfo()?.0)
}

pub(super) fn is_mounted(path: &Path) -> Result<bool> {
    Ok(table()?.iter().any(|mount| mount.mount_point == path))
}

/// Whether the staged folder, or the device node, at `source` is also mounted at another path.
pub(super) fn is_bound_elsewhere(source: &Path) -> Result<bool> {
    let table = table()?;
    let Some(home) = table
        .iter()
        .filter(|mount| source.starts_with(&mount.mount_point))
        .max_by_key(|mount| mount.mount_point.as_os_str().len())
    else {
        return Ok(false);
    };
    let inside = Path::new(&home.root).join(source.strip_prefix(&home.mount_point)?);
    Ok(table
        .iter()
        .any(|mount| mount.majmin == home.majmin && Path::new(&mount.root) == inside && mount.mount_point != source))
}

/// The kind of filesystem on the device, and a path where it is mounted for writing.
pub(super) fn of_device(device: &Path) -> Result<Option<(String, PathBuf)>> {
    let writable = |mount: &MountInfo| {
        mount.mount_source.as_deref().map(Path::new) == Some(device) && mount.mount_options.contains_key("rw")
    };
    Ok(table()?.into_iter().find(writable).map(|mount| (mount.fs_type, mount.mount_point)))
}

pub(super) fn bind(source: &Path, target: &Path, read_only: bool) -> Result<()> {
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else {
        fs::OpenOptions::new().create(true).append(true).open(target)?;
    }
    let mount = open_tree(CWD, source, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    if read_only && Defect::ReadOnlyRemountsAll.is_on() {
        // Without the bind flag, this acts on the filesystem and not on one mount of it.
        mount_remount(source, MountFlags::RDONLY, "")?;
    } else if read_only {
        // The flag is set before the mount is attached, since a later remount would not reach the kubelet's namespace.
        let attributes =
            libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
        // SAFETY: the path is a C string, and the structure has the size that is passed.
        let result = unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                mount.as_raw_fd(),
                c"".as_ptr(),
                libc::AT_EMPTY_PATH,
                &attributes,
                size_of_val(&attributes),
            )
        };
        ensure!(result == 0, "cannot make the mount read-only: {}", std::io::Error::last_os_error());
    }
    move_mount(&mount, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
        .with_context(|| format!("cannot mount {}", target.display()))
}

/// Unmounts everything that is stacked at the path.
pub(super) fn unmount(path: &Path) -> Result<()> {
    while is_mounted(path)? {
        rustix::mount::unmount(path, UnmountFlags::NOFOLLOW)
            .with_context(|| format!("cannot unmount {}", path.display()))?;
    }
    Ok(())
}

/// Removes a file or an empty folder. Anything in the folder would be a user's data.
pub(super) fn remove_mount_point(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        metadata => Ok(if metadata?.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }?),
    }
}
