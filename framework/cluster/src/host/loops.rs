//! Loop devices that this run adds to the kernel.
//!
//! Loop devices are global. So each machine gets a few of its own, with high numbers, and no `/dev/loop-control` with
//! which to find others.

use std::{
    fs::{File, OpenOptions},
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use linux_raw_sys::loop_device::*;
use rustix::fs::{major, minor};

use super::{Ledger, Resource, sweep::retry};

/// Far above what a host uses, and within the minor numbers that any partition setting leaves.
const NUMBERS: std::ops::Range<u32> = 4096..32_768;

/// An ioctl whose argument is a number.
fn ioctl(file: &File, request: u32, argument: u32) -> io::Result<()> {
    // SAFETY: every caller passes a loop request that takes its argument by value, so no memory is touched.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), request.into(), libc::c_ulong::from(argument)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn path(index: u32) -> PathBuf {
    format!("/dev/loop{index}").into()
}

fn sysfs(index: u32) -> PathBuf {
    format!("/sys/block/loop{index}").into()
}

pub fn add(ledger: &Ledger) -> Result<u32> {
    let control = fs_err::File::open("/dev/loop-control")?.into_file();
    for index in (0..100).map(|_| rand::random_range(NUMBERS)).filter(|index| !sysfs(*index).exists()) {
        ledger.record(Resource::Loop(index))?;
        match ioctl(&control, LOOP_CTL_ADD, index) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => ledger.record(Resource::NotOurLoop(index))?,
            added => return added.map(|()| index).context("cannot add a loop device"),
        }
    }
    bail!("no free loop device number")
}

pub fn attach(index: u32, backing: impl AsFd) -> Result<()> {
    let device = fs_err::OpenOptions::new().read(true).write(true).open(path(index))?.into_file();
    ioctl(&device, LOOP_SET_FD, backing.as_fd().as_raw_fd() as u32).context("cannot attach a loop device")
}

fn status(device: &File) -> Option<loop_info64> {
    // SAFETY: the structure holds only integers, and the request writes exactly one of it.
    unsafe {
        let mut status: loop_info64 = std::mem::zeroed();
        (libc::ioctl(device.as_raw_fd(), LOOP_GET_STATUS64.into(), &mut status) == 0).then_some(status)
    }
}

fn backing_file(index: u32) -> String {
    std::fs::read_to_string(sysfs(index).join("loop/backing_file")).unwrap_or_default().trim_end().to_owned()
}

/// Detaches the devices that a node in a container has left, which have `text` in their files' names, and those that
/// its kubelet stacked on them.
pub fn detach_named(text: &str) -> Result<()> {
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.strip_prefix("loop")?.parse().ok();
    let all: Vec<u32> = std::fs::read_dir("/sys/block")?.flatten().filter_map(number).collect();
    let warn = |index: u32, error: &io::Error| {
        tracing::warn!("run `sudo losetup --detach {}`: {error}", path(index).display())
    };
    let open = |index: &u32| File::open(path(*index)).inspect_err(|error| warn(*index, error)).ok();
    let named: Vec<File> = all.iter().filter(|index| backing_file(**index).contains(text)).filter_map(open).collect();
    let below = |status: loop_info64| {
        named.iter().any(|device| device.metadata().is_ok_and(|device| device.rdev() == status.lo_rdevice))
    };
    let of_kubelet = all.iter().filter(|index| !named.is_empty() && backing_file(**index).contains("volumeDevices"));
    let stacked: Vec<File> = of_kubelet.filter_map(open).filter(|device| status(device).is_some_and(below)).collect();
    stacked.iter().chain(&named).for_each(|device| drop(ioctl(device, LOOP_CLR_FD, 0)));
    Ok(())
}

/// Whether a program on the host, which asked for any free device, was given this one.
fn is_borrowed(index: u32, device: &File) -> Result<bool> {
    let Some(status) = status(device) else { return Ok(false) };
    let filesystem = format!("{}:{}", major(status.lo_device), minor(status.lo_device));
    let same = |file: std::fs::Metadata| (file.dev(), file.ino()) == (status.lo_device, status.lo_inode);
    Ok(Path::new(&backing_file(index)).metadata().is_ok_and(same)
        || procfs::process::Process::myself()?.mountinfo()?.iter().any(|mount| mount.majmin == filesystem))
}

/// Frees the device of its backing file, once its last user is gone. Returns false if it is no longer ours.
pub fn detach(index: u32) -> Result<bool> {
    retry(&format!("loop{index} to detach"), || {
        if !sysfs(index).join("loop").exists() {
            return Ok(true);
        }
        let device = File::open(path(index))?;
        if is_borrowed(index, &device)? {
            return Ok(false);
        }
        ioctl(&device, LOOP_CLR_FD, 0)?;
        drop(device);
        ensure!(!sysfs(index).join("loop").exists(), "it is still in use");
        Ok(true)
    })
}

pub fn remove(index: u32) -> Result<()> {
    if !detach(index)? {
        return Ok(());
    }
    let control = File::open("/dev/loop-control")?;
    retry(&format!("loop{index} to close"), || match ioctl(&control, LOOP_CTL_REMOVE, index) {
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(()),
        removed => Ok(removed?),
    })
}

/// Waits until no filesystem is mounted from the device, in any namespace.
pub fn wait_unmounted(index: u32) -> Result<()> {
    let exclusive = || Ok(OpenOptions::new().read(true).custom_flags(libc::O_EXCL).open(path(index)).map(drop)?);
    retry(&format!("loop{index} to be unmounted"), exclusive)
}

/// Stops the filesystem of `root` without flushing its log, as a power cut would.
///
/// The ioctl acts on a whole filesystem, so it is refused unless that filesystem is on this very device.
pub fn shut_down(root: &File, index: u32) -> Result<()> {
    const FS_IOC_SHUTDOWN: libc::c_ulong = 0x8004_587d;
    const NO_LOG_FLUSH: u32 = 2;
    ensure!(root.metadata()?.dev() == path(index).metadata()?.rdev(), "the filesystem is not on loop{index}");
    // SAFETY: the request reads one u32 through the pointer.
    let result = unsafe { libc::ioctl(root.as_raw_fd(), FS_IOC_SHUTDOWN, &NO_LOG_FLUSH) };
    ensure!(result == 0, "cannot shut the disk down: {}", io::Error::last_os_error());
    Ok(())
}
