//! A volume as a block device on a node: a loop device, over a FUSE file, over a connection to the store.
//!
//! The FUSE filesystem is attached to no path. The loop device alone keeps it, and its server ends when that lets go.
//! The file's name says which volume it is, so the kernel holds all the state and a restarted plugin finds it again.

mod file;
mod loops;
mod process;

use std::{
    fs::File,
    os::fd::AsRawFd,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use fs_err as fs;
pub(crate) use process::serve;
use rustix::{
    fs::{Mode, OFlags, openat},
    mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen},
};

use crate::store::{Attachment, Client};

pub(crate) struct Device {
    pub path: PathBuf,
    pub volume: String,
    /// The name that the controller gave this attachment.
    pub name: String,
}

/// Nodes that share a kernel see each other's loop devices, so a file's name starts with its node.
fn prefix(node: &str) -> String {
    format!("volquake {node} ")
}

/// This node's devices.
pub(crate) fn list(node: &str) -> Result<Vec<Device>> {
    let ours = |(path, file): (PathBuf, String)| {
        let (volume, name) = file.trim_start_matches('/').strip_prefix(&prefix(node))?.split_once(' ')?;
        Some(Device { path, volume: volume.to_owned(), name: name.split(' ').next()?.to_owned() })
    };
    Ok(loops::bound()?.into_iter().filter_map(ours).collect())
}

pub(crate) fn connect(store: &Client, attachment: &Attachment, name: &str) -> Result<Device> {
    let channel = fs::OpenOptions::new().read(true).write(true).open("/dev/fuse")?.into_file();
    let context = fsopen("fuse", FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in
        [("fd", channel.as_raw_fd().to_string().as_str()), ("rootmode", "40000"), ("user_id", "0"), ("group_id", "0")]
    {
        fsconfig_set_string(&context, key, value)?;
    }
    fsconfig_create(&context)?;
    let root = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;

    let mut command = Command::new(std::env::current_exe()?);
    command.args(["reference", "device", "--store", &store.address, &serde_json::to_string(attachment)?]);
    command.env("VOLQUAKE_STORE_SECRET", &store.secret).stdin(channel).stdout(Stdio::null()).stderr(Stdio::null());
    let mut server = command.spawn()?;
    drop(command);
    std::thread::spawn(move || server.wait());

    let file_name = format!("{}{} {name}", prefix(&attachment.node), attachment.volume);
    let file = openat(&root, file_name, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
        .context("the device's server did not start")?;
    Ok(Device { path: loops::bind(&File::from(file))?, volume: attachment.volume.clone(), name: name.to_owned() })
}

impl Device {
    /// Fails while the device is mounted anywhere.
    pub(crate) fn disconnect(&self) -> Result<()> {
        loops::unbind(&self.path)
    }

    pub(crate) fn is_served(&self) -> bool {
        File::open(&self.path).is_ok_and(|device| loops::ask_status(&device))
    }

    /// Takes up the volume's new size, and returns it.
    pub(crate) fn refresh_size(&self) -> Result<u64> {
        loops::refresh_size(&self.path)
    }
}
