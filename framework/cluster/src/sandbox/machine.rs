//! A machine, as the host sees it: a disk, a few loop devices, a cgroup and a first process.

use std::{
    io::{BufRead, BufReader},
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use fs_err as fs;
use parking_lot::Mutex;
use rustix::{fs::MemfdFlags, thread::UnshareFlags};
use tokio::{net::UnixStream, task::spawn_blocking};
use volquake_agent::{Agent, Wire};

use super::{Settings, gateway, init::Spec};
use crate::{
    bootstrap::{BIN, Member},
    host::{Ledger, cgroup::Cgroup, in_parallel, loops, run, tool},
    vm::Guests,
};

/// The disk is sparse and in memory, so only what is written counts.
const DISK_BYTES: u64 = 32 << 30;
pub(crate) const LOG_FOLDER: &str = "log";
pub(super) const ETC_FOLDER: &str = "etc";
pub(super) const AGENT_SOCKET: &str = "agent.sock";

/// What the machines of one lab share.
pub(super) struct Ground {
    pub ledger: Ledger,
    pub cgroup: Cgroup,
    pub executable: PathBuf,
    /// Files of the host, each with the path at which machines see it.
    pub files: Vec<(PathBuf, PathBuf)>,
}

impl Ground {
    pub(super) fn new(settings: &Settings, name: &str) -> Result<Arc<Self>> {
        let ledger = settings.estate.ledger(name)?;
        let cgroup = Cgroup::create(&format!("volquake-{}-{name}", settings.estate.id), &ledger)?;
        let (executable, mut files) = (settings.estate.executable(), settings.files());
        files.push((executable.clone(), Path::new(BIN).join("volquake")));
        files.extend(settings.guests.iter().flat_map(Guests::files));
        Ok(Arc::new(Ground { ledger, cgroup, executable, files }))
    }
}

pub(crate) struct Machine {
    pub member: Member,
    ground: Arc<Ground>,
    folder: PathBuf,
    disk: u32,
    loops: Vec<u32>,
    images: Option<u32>,
    power: Mutex<Option<Running>>,
}

#[derive(Clone)]
struct Running {
    /// The host's number for the machine's first process.
    pid: u32,
    cgroup: Cgroup,
}

impl Machine {
    pub(super) async fn create(
        ground: &Arc<Ground>,
        member: Member,
        loop_count: usize,
        images: Option<u32>,
    ) -> Result<Arc<Self>> {
        let ground = ground.clone();
        spawn_blocking(move || {
            let _open = ground.ledger.hold_open()?;
            let folder = ground.ledger.folder.join(&member.name);
            ["root", ETC_FOLDER, LOG_FOLDER].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
            let image = rustix::fs::memfd_create(format!("volquake-{}", member.name), MemfdFlags::CLOEXEC)?;
            rustix::fs::ftruncate(&image, DISK_BYTES)?;
            let disk = loops::add(&ground.ledger)?;
            loops::attach(disk, image)?;
            let options = ["-q", "-J", "size=32", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard"];
            run(tool("mkfs.ext4").args(options).arg(loops::path(disk)))?;
            let loops = (0..loop_count).map(|_| loops::add(&ground.ledger)).collect::<Result<_>>()?;
            Ok(Arc::new(Machine {
                member,
                ground: ground.clone(),
                folder,
                disk,
                loops,
                images,
                power: Mutex::default(),
            }))
        })
        .await?
    }

    /// The host's folder for the files that the machine sees in `/var/log`, where it can write.
    pub(crate) fn logs(&self) -> PathBuf {
        self.folder.join(LOG_FOLDER)
    }

    /// The host's folder for the files that the machine sees in `/etc/volquake`.
    pub(crate) fn etc(&self) -> PathBuf {
        self.folder.join(ETC_FOLDER)
    }

    pub(crate) fn agent(&self) -> Agent {
        let socket = self.folder.join(AGENT_SOCKET);
        Agent::new(&self.member.name, move || {
            let socket = socket.clone();
            async move { Ok(Wire::new(UnixStream::connect(socket).await?)) }
        })
    }

    fn running(&self) -> Result<Running> {
        self.power.lock().clone().with_context(|| format!("{} is powered off", self.member.name))
    }

    /// Returns the host's addresses for the inward doors.
    pub(super) async fn boot(self: &Arc<Self>, doors: gateway::Doors) -> Result<Vec<SocketAddr>> {
        let machine = self.clone();
        spawn_blocking(move || machine.start_init(doors)).await?
    }

    fn start_init(&self, doors: gateway::Doors) -> Result<Vec<SocketAddr>> {
        let _open = self.ground.ledger.hold_open()?;
        // A kubelet stalls on cgroups that its runtime does not know, so each boot gets a new one.
        let cgroup = self.ground.cgroup.child(&self.member.name)?;
        let spec = Spec {
            name: self.member.name.clone(),
            folder: self.folder.clone(),
            cgroup: cgroup.clone(),
            disk: self.disk,
            loops: self.loops.clone(),
            images: self.images,
            files: self.ground.files.clone(),
            doors,
        };
        let log = self.folder.join(LOG_FOLDER).join("agent.log");
        let mut command = Command::new(&self.ground.executable);
        command.args(["internal", "init", &serde_json::to_string(&spec)?]).env_clear().process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(fs::OpenOptions::new().create(true).append(true).open(&log)?.into_file());

        let (booted, answer) = std::sync::mpsc::channel();
        // A thread's PID namespace for children cannot be changed back, so this one does nothing else.
        std::thread::spawn(move || {
            // SAFETY: only sharing the file table can break Rust's guarantees, and this leaves it shared.
            let unshared = unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWPID) };
            match unshared.map_err(Into::into).and_then(|()| command.spawn()) {
                Ok(mut init) => {
                    let ready = init.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
                    let _ = booted.send(Ok((init.id(), ready)));
                    let _ = init.wait();
                }
                Err(error) => drop(booted.send(Err(error))),
            }
        });
        let (pid, ready) = answer.recv()?.context("cannot start a machine")?;
        let failed =
            || anyhow!("{} did not boot: {}", self.member.name, fs::read_to_string(&log).unwrap_or_default().trim());
        let addresses = serde_json::from_str(&ready.ok_or_else(failed)?)?;
        *self.power.lock() = Some(Running { pid, cgroup });
        Ok(addresses)
    }

    /// Boots, and plugs the machine into the gateway's switch.
    pub(super) async fn boot_on(self: &Arc<Self>, gateway: &Machine) -> Result<()> {
        self.boot(gateway::Doors::default()).await?;
        let (pid, switch, mac) = (self.running()?.pid, gateway.running()?.pid, self.member.mac());
        // Each end is made in its own namespace, so the host's never sees the link.
        let cable = format!("link add v{pid} netns {switch} type veth peer name eth0 address {mac} netns {pid}");
        spawn_blocking(move || run(tool("ip").args(cable.split(' ')))).await??;
        gateway
            .agent()
            .run(&["ip", "link", "set", &format!("v{pid}"), "master", gateway::SWITCH, "up"], "")
            .await
            .map(drop)
    }

    /// The cable and the disk go first. Killing the processes alone would flush, unmount and close everything cleanly.
    ///
    /// Every other device of the machine rests on its network, its disk or its memory, so it loses its cache as well.
    pub(super) async fn power_off(self: &Arc<Self>, gateway: &Machine) -> Result<()> {
        let pid = self.running()?.pid;
        let root = fs::File::open(format!("/proc/{pid}/root"))?.into_file();
        gateway.agent().run(&["ip", "link", "set", &format!("v{pid}"), "nomaster"], "").await?;
        let disk = self.disk;
        spawn_blocking(move || loops::shut_down(&root, disk)).await??;
        self.halt().await.map(drop)
    }

    /// Ends every process, which unmounts the disk. Returns its device.
    pub(super) async fn halt(self: &Arc<Self>) -> Result<u32> {
        let (machine, cgroup) = (self.clone(), self.running()?.cgroup);
        spawn_blocking(move || {
            cgroup.kill()?;
            *machine.power.lock() = None;
            in_parallel(&machine.loops, |index| loops::detach(*index).map(drop))?;
            loops::wait_unmounted(machine.disk)?;
            cgroup.remove().map(|()| machine.disk)
        })
        .await?
    }

    pub(super) fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.running()?.cgroup.set_frozen(frozen)
    }
}
