//! A machine's filesystem: its own disk as the root, the host's programs read-only, and a private `/dev`.

use std::{
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use fs_err as fs;
use rustix::{
    fs::{CWD, FileType, Mode, makedev, mknodat},
    mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_change, mount_remount, unmount},
};

use super::{init::Spec, machine::*, unpacked::UNPACKED};
use crate::{
    bootstrap::{ETC, LOGS, Member},
    host::{cgroup, loops},
};

/// Kernel settings that the kubelet would change for the whole host, with the values that it wants to find.
const MASKED: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

const CHARACTER_DEVICES: [(&str, u32, u32); 8] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("kmsg", 1, 11),
    ("tty", 5, 0),
    ("fuse", 10, 229),
];

struct Root(PathBuf);

impl Root {
    fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        self.0.join(inside.as_ref().strip_prefix("/").unwrap_or(inside.as_ref()))
    }

    fn write(&self, inside: &str, text: &str) -> Result<()> {
        let path = self.path(inside);
        fs::create_dir_all(path.parent().expect("it is below the root"))?;
        Ok(fs::write(path, text)?)
    }

    fn mount(&self, kind: &str, inside: &str, flags: MountFlags, options: &std::ffi::CStr) -> Result<()> {
        fs::create_dir_all(self.path(inside))?;
        mount(kind, self.path(inside), kind, flags, options).with_context(|| format!("cannot mount {kind} on {inside}"))
    }

    fn bind(&self, source: &Path, inside: impl AsRef<Path>, writable: bool) -> Result<()> {
        let target = self.path(inside);
        if source.is_dir() {
            fs::create_dir_all(&target)?;
        } else if !target.exists() {
            fs::create_dir_all(target.parent().expect("it is below the root"))?;
            fs::write(&target, "")?;
        }
        mount_bind(source, &target).with_context(|| format!("cannot bind {}", source.display()))?;
        if !writable {
            mount_remount(&target, MountFlags::BIND | MountFlags::RDONLY, "")?;
        }
        Ok(())
    }
}

/// Must run in a mount namespace of its own.
pub(super) fn enter(spec: &Spec) -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let root = Root(spec.folder.join("root"));
    mount(loops::path(spec.disk), &root.0, "ext4", MountFlags::NOATIME, c"noinit_itable,discard")
        .context("cannot mount the disk")?;
    if let Some(images) = spec.images {
        fs::create_dir_all(root.path(UNPACKED))?;
        mount(loops::path(images), root.path(UNPACKED), "ext4", MountFlags::RDONLY, c"")
            .context("cannot mount the images")?;
    }
    programs(&root, spec)?;
    identity(&root, &spec.name)?;
    root.bind(&spec.folder.join(ETC_FOLDER), ETC, false)?;
    root.bind(&spec.folder.join(LOG_FOLDER), LOGS, true)?;
    root.mount("tmpfs", "/run", MountFlags::empty(), c"mode=755")?;
    root.mount("tmpfs", "/tmp", MountFlags::empty(), c"mode=1777")?;
    // A power cut can empty the files of this cache, and containerd 1.6 can then never stop their pods.
    root.mount("tmpfs", "/var/lib/cni", MountFlags::empty(), c"mode=755")?;
    ["/var/lib/kubelet/pods", "/var/tmp"].iter().try_for_each(|folder| fs::create_dir_all(root.path(folder)))?;
    let _ = symlink("/run", root.path("/var/run"));
    kernel(&root, spec)?;
    devices(&root, spec)?;

    std::env::set_current_dir(&root.0)?;
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;
    // CSI plugins mount through bidirectional propagation.
    Ok(mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?)
}

fn programs(root: &Root, spec: &Spec) -> Result<()> {
    for path in ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs"]
        .map(Path::new)
    {
        match std::fs::read_link(path) {
            Ok(target) => drop(symlink(target, root.path(path))),
            Err(_) if path.exists() => root.bind(path, path, false)?,
            Err(_) => {}
        }
    }
    spec.files.iter().try_for_each(|(source, inside)| root.bind(source, inside, false))
}

