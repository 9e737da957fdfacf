//! Reading a node's state from its kernel. A probe that fails is an error, never an empty answer.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    os::{
        fd::OwnedFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::Path,
};

use anyhow::{Context, Result};
use procfs::process::{MountInfo, Process};
use rustix::fs::{major, minor};
use tokio::io::{Interest, unix::AsyncFd};
use volquake_history::{Mount, Survey};

use crate::{FsCheck, Wire, server::answer};

/// Path parts that mark a mount as that of a volume of a kind that scenarios use, or as a subPath.
const VOLUME_PATHS: [&str; 5] = [
    "/kubernetes.io~csi/",
    "/kubernetes.io/csi/",
    "/kubernetes.io~local-volume/",
    "/kubernetes.io~secret/",
    "/volume-subpaths/",
];

pub(crate) fn watch_fd(fd: OwnedFd, interest: Interest) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

fn mount_table() -> Result<Vec<MountInfo>> {
    Ok(Process::myself()?.mountinfo()?.0)
}

fn is_whole_device(mount: &MountInfo) -> bool {
    mount.root == "/" && !mount.majmin.starts_with("0:")
}

fn volume_mounts() -> Result<Vec<Mount>> {
    let mounts = mount_table()?.into_iter().map(|mount| Mount {
        path: mount.mount_point.to_string_lossy().into_owned(),
        source: mount.mount_source.unwrap_or_default(),
        fs: mount.fs_type,
    });
    Ok(mounts.filter(|mount| VOLUME_PATHS.iter().any(|part| mount.path.contains(part))).collect())
}

pub(crate) async fn watch_mounts(wire: &mut Wire) -> Result<()> {
    // The kernel raises a priority event on this file whenever the table changes.
    let changes = watch_fd(std::fs::File::open("/proc/self/mountinfo")?.into(), Interest::PRIORITY)?;
    let mut last = volume_mounts()?;
    answer(wire, Ok(&last)).await?;
    loop {
        tokio::select! {
            ready = changes.ready(Interest::PRIORITY) => ready?.clear_ready(),
            () = wire.interrupted() => return Ok(()),
        }
        let now = volume_mounts()?;
        if now != last {
            wire.send(&now).await?;
            last = now;
        }
    }
}

pub(crate) fn survey(kubelet_root: &Path) -> Result<Survey> {
    let mut survey = Survey::default();
    for entry in fs_err::read_dir(kubelet_root.join("pods"))? {
        survey.pod_dirs.push(entry?.file_name().to_string_lossy().into_owned());
    }
    // A node in a container, such as kind's, sees the loop devices of every node on its host.
    const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
    let shares_loops =
        Path::new("/dev/loop-control").exists() && fs_err::metadata("/proc/self/ns/pid")?.ino() != FIRST_PID_NAMESPACE;
    for entry in fs_err::read_dir("/dev")? {
        let entry = entry?;
        if entry.file_type()?.is_block_device()
            && !(shares_loops && entry.file_name().as_encoded_bytes().starts_with(b"loop"))
        {
            let device = entry.metadata()?.rdev();
            let size = std::fs::read_to_string(format!("/sys/dev/block/{}:{}/size", major(device), minor(device)));
            if size.is_ok_and(|size| size.trim() != "0") {
                survey.devices.push(entry.path().to_string_lossy().into_owned());
            }
        }
    }
    survey.pod_dirs.sort();
    survey.devices.sort();
    Ok(survey)
}

/// A datagram that the firewall drops fails at once, where a connection would only hang.
pub(crate) fn can_send(address: SocketAddr) -> Result<bool> {
    match UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?.send_to(&[], address) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        sent => Ok(sent.map(|_| true)?),
    }
}

pub(crate) async fn check_filesystem(path: &Path) -> Result<FsCheck> {
    let table = mount_table()?;
    let mount = table.iter().rfind(|mount| mount.mount_point == path).context("nothing is mounted there")?;
    let Some(device) =
        mount.mount_source.as_ref().filter(|_| mount.fs_type.starts_with("ext") && is_whole_device(mount))
    else {
        return Ok(FsCheck::Unsupported);
    };
    crate::fsck::check(device).await
}
