//! Who binds, attaches and protects volumes, and what they need of a cluster that we start.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::install;

/// kube-controller-manager's names for them.
pub const STOCK: [&str; 4] = ["persistentvolume-binder", "attachdetach", "pvc-protection", "pv-protection"];
/// On the node whose folders static PVs stand for. Kubernetes would run a scrubber on any node.
pub const FOLDERS_LABEL: &str = "volquake.io/folders";
/// Where the `host-path` class has its folders, on the controller's machine.
pub const PROVISIONED_FOLDERS: &str = "/tmp/hostpath_pv";
/// The option that gives another controller its fencing hook.
pub(crate) const FENCING_HOOK: &str = "--fencing-hook=volquake,internal,is-off";

#[derive(Clone, Default)]
pub enum StorageController {
    #[default]
    Kubernetes,
    /// The `volquake` command with these arguments. It also gets kube-controller-manager's options.
    Other {
        arguments: Vec<String>,
        env: Vec<(String, String)>,
    },
    None,
}

impl StorageController {
    pub fn is_stock(&self) -> bool {
        matches!(self, StorageController::Kubernetes)
    }
}

/// What to append to `--controllers` to leave the four out.
pub(crate) fn without_stock() -> String {
    STOCK.map(|name| format!(",-{name}")).concat()
}

/// Kubernetes' own template names an image in a registry.
pub(crate) fn scrubber(image: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "scrubber", "namespace": "default"}, "spec": {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": 300,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "nodeSelector": {FOLDERS_LABEL: "true"},
        "volumes": [{"name": "vol", "hostPath": {"path": "/replaced/by/the/controller"}}],
        "containers": [{
            "name": "scrubber",
            "image": image,
            "args": ["internal", "scrub", "/scrub"],
            "volumeMounts": [{"name": "vol", "mountPath": "/scrub"}],
        }],
    }})
}

fn proofs(client: &Client, node: &str) -> (Api<ConfigMap>, String) {
    (Api::namespaced(client.clone(), "kube-system"), format!("volquake-off-{node}"))
}

/// Shows the fencing hook a node's power, as a management controller or a cloud's API would.
pub async fn report_power(client: &Client, node: &str, off: bool) -> Result<()> {
    let (api, name) = proofs(client, node);
    let proof = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    match off {
        true => install::apply(client, &proof, "kube-system").await,
        false => crate::ignore_missing(api.delete(&name, &Default::default()).await),
    }
}

/// The fencing hook.
pub async fn ensure_off(node: &str) -> Result<()> {
    let (api, name) = proofs(&Client::try_default().await?, node);
    ensure!(api.get_opt(&name).await?.is_some(), "nothing proves that {node} is off");
    Ok(())
}
