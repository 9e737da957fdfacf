//! The disks of a guest.

use std::{
    io::Write,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::json;

use super::SSH_PORT;
use crate::{
    bootstrap::{BIN, ETC, GOGC, Worker},
    host::{Cache, remove_tree, run, tool},
    image,
    remote::ssh::Login,
    sandbox::Settings,
};

pub(super) const AGENT: &str = "/opt/volquake/agent";
pub(super) const CLIENT_KEY: &str = "ssh-key";
pub(super) const KNOWN_HOSTS: &str = "known-hosts";
/// What a guest's system runs at each boot.
const START: &str = "mkdir -p /etc/volquake && mount -o ro LABEL=vq-settings /etc/volquake && sh /etc/volquake/boot.sh";
const PACKAGES: &str = "systemd-sysv,dbus,openssh-server,kmod,nftables,iptables,iproute2,e2fsprogs,libseccomp2";
/// Units that would only slow the boot down, or wait for a network.
const MASKED: &str = "ssh.service ssh.socket serial-getty@ttyS0.service getty.target timers.target e2scrub_reap.service nftables.service";

/// Makes a filesystem image of a folder.
fn pack(folder: &Path, label: &str, bytes: u64, image: &Path) -> Result<()> {
    fs::File::create(image)?.set_len(bytes)?;
    run(tool("mkfs.ext4").args(["-q", "-L", label, "-d"]).arg(folder).arg(image)).map(drop)
}

/// The folder with the disk, the kernel and the initrd of a small system. It is the host's own distribution, since
/// containerd and runc come from there.
pub(super) fn system(cache: &Cache) -> Result<PathBuf> {
    let release = fs::read_to_string("/etc/os-release")?;
    let field = |name: &str| {
        release.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')))
    };
    let suite = field("VERSION_CODENAME").context("the host is not Debian or Ubuntu; give --vm-image a cloud image")?;
    let kernel =
        if field("ID") == Some("ubuntu") { "linux-image-virtual,initramfs-tools" } else { "linux-image-cloud-amd64" };
    let recipe = crc(&[START, PACKAGES, MASKED].concat());
    cache.entry(&format!("vm-{suite}-{recipe}"), |folder| {
        tracing::info!("building the guests' system from {suite}, once");
        let mirrors = run(tool("apt-get").args([
            "indextargets",
            "--format",
            "$(REPO_URI)",
            &format!("Release: {suite}"),
            "Component: main",
        ]))?;
        let mirror = mirrors.lines().next().context("APT knows no mirror of this release; run `apt-get update`")?;
        let root = folder.join("root");
        run(tool("mmdebstrap")
            .args(["--mode=root", "--variant=essential", &format!("--include={PACKAGES},{kernel}"), suite])
            .arg(&root)
            .arg(mirror))?;

        let units = root.join("etc/systemd/system");
        fs::write(
            units.join("volquake.service"),
            format!("[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -c '{START}'\n"),
        )?;
        fs::create_dir_all(units.join("multi-user.target.wants"))?;
        fs::os::unix::fs::symlink("../volquake.service", units.join("multi-user.target.wants/volquake.service"))?;
        MASKED.split(' ').try_for_each(|unit| fs::os::unix::fs::symlink("/dev/null", units.join(unit)))?;
        for (start, name) in [("vmlinuz-", "kernel"), ("initrd.img-", "initrd")] {
            let found = fs::read_dir(root.join("boot"))?
                .flatten()
                .find(|file| file.file_name().to_string_lossy().starts_with(start));
            fs::rename(found.with_context(|| format!("the system has no {name}"))?.path(), folder.join(name))?;
        }
        pack(&root, "system", 16 << 30, &folder.join("system"))?;
        remove_tree(&root)
    })
}

fn crc(text: &str) -> String {
    hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(text)[..4])
}

