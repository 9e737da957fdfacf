//! A machine's first process. When it ends, the kernel ends every other.

use std::{
    os::{fd::OwnedFd, unix::net::UnixListener},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};
use fs_err as fs;
use rustix::{
    process::{WaitOptions, wait},
    thread::UnshareFlags,
};
use serde::{Deserialize, Serialize};

use super::{gateway::Doors, machine::AGENT_SOCKET, rootfs, unpacked};
use crate::{
    bootstrap::BIN,
    host::cgroup::{self, Cgroup},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Spec {
    pub name: String,
    pub folder: PathBuf,
    pub cgroup: Cgroup,
    pub disk: u32,
    pub loops: Vec<u32>,
    /// The disk with the unpacked images, for a node.
    pub images: Option<u32>,
    pub files: Vec<(PathBuf, PathBuf)>,
    pub doors: Doors,
}

/// Builds the machine around itself, starts the agent, prints one line when ready, and then reaps orphans.
pub fn init(spec: &str) -> Result<()> {
    let spec: Spec = serde_json::from_str(spec)?;
    anyhow::ensure!(rustix::process::getpid().is_init(), "this must be the first process of a PID namespace");
    spec.cgroup.enter()?;
    rustix::process::umask(0o022.into());
    let socket = spec.folder.join(AGENT_SOCKET);
    let _ = std::fs::remove_file(&socket);
    let agent_socket = UnixListener::bind(socket)?;
    let host_network = fs::File::open("/proc/self/ns/net")?.into_file();

    let namespaces = UnshareFlags::NEWNS
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWCGROUP;
    // SAFETY: only sharing the file table can break Rust's guarantees, and this leaves it shared.
    unsafe { rustix::thread::unshare_unsafe(namespaces)? };
    rustix::system::sethostname(spec.name.as_bytes())?;
    rootfs::enter(&spec)?;
    spec.images.map(|_| unpacked::adopt()).transpose()?;
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    if Path::new(cgroup::ROOT).join("cgroup.controllers").exists() {
        // Under cgroup v2, only a cgroup with no process of its own can give controllers to containers.
        fs::create_dir(Path::new(cgroup::ROOT).join("init"))?;
        fs::write(Path::new(cgroup::ROOT).join("init/cgroup.procs"), "0")?;
        cgroup::delegate(Path::new(cgroup::ROOT), |_, _| Ok(()))?;
    }

    let addresses = spec.doors.open(host_network)?;
    let mut agent = Command::new(Path::new(BIN).join("volquake"));
    agent
        .args(["internal", "agent"])
        .env("PATH", format!("{BIN}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"));
    let pid = agent.stdin(OwnedFd::from(agent_socket)).stdout(std::io::stderr()).spawn()?.id();
    drop(agent);
    println!("{}", serde_json::to_string(&addresses)?);
    loop {
        if let Some((_, status)) =
            wait(WaitOptions::empty())?.filter(|(ended, _)| ended.as_raw_nonzero().get() as u32 == pid)
        {
            bail!("the agent ended: {status:?}");
        }
    }
}
