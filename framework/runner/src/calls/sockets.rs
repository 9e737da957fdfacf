//! Finding a driver's CSI sockets from its pods' specs alone.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;

/// The paths on the node. One that is relative is under the kubelet's root folder.
pub(super) fn of(pod: &Pod, declared: &BTreeSet<String>) -> BTreeSet<PathBuf> {
    let Some(spec) = &pod.spec else { return BTreeSet::new() };
    let on_node = |container: &Container, socket: &Path| {
        let mounts = container.volume_mounts.iter().flatten().filter(|mount| socket.starts_with(&mount.mount_path));
        let mount = mounts.max_by_key(|mount| mount.mount_path.len())?;
        let volume = spec.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        let folder = match (&volume.host_path, &volume.empty_dir) {
            (Some(host), _) => PathBuf::from(&host.path),
            (_, Some(_)) => ["pods", &pod.uid()?, "volumes/kubernetes.io~empty-dir", &volume.name].iter().collect(),
            _ => return None,
        };
        let inside = socket.strip_prefix(&mount.mount_path).ok()?;
        Some(folder.join(mount.sub_path.as_deref().unwrap_or_default()).join(inside).components().collect())
    };
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let sockets = containers.flat_map(|container| {
        let named = if declared.is_empty() { named_by(container) } else { Vec::from_iter(declared.iter().cloned()) };
        named.into_iter().filter_map(move |socket| on_node(container, &Path::new("/").join(socket)))
    });
    sockets.collect()
}

/// Sidecars name the socket with `--csi-address`, and plugins mostly with `--endpoint` or `CSI_ENDPOINT`.
fn named_by(container: &Container) -> Vec<String> {
    let variables = || {
        container.env.iter().flatten().filter_map(|variable| Some((variable.name.as_str(), variable.value.as_deref()?)))
    };
    let expand = |word: &String| {
        variables().fold(word.clone(), |word, (name, value)| word.replace(&format!("$({name})"), value))
    };
    let line: Vec<String> = container.command.iter().chain(&container.args).flatten().map(expand).collect();
    let words: Vec<&str> = line.iter().flat_map(|word| word.split([' ', '='])).collect();
    let flagged = words.windows(2).filter_map(|pair| match pair[0].strip_prefix('-')?.trim_start_matches('-') {
        "csi-address" => Some(pair[1]),
        "endpoint" if pair[1].starts_with("unix:") && pair[1].contains("csi") => Some(pair[1]),
        _ => None,
    });
    let from_variable = variables().filter(|(name, _)| *name == "CSI_ENDPOINT").map(|(_, value)| value);
    flagged
        .chain(from_variable)
        .map(|address| address.trim_start_matches("unix:").trim_start_matches('/').to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sockets(container: serde_json::Value, declared: &[&str]) -> Vec<PathBuf> {
        let pod = json!({"metadata": {"uid": "u"}, "spec": {"containers": [container], "volumes": [
            {"name": "host", "hostPath": {"path": "/var/lib/kubelet/plugins/x/"}},
            {"name": "own", "emptyDir": {}},
        ]}});
        Vec::from_iter(of(
            &serde_json::from_value(pod).unwrap(),
            &declared.iter().map(|path| path.to_string()).collect(),
        ))
    }

    #[test]
    fn each_common_spelling_leads_to_the_socket_on_the_node() {
        let env = json!([{"name": "ADDRESS", "value": "/csi/csi.sock"}]);
        let mounts = json!([{"name": "own", "mountPath": "/"}, {"name": "host", "mountPath": "/csi/"}]);
        for args in [
            json!(["--csi-address=$(ADDRESS)"]),
            json!(["-csi-address", "/csi/csi.sock"]),
            json!(["--endpoint=unix://csi/csi.sock"]),
            json!(["sh", "-c", "plugin --endpoint unix:/csi/csi.sock"]),
        ] {
            let found = sockets(json!({"name": "c", "args": args, "env": env, "volumeMounts": mounts}), &[]);
            assert_eq!(found, [Path::new("/var/lib/kubelet/plugins/x/csi.sock")], "{args}");
        }
    }

    #[test]
    fn other_endpoints_count_only_when_declared() {
        let container = json!({"name": "c", "args": ["--endpoint=unix:///run/a.sock"], "volumeMounts": [{"name": "own", "mountPath": "/run"}]});
        assert!(sockets(container.clone(), &[]).is_empty());
        assert_eq!(
            sockets(container, &["/run/a.sock"]),
            [Path::new("pods/u/volumes/kubernetes.io~empty-dir/own/a.sock")]
        );
    }
}