fn identity(root: &Root, name: &str) -> Result<()> {
    root.write("/etc/hosts", &format!("127.0.0.1 localhost {name}\n"))?;
    root.write("/etc/hostname", name)?;
    root.write("/etc/resolv.conf", "")?;
    root.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")?;
    root.write("/etc/group", "root:x:0:\n")?;
    root.write("/etc/protocols", "icmp 1\ntcp 6\nudp 17\nsctp 132\n")?;
    root.write("/etc/os-release", "PRETTY_NAME=\"Volquake sandbox\"\n")?;
    if !root.path("/etc/machine-id").metadata().is_ok_and(|file| file.len() > 0) {
        root.write("/etc/machine-id", &hex::encode(rand::random::<[u8; 16]>()))?;
    }
    Ok(())
}

/// Only the network's settings are writable, since they alone belong to the machine.
fn kernel(root: &Root, spec: &Spec) -> Result<()> {
    root.mount("proc", "/proc", MountFlags::empty(), c"")?;
    root.bind(&root.path("/proc/sys"), "/proc/sys", false)?;
    root.bind(&root.path("/proc/sys/net"), "/proc/sys/net", true)?;
    mount_remount(root.path("/proc/sys/net"), MountFlags::BIND, "")?;
    // The kubelet tells a reboot from a restart by the boot id.
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/uuid")?;
    for (setting, value) in MASKED.into_iter().chain([("kernel/random/boot_id", boot_id.trim())]) {
        let mask = format!("/run/masks/{setting}");
        root.write(&mask, &format!("{value}\n"))?;
        if root.path("/proc/sys").join(setting).exists() {
            root.bind(&root.path(&mask), Path::new("/proc/sys").join(setting), true)?;
        }
    }

    root.mount("sysfs", "/sys", MountFlags::RDONLY, c"")?;
    if let [only] = spec.cgroup.folders.as_slice() {
        return root.bind(only, cgroup::ROOT, true);
    }
    root.mount("tmpfs", cgroup::ROOT, MountFlags::empty(), c"mode=755")?;
    for folder in &spec.cgroup.folders {
        let hierarchy = folder.strip_prefix(cgroup::ROOT)?.iter().next().context("not a cgroup")?.to_string_lossy();
        root.bind(folder, Path::new(cgroup::ROOT).join(&*hierarchy), true)?;
        for controller in hierarchy.split(',').filter(|controller| *controller != hierarchy) {
            symlink(&*hierarchy, root.path(cgroup::ROOT).join(controller))?;
        }
    }
    Ok(())
}

fn devices(root: &Root, spec: &Spec) -> Result<()> {
    root.mount("tmpfs", "/dev", MountFlags::empty(), c"mode=755")?;
    root.mount("devpts", "/dev/pts", MountFlags::empty(), c"newinstance,ptmxmode=0666")?;
    root.mount("tmpfs", "/dev/shm", MountFlags::empty(), c"mode=1777")?;
    fs::create_dir(root.path("/dev/net"))?;
    // The gateway runs the `vm` provider's guests.
    let hypervisor = (spec.name == Member::gateway().name).then_some([("kvm", 10, 232), ("net/tun", 10, 200)]);
    for (name, major, minor) in CHARACTER_DEVICES.into_iter().chain(hypervisor.into_iter().flatten()) {
        let path = root.path("/dev").join(name);
        mknodat(CWD, &path, FileType::CharacterDevice, Mode::empty(), makedev(major, minor))?;
        rustix::fs::chmod(&path, 0o666.into())?;
    }
    for path in spec.loops.iter().copied().map(loops::path) {
        mknodat(CWD, root.path(&path), FileType::BlockDevice, 0o660.into(), path.metadata()?.rdev())?;
    }
    for (name, target) in
        [("fd", "/proc/self/fd"), ("ptmx", "pts/ptmx"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")]
    {
        symlink(target, root.path("/dev").join(name))?;
    }
    Ok(())
}
