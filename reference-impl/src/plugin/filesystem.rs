//! Making, mounting and growing filesystems.

use std::{ffi::CString, os::unix::fs::FileExt, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use rustix::mount::MountFlags;

use crate::Defect;

/// How much of a device must be zeros for it to be blank. Every common signature lies within it.
const PROBED: usize = 1 << 20;

fn run(program: &str, options: &[&str], path: &Path) -> Result<()> {
    let output =
        Command::new(program).args(options).arg(path).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

fn read_head(device: &Path) -> Result<Vec<u8>> {
    let mut head = vec![0; PROBED];
    std::fs::File::open(device)?.read_exact_at(&mut head, 0).context("cannot read the device")?;
    Ok(head)
}

/// Returns the device's filesystem. It is formatted only if it was read and found blank, or its format was cut short.
pub(super) fn prepare(
    device: &Path,
    wanted: &str,
    cut_short: bool,
    set_formatting: impl Fn(bool) -> Result<()>,
) -> Result<&'static str> {
    let head = match read_head(device) {
        Err(_) if Defect::FormatOnProbeError.is_on() => vec![0; PROBED],
        head => head?,
    };
    if cut_short || head.iter().all(|byte| *byte == 0) || Defect::FormatOnStage.is_on() {
        set_formatting(true)?;
        match wanted {
            "xfs" => run("mkfs.xfs", &["-q", "-f"], device)?,
            _ => run("mkfs.ext4", &["-q", "-F", "-m0", "-b4096"], device)?,
        }
        set_formatting(false)?;
        return Ok(if wanted == "xfs" { "xfs" } else { "ext4" });
    }
    let (ext4_magic, ext4_needs_recovery) = (head[0x438..0x43a] == [0x53, 0xef], head[0x460] & 4 != 0);
    let kind = match head.starts_with(b"XFSB") {
        true => "xfs",
        false if ext4_magic => "ext4",
        false => bail!("the device holds data, but neither ext4 nor XFS"),
    };
    if Defect::RefuseDirtyLog.is_on() {
        // Only a mount replays the log, so this check can never come to pass.
        let dirty = if kind == "xfs" { run("xfs_repair", &["-n"], device).is_err() } else { ext4_needs_recovery };
        ensure!(!dirty, "the filesystem was not cleanly unmounted");
    }
    Ok(kind)
}

pub(super) fn mount(device: &Path, staging: &Path, kind: &str, options: &[String]) -> Result<()> {
    let mut flags = MountFlags::empty();
    // A clone has its source's UUID.
    let mut data = Vec::from_iter((kind == "xfs").then_some("nouuid"));
    for option in options {
        match option.as_str() {
            "rw" | "defaults" | "relatime" => {}
            "ro" => flags |= MountFlags::RDONLY,
            "noatime" => flags |= MountFlags::NOATIME,
            "nodev" => flags |= MountFlags::NODEV,
            "noexec" => flags |= MountFlags::NOEXEC,
            "nosuid" => flags |= MountFlags::NOSUID,
            other => data.push(other),
        }
    }
    fs::create_dir_all(staging)?;
    rustix::mount::mount(device, staging, kind, flags, CString::new(data.join(","))?.as_c_str())
        .context("cannot mount the device")?;
    if Defect::RefuseFullVolume.is_on() {
        // A write test needs room.
        let probe = staging.join(".probe");
        let written = fs::write(&probe, [0; 4096]);
        fs::remove_file(probe).and(written)?;
    }
    Ok(())
}

pub(super) fn grow(device: &Path, mounted_at: &Path, kind: &str) -> Result<()> {
    if kind == "xfs" { run("xfs_growfs", &[], mounted_at) } else { run("resize2fs", &[], device) }
}
