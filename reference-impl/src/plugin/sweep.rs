//! Removing the subPath mount points that deleted pods left for our volumes.
//!
//! A subPath is a bind mount from inside a volume, so whatever is below a mounted one is a user's data. The rest of a
//! pod's folder stays: the kubelet needs it to find the volume again and unstage it.

use std::{
    collections::HashSet,
    ffi::CStr,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};
use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, ResolveFlags, openat2, unlinkat},
    io::Errno,
};

use crate::{DRIVER_NAME, Defect};

pub(super) async fn run(kubelet_root: &Path, node: &str) -> Result<()> {
    let (pods, here) = (Api::<Pod>::all(Client::try_default().await?), format!("spec.nodeName={node}"));
    let mut events = watcher(pods.clone(), watcher::Config::default().fields(&here)).default_backoff().boxed();
    while let Some(event) = events.next().await {
        if matches!(event, Ok(watcher::Event::Delete(_) | watcher::Event::InitDone)) {
            // Folders are listed first, so a pod that is newer than the list of pods is not taken for an orphan.
            let folders: Vec<_> = fs_err::read_dir(kubelet_root.join("pods"))?.flatten().collect();
            let Ok(live) = pods.list_metadata(&ListParams::default().fields(&here)).await else { continue };
            let live: HashSet<String> = live.iter().filter_map(ResourceExt::uid).collect();
            for orphan in
                folders.iter().filter(|folder| !folder.file_name().to_str().is_some_and(|uid| live.contains(uid)))
            {
                sweep_pod(&orphan.path());
            }
        }
    }
    Ok(())
}

fn sweep_pod(pod: &Path) {
    let Ok(subpaths) = std::fs::File::open(pod.join("volume-subpaths")) else { return };
    for volume in std::fs::read_dir(pod.join("volumes/kubernetes.io~csi")).into_iter().flatten().flatten() {
        let note = std::fs::read(volume.path().join("vol_data.json")).unwrap_or_default();
        let ours =
            serde_json::from_slice::<serde_json::Value>(&note).is_ok_and(|note| note["driverName"] == DRIVER_NAME);
        if let (true, Ok(name)) = (ours, std::ffi::CString::new(volume.file_name().as_encoded_bytes())) {
            let _ = remove(subpaths.as_fd(), &name);
        }
    }
}

/// Comparing device numbers would miss a bind mount within one filesystem. The kernel's own check does not.
fn remove(parent: BorrowedFd, name: &CStr) -> rustix::io::Result<()> {
    let stay = if Defect::SweepCrossesSubpath.is_on() { ResolveFlags::empty() } else { ResolveFlags::NO_XDEV };
    let folder = match openat2(
        parent,
        name,
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS | stay,
    ) {
        Err(Errno::NOTDIR | Errno::LOOP) => return unlinkat(parent, name, AtFlags::empty()),
        folder => folder?,
    };
    for entry in Dir::read_from(&folder)?.flatten().filter(|entry| ![c".", c".."].contains(&entry.file_name())) {
        let _ = remove(folder.as_fd(), entry.file_name());
    }
    unlinkat(parent, name, AtFlags::REMOVEDIR)
}
