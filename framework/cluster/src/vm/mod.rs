//! The `vm` provider: a sandbox whose workers are QEMU guests, each with its own kernel.
//!
//! QEMU runs in the lab's gateway, so guests are on its closed network and end with it. A guest has three disks: its
//! system, the programs that all guests share, and its own settings. It starts itself from the last, by `boot.sh`.

mod disks;
mod qmp;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use fs_err as fs;
pub use qmp::switch_guest;
use serde_json::json;
use volquake_agent::Request;

use crate::{
    Node,
    bootstrap::{self, ETC, LOGS, Worker},
    host::{Cache, Requirement},
    remote::{RemoteNode, quote, ssh},
    sandbox::{Machine, SWITCH, Settings},
};

pub(crate) const SSH_PORT: u16 = 2022;
/// Where the gateway sees the disks that guests share.
const DISKS: &str = "/opt/volquake/vm";
/// How many times slower than hardware an emulated guest is taken to be.
const EMULATED: u32 = 4;

pub struct Guests {
    /// The host's files, each with its name in [`DISKS`].
    files: Vec<(PathBuf, &'static str)>,
    /// Whether the system is the user's image, which boots by itself and has cloud-init.
    cloud: bool,
    kvm: bool,
}

pub fn requirements(own_image: bool) -> Vec<Requirement> {
    let mut requirements = vec![
        Requirement::tool("qemu-system-x86_64", "qemu-system-x86"),
        Requirement::tool("ssh-keygen", "openssh-client"),
    ];
    requirements.extend((!own_image).then(|| Requirement::tool("mmdebstrap", "mmdebstrap")));
    requirements
}

/// `/dev/kvm` can exist on a processor that cannot virtualise.
fn kvm_works() -> bool {
    let flags = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    flags.split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
        && std::fs::File::options().write(true).open("/dev/kvm").is_ok()
}

impl Guests {
    /// Finds the system's disk, and builds it if the cache lacks it.
    pub fn new(cloud_image: Option<&Path>, cache: &Cache) -> Result<Self> {
        let files = match cloud_image {
            Some(image) => vec![(fs::canonicalize(image)?, "system")],
            None => disks::system(cache)
                .map(|folder| ["system", "kernel", "initrd"].map(|name| (folder.join(name), name)))?
                .into(),
        };
        Ok(Guests { files, cloud: cloud_image.is_some(), kvm: kvm_works() })
    }

    /// Adds the disk of programs.
    pub fn with_programs(mut self, settings: &Settings) -> Result<Self> {
        self.files.push((disks::programs(settings)?, "programs"));
        Ok(self)
    }

    pub fn accelerator(&self) -> &'static str {
        if self.kvm { "KVM" } else { "emulation" }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.files.iter().map(|(path, name)| (path.clone(), Path::new(DISKS).join(name)))
    }

    pub fn slowness(&self) -> u32 {
        if self.kvm { 1 } else { EMULATED }
    }

    fn command(&self, worker: &Worker) -> Vec<String> {
        let (name, mac) = (&worker.member.name, worker.member.mac());
        let system = match self.cloud {
            true => format!(
                "-drive if=virtio,format=raw,readonly=on,file.driver=vvfat,file.dir={ETC}/{name}/cloud-init,file.label=CIDATA"
            ),
            false => format!("-kernel {DISKS}/kernel -initrd {DISKS}/initrd"),
        };
        let line = format!(
            "qemu-system-x86_64 -nodefaults -display none -machine q35 -m 1536 {}
             -drive if=virtio,snapshot=on,file={DISKS}/system
             -drive if=virtio,format=raw,readonly=on,file={DISKS}/programs
             -drive if=virtio,format=raw,readonly=on,file={ETC}/{name}/settings.img {system}
             -netdev tap,id=net,ifname={name},script=no,downscript=no -device virtio-net-pci,netdev=net,mac={mac},romfile=
             -device virtio-rng-pci -serial file:{LOGS}/{name}.console.log -qmp unix:{LOGS}/{name}.qmp,server=on,wait=off",
            if self.kvm { "-accel kvm -cpu host -smp 2" } else { "-accel tcg -cpu Nehalem" },
        );
        let kernel =
            ["-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off"].into_iter().filter(|_| !self.cloud);
        line.split_whitespace().chain(kernel).map(String::from).collect()
    }

    /// Returns once containerd has the images. `door` is where the host reaches the guest's SSH port.
    pub(crate) async fn boot(&self, worker: &Worker, gateway: &Machine, door: SocketAddr) -> Result<Arc<RemoteNode>> {
        let (name, host) = (&worker.member.name, gateway.agent());
        let login = disks::settings(worker, &gateway.etc(), door)?;
        host.run(&["ip", "-batch", "-"], &format!("tuntap add {name} mode tap\nlink set {name} master {SWITCH} up\n"))
            .await?;
        host.ask::<()>(Request::Start(bootstrap::service(&format!("{name}.qemu"), self.command(worker)))).await?;

        let mut node = RemoteNode::new(name, ssh::dial(login, disks::AGENT.into(), "/var/lib/kubelet".into(), None));
        node.power = Some(Arc::new(qmp::Monitors(gateway.logs())));
        let crashed = async {
            let ((), mut crashes) = host.open(Request::WatchCrashes).await?;
            anyhow::bail!(crashes.receive::<String>().await?)
        };
        tokio::select! {
            booted = node.wait_for_agent() => booted?,
            crashed = crashed => return crashed,
        }
        worker.wait_for_runtime(&node.agent()).await?;
        worker.import_images(&node.agent()).await?;
        node.agent().run(&["sh", &format!("{ETC}/boot.sh"), "join"], "").await?;
        Ok(Arc::new(node))
    }
}

/// Writes the file with which `--provider existing --nodes` can use these guests.
pub(crate) fn write_inventory<'a>(
    path: &Path,
    gateway: &Machine,
    executable: &Path,
    doors: impl Iterator<Item = (&'a str, SocketAddr)>,
) -> Result<()> {
    let [executable, monitors] = [executable, &gateway.logs()].map(|path| quote(&path.to_string_lossy()));
    let power = |state| format!(r#"{executable} internal guest-power {monitors} "$VOLQUAKE_NODE" {state}"#);
    let inventory = json!({
        "ssh": {"user": "root", "key": gateway.etc().join(disks::CLIENT_KEY), "known-hosts": gateway.etc().join(disks::KNOWN_HOSTS)},
        "nodes": serde_json::Map::from_iter(doors.map(|(name, door)| (name.to_owned(), json!({"address": door})))),
        "power": {"off": power("off"), "on": power("on")},
    });
    Ok(fs::write(path, format!("{inventory:#}\n"))?)
}
