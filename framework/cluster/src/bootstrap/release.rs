//! The programs of a Kubernetes release, and those that it runs on.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    host::{Cache, find_tool, run},
    user_error,
};

pub const DEFAULT_VERSION: &str = "1.34.3";
const SERVER: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const NODE: [&str; 2] = ["kubelet", "kube-proxy"];
const RUNTIME: [&str; 4] = ["containerd", "containerd-shim-runc-v2", "ctr", "runc"];
const CNI: [&str; 3] = ["host-local", "loopback", "ptp"];

#[derive(Clone, Debug)]
pub struct Release {
    pub version: String,
    pub minor: u32,
    /// Each program's path on the host, by name.
    pub programs: BTreeMap<String, PathBuf>,
}

fn in_folder<'a>(folder: &'a Path, names: &'a [&str]) -> impl Iterator<Item = (String, PathBuf)> {
    names.iter().map(|name| (name.to_string(), folder.join(name)))
}

impl Release {
    /// The pinned release that `wanted` names, such as `1.33` or `v1.33.4`, or nothing if it names a folder.
    pub fn resolve(wanted: &str) -> Result<Option<&'static str>> {
        let pinned = Cache::versions("kubernetes-server");
        let number = wanted.trim_start_matches(['v', 'V']);
        let names =
            |version: &&str| *version == number || version.rsplit_once('.').is_some_and(|(minor, _)| minor == number);
        if let Some(version) = pinned.iter().copied().find(names) {
            return Ok(Some(version));
        }
        let folder = Path::new(wanted);
        if !folder.is_dir() {
            return Err(user_error!("--kubernetes {wanted} is neither a folder nor one of {}", pinned.join(", ")));
        }
        match SERVER.into_iter().chain(NODE).filter(|name| !folder.join(name).is_file()).collect::<Vec<_>>() {
            missing if missing.is_empty() => Ok(None),
            missing => Err(user_error!("--kubernetes {wanted}: the folder lacks {}", missing.join(", "))),
        }
    }

    /// kube-proxy's nftables mode is ready from 1.31.
    pub fn needs_iptables(&self) -> bool {
        self.minor < 31
    }

    /// Downloads whatever the cache lacks.
    pub fn fetch(wanted: &str, cache: &Cache) -> Result<Self> {
        let pinned = Release::resolve(wanted)?;
        let folder = |package: &str| match pinned {
            Some(version) => cache.package(&format!("{package}-{version}")),
            None => Ok(fs_err::canonicalize(wanted)?),
        };
        let [server, node, etcd, dns, cni, runtime] = std::thread::scope(|scope| {
            let threads = [
                scope.spawn(|| Ok(in_folder(&folder("kubernetes-server")?, &SERVER).collect())),
                scope.spawn(|| Ok(in_folder(&folder("kubernetes-node")?, &NODE).collect())),
                scope.spawn(|| {
                    let own = pinned.is_none() && Path::new(wanted).join("etcd").is_file();
                    Ok(in_folder(&if own { folder("etcd")? } else { cache.package("etcd")? }, &["etcd"]).collect())
                }),
                scope.spawn(|| Ok(in_folder(&cache.package("coredns")?, &["coredns"]).collect())),
                scope.spawn(|| Ok(in_folder(&cache.package("cni-plugins")?.with_file_name("lib/cni"), &CNI).collect())),
                scope.spawn(|| runtime(cache)),
            ];
            threads.map(|thread| thread.join().expect("a download panicked"))
        });
        let programs: BTreeMap<_, _> = [server?, node?, etcd?, dns?, cni?, runtime?].into_iter().flatten().collect();

        let version = match pinned {
            Some(version) => version.to_owned(),
            None => {
                let banner = run(Command::new(&programs["kubelet"]).arg("--version"))
                    .map_err(|error| user_error!("{error:#}"))?;
                banner.trim().trim_start_matches("Kubernetes v").to_owned()
            }
        };
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok());
        Ok(Release {
            minor: minor.ok_or_else(|| user_error!("the kubelet gives its version as {version:?}"))?,
            version,
            programs,
        })
    }
}

/// containerd and runc from the PATH if all their programs are there, or else the distribution's.
fn runtime(cache: &Cache) -> Result<Vec<(String, PathBuf)>> {
    let installed: Option<Vec<_>> = RUNTIME.iter().map(|name| Some((name.to_string(), find_tool(name)?))).collect();
    if let Some(installed) = installed {
        return Ok(installed);
    }
    let root = cache.debian(&["containerd", "runc"])?;
    let find = |name: &str| {
        let path =
            ["usr/bin", "usr/sbin"].iter().map(|folder| root.join(folder).join(name)).find(|path| path.is_file());
        Ok((name.to_owned(), path.with_context(|| format!("the distribution's packages have no {name}"))?))
    };
    RUNTIME.into_iter().map(find).collect()
}
