//! What a host must have, checked before anything boots.

use anyhow::Result;

use super::{cgroup, find_tool};
use crate::user_error;

pub struct Requirement {
    pub what: String,
    /// What to do about it, if it is not met.
    pub remedy: Option<String>,
}

impl Requirement {
    pub fn new(what: impl Into<String>, met: bool, remedy: impl Into<String>) -> Self {
        Requirement { what: what.into(), remedy: (!met).then(|| remedy.into()) }
    }

    pub fn tool(name: &str, package: &str) -> Self {
        Requirement::new(
            format!("the program {name}"),
            find_tool(name).is_some(),
            format!("run `apt-get install {package}`"),
        )
    }
}

pub fn sandbox_requirements() -> Vec<Requirement> {
    use rustix::thread::CapabilitySet as Can;
    let needed = Can::SYS_ADMIN | Can::NET_ADMIN | Can::MKNOD | Can::SYS_PTRACE;
    let root = rustix::process::geteuid().is_root();
    let capable = rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(needed));
    let exists = |path: &str| std::path::Path::new(path).exists();
    let kernel = procfs::KernelVersion::current().is_ok_and(|version| version >= procfs::KernelVersion::new(5, 12, 0));
    let runtime = ["containerd", "runc"].iter().all(|name| find_tool(name).is_some()) || find_tool("apt-get").is_some();
    let mut requirements = vec![
        Requirement::new("root, with its capabilities", root && capable, "run with sudo, or in a privileged container"),
        Requirement::new(
            "Linux 5.12 or later on x86-64",
            kernel && cfg!(target_arch = "x86_64"),
            "use another machine",
        ),
        Requirement::new("loop devices", exists("/dev/loop-control"), "run `modprobe loop`"),
        Requirement::new("FUSE", exists("/dev/fuse"), "run `modprobe fuse`"),
        Requirement::new(
            "cgroups",
            cgroup::hierarchies().is_ok(),
            "mount cgroup v2, or v1 with the freezer. In a container, use `--cgroupns=host`",
        ),
        Requirement::new(
            "containerd and runc, or apt-get to fetch them",
            runtime,
            "put containerd and runc on the PATH",
        ),
    ];
    let tools =
        [("ip", "iproute2"), ("nft", "nftables"), ("mkfs.ext4", "e2fsprogs"), ("mount", "mount"), ("ldd", "libc-bin")];
    requirements.extend(tools.map(|(name, package)| Requirement::tool(name, package)));
    requirements
}

/// Fails with every unmet requirement and its remedy.
pub fn require(requirements: &[Requirement]) -> Result<()> {
    let unmet = requirements.iter().filter_map(|need| Some(format!("\n  {}: {}", need.what, need.remedy.as_ref()?)));
    match unmet.collect::<String>() {
        unmet if unmet.is_empty() => Ok(()),
        unmet => Err(user_error!("this machine lacks:{unmet}")),
    }
}
