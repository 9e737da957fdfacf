//! Loop devices.

use std::{
    fs::File,
    io::{self, Seek},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use linux_raw_sys::loop_device::*;
use rustix::fs::{CWD, FileType, makedev, mknodat};

/// Returns the ioctl's result.
fn ioctl(file: &File, request: u32, argument: i32) -> io::Result<i32> {
    // SAFETY: every caller passes a loop request that takes its argument by value, so no memory is touched.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), request.into(), libc::c_long::from(argument)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn sysfs(device: &Path, file: &str) -> io::Result<String> {
    let text =
        std::fs::read_to_string(Path::new("/sys/block").join(device.file_name().unwrap_or_default()).join(file))?;
    Ok(text.trim_end().to_owned())
}

fn backing_file(device: &Path) -> Option<String> {
    sysfs(device, "loop/backing_file").ok()
}

/// The loop devices in `/dev`.
fn all() -> Result<Vec<PathBuf>> {
    let is_loop = |name: &str| name.strip_prefix("loop").is_some_and(|number| number.parse::<u32>().is_ok());
    let entries = fs::read_dir("/dev")?.flatten();
    Ok(entries.filter(|entry| entry.file_name().to_str().is_some_and(is_loop)).map(|entry| entry.path()).collect())
}

/// The devices that are in use, each with the name of its file.
pub(super) fn bound() -> Result<Vec<(PathBuf, String)>> {
    Ok(all()?.into_iter().filter_map(|device| backing_file(&device).map(|file| (device, file))).collect())
}

/// Asks the kernel for a free device, and gives it a node in a `/dev` that does not follow the kernel's.
fn ask_kernel() -> Result<PathBuf> {
    let control = fs::File::open("/dev/loop-control").context("all loop devices are in use")?.into_file();
    let device = PathBuf::from(format!("/dev/loop{}", ioctl(&control, LOOP_CTL_GET_FREE, 0)?));
    if !device.exists() {
        let number = sysfs(&device, "dev")?;
        let (major, minor) = number.split_once(':').context("no device number")?;
        mknodat(CWD, &device, FileType::BlockDevice, 0o660.into(), makedev(major.parse()?, minor.parse()?))?;
    }
    Ok(device)
}

pub(super) fn bind(file: &File) -> Result<PathBuf> {
    // Where the kernel hands devices out, an idle one may be another program's reserve.
    let listed = if Path::new("/dev/loop-control").exists() { Vec::new() } else { all()? };
    let free = listed.into_iter().filter(|device| backing_file(device).is_none()).map(Ok);
    // Another process may take a device between our look and our request.
    for device in free.chain(std::iter::repeat_with(ask_kernel).take(16)) {
        let device = device?;
        let opened = File::options().read(true).write(true).open(&device);
        if opened.and_then(|opened| ioctl(&opened, LOOP_SET_FD, file.as_raw_fd())).is_ok() {
            return Ok(device);
        }
    }
    anyhow::bail!("no loop device took the file")
}

pub(super) fn unbind(device: &Path) -> Result<()> {
    let (file, deadline) = (backing_file(device), Instant::now() + Duration::from_secs(3));
    // A mount may linger for a moment in the namespace of a container that is starting or ending.
    while file.is_some() && backing_file(device) == file {
        ensure!(Instant::now() < deadline, "{} is still in use", device.display());
        if let Ok(exclusive) = File::options().read(true).custom_flags(libc::O_EXCL).open(device) {
            let _ = ioctl(&exclusive, LOOP_CLR_FD, 0);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Makes the kernel ask the file's server for its attributes. Returns whether it answered.
pub(super) fn ask_status(device: &File) -> bool {
    // SAFETY: the structure holds only integers, and the request writes exactly one of it.
    unsafe { libc::ioctl(device.as_raw_fd(), LOOP_GET_STATUS64.into(), &mut std::mem::zeroed::<loop_info64>()) == 0 }
}

pub(super) fn refresh_size(device: &Path) -> Result<u64> {
    let mut device = File::options().read(true).write(true).open(device)?;
    ensure!(ask_status(&device), "the volume does not answer");
    ioctl(&device, LOOP_SET_CAPACITY, 0)?;
    Ok(device.seek(io::SeekFrom::End(0))?)
}
