//! The process that serves one device. It must outlive the plugin's container.

use std::{os::fd::AsFd, path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use fs_err as fs;
use parking_lot::Mutex;
use procfs::process::Process;
use rustix::{
    mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount},
    thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space},
};

use super::file::VolumeFile;
use crate::{
    Defect,
    store::{Attachment, Client, Disk},
};

const HEARTBEAT: Duration = Duration::from_secs(2);

/// Standard input is the open `/dev/fuse`.
pub(crate) fn serve(attachment: Attachment, mut store: Client) -> Result<()> {
    rustix::process::setsid()?;
    // No resolver can be loaded once the mounts are gone.
    store.address = std::net::ToSocketAddrs::to_socket_addrs(&store.address)?
        .next()
        .map_or(store.address.clone(), |address| address.to_string());
    if !Defect::MountDiesWithPlugin.is_on() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        leave_container()?;
    }
    drop_mounts()?;

    let disk = Arc::new(Mutex::new(Disk::new(store, attachment)));
    let file = VolumeFile { disk: disk.clone(), buffer: Mutex::default() };
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(HEARTBEAT);
            let _ = disk.lock().size();
        }
    });
    let channel = std::io::stdin().as_fd().try_clone_to_owned()?;
    Ok(fuser::Session::from_fd(file, channel, fuser::SessionACL::All, fuser::Config::default())?.run()?)
}

/// A runtime ends a container by its cgroup, so this joins those of the node's first process.
fn leave_container() -> Result<()> {
    move_into_link_name_space(fs::File::open("/proc/1/ns/cgroup")?.as_fd(), Some(LinkNameSpaceType::ControlGroup))?;
    let root = Path::new("/proc/1/root/sys/fs/cgroup");
    for cgroup in Process::new(1)?.cgroups()? {
        let hierarchy = match cgroup.controllers.join(",") {
            name if name.is_empty() && root.join("unified").exists() => "unified".to_owned(),
            name => name.replace("name=", ""),
        };
        let members = root.join(hierarchy).join(cgroup.pathname.trim_start_matches('/')).join("cgroup.procs");
        if members.exists() {
            fs::write(members, "0")?;
        }
    }
    Ok(())
}

/// If this process were the last to hold a mount of its own device, its exit would wait for ever on its own answers.
fn drop_mounts() -> Result<()> {
    // SAFETY: only sharing the file table can break Rust's guarantees, and this leaves it shared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS)? };
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    Ok(unmount("/", UnmountFlags::DETACH)?)
}
