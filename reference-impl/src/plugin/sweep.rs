//! Removing the subPath mount points that deleted pods left for our volumes.
//!
//! A subPath is a bind mount from inside a volume, so whatever is below a mounted one is a user's data. The rest of a
//! pod's folder stays: the kubelet needs it to find the volume again and unstage it.

use std::{collections::HashSet, path::Path};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};

use crate::DRIVER_NAME;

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
    for volume in std::fs::read_dir(pod.join("volumes/kubernetes.io~csi")).into_iter().flatten().flatten() {
        let note = std::fs::read(volume.path().join("vol_data.json")).unwrap_or_default();
        let ours =
            serde_json::from_slice::<serde_json::Value>(&note).is_ok_and(|note| note["driverName"] == DRIVER_NAME);
        if ours {
            let _ = crate::tree::remove(&pod.join("volume-subpaths"), volume.file_name().as_ref());
        }
    }
}