/// The disk that guests mount at `/opt/volquake`.
pub(super) fn programs(settings: &Settings) -> Result<PathBuf> {
    let (root, image) = (settings.estate.folder.join("programs"), settings.estate.folder.join("programs.img"));
    let mut bytes = 256 << 20;
    for (source, inside) in settings
        .files()
        .into_iter()
        .filter(|(_, inside)| !inside.ends_with("kube-apiserver") && !inside.ends_with("kube-controller-manager"))
    {
        let target = root.join(inside.strip_prefix("/opt/volquake")?);
        fs::create_dir_all(target.with_file_name(""))?;
        bytes += source.metadata()?.len() * 9 / 8;
        fs::hard_link(fs::canonicalize(&source)?, &target).or_else(|_| fs::copy(&source, &target).map(drop))?;
    }
    let bundle = image::bundle(&settings.estate.executable())?;
    tar::Archive::new(bundle.as_slice()).unpack(root.join("agent"))?;
    pack(&root, "vq-programs", bytes + bundle.len() as u64, &image)?;
    remove_tree(&root).map(|()| image)
}

/// Returns the public key.
fn key_pair(path: &Path) -> Result<String> {
    if !path.exists() {
        run(tool("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "volquake", "-f"]).arg(path))?;
    }
    Ok(fs::read_to_string(path.with_added_extension("pub"))?)
}

/// Makes `settings.img` and the cloud-init seed in the guest's folder under `shared`. Returns the way to log in.
pub(super) fn settings(worker: &Worker, shared: &Path, door: SocketAddr) -> Result<Login> {
    let (name, folder) = (&worker.member.name, shared.join(&worker.member.name));
    let (etc, seed) = (folder.join("etc"), folder.join("cloud-init"));
    [&etc.join("units"), &seed].into_iter().try_for_each(fs::create_dir_all)?;
    worker.write_files(&etc)?;
    let sshd = ("volquake-sshd", format!("/usr/sbin/sshd -D -f {ETC}/sshd_config"));
    for (unit, command) in worker.daemons().into_iter().chain([sshd]) {
        let service = format!(
            "ExecStart={command}\nEnvironment=GOGC={GOGC} PATH={BIN}:/usr/sbin:/usr/bin:/sbin:/bin\nKillMode=process\nRestart=always\nRestartSec=1"
        );
        fs::write(
            etc.join(format!("units/{unit}.service")),
            format!("[Unit]\nStartLimitIntervalSec=0\n[Service]\n{service}\n"),
        )?;
    }
    let sshd_config = format!(
        "Port {SSH_PORT}\nHostKey {ETC}/host-key\nAuthorizedKeysFile {ETC}/authorized-keys\nStrictModes no\nUsePAM no\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nPidFile none\n"
    );
    let files = [
        (etc.join("boot.sh"), include_str!("boot.sh").to_owned()),
        (etc.join("hostname"), name.clone()),
        (etc.join("mac"), worker.member.mac()),
        (etc.join("sshd_config"), sshd_config),
        (etc.join("authorized-keys"), key_pair(&shared.join(CLIENT_KEY))?),
        (seed.join("meta-data"), json!({"instance-id": name, "local-hostname": name}).to_string()),
        (seed.join("network-config"), json!({"config": "disabled"}).to_string()),
        (
            seed.join("user-data"),
            format!("#cloud-config\n{}\n", json!({"bootcmd": [START], "ssh_genkeytypes": ["ed25519"]})),
        ),
    ];
    files.iter().try_for_each(|(path, text)| fs::write(path, text))?;
    let host_key = key_pair(&etc.join("host-key"))?;
    pack(&etc, "vq-settings", 8 << 20, &folder.join("settings.img"))?;

    let known_hosts = shared.join(KNOWN_HOSTS);
    let mut known = fs::OpenOptions::new().create(true).append(true).open(&known_hosts)?;
    write!(known, "[{}]:{} {host_key}", door.ip(), door.port())?;
    Ok(Login {
        host: door.ip().to_string(),
        port: door.port(),
        user: "root".into(),
        key: Some(shared.join(CLIENT_KEY)),
        sudo: false,
        known_hosts,
        bastion: None,
    })
}
