//! The `kind` provider: the real kind and Docker. Nodes are reached through a pod, and Docker is their power switch.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, json};
use volquake_history::Site;

use crate::{
    Backend, Lab, Provider, Timers,
    controller::{self, StorageController},
    host::{Cache, Estate, Ledger, Requirement, Resource, loops, run, run_async, tool, within},
    install, poll_until,
    remote::{Clusters, Door, Options, Power, RemoteLab, Switch, connect},
    user_error,
};

/// For each command that removes a cluster, since Docker can hang.
const UNDO_LIMIT: Duration = Duration::from_mins(5);

/// Kills the containers that the filter `$1` selects.
///
/// On cgroup v1, runc freezes a pod's container while it updates it. If the node dies at that moment, the container stays
/// frozen and keeps the node from ending until it is thawed.
const KILL: &str = r#"for id in $(docker ps --quiet --no-trunc --filter "$1"); do
    docker kill "$id" && continue
    find /sys/fs/cgroup/freezer/ -path "*$id*" -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} ';'
    timeout 60 docker wait "$id" || exit
done"#;

#[derive(Clone)]
pub struct Settings {
    /// The `kind` command.
    pub program: PathBuf,
    /// With none, kind's own default.
    pub image: Option<String>,
    pub config: Option<Value>,
    /// The name of a cluster to use instead of making one.
    pub adopt: Option<String>,
    pub timers: Timers,
    pub slowness: u32,
    /// Image archives for every node.
    pub archives: Vec<PathBuf>,
}

pub struct Kind {
    pub estate: Arc<Estate>,
    pub settings: Settings,
    pub options: Options,
}

pub fn requirements() -> Vec<Requirement> {
    let daemon = run(tool("docker").args(["version", "--format={{.Server.Version}}"])).is_ok();
    let remedy = "start it, and check that `docker version` works for this user";
    vec![Requirement::tool("docker", "docker.io"), Requirement::new("a running Docker daemon", daemon, remedy)]
}

pub fn program(cache: &Cache) -> Result<PathBuf> {
    cache.program("kind", "kubernetes-kind")
}

/// Writes the kubeconfig of a cluster that exists, and returns the name of its context.
pub fn export_kubeconfig(program: &Path, name: &str, to: &Path) -> Result<String> {
    let config = run(Command::new(program).args(["get", "kubeconfig", "--name", name]))
        .map_err(|error| user_error!("--kind-cluster {name}: {error:#}"))?;
    fs_err::write(to, config)?;
    Ok(format!("kind-{name}"))
}

#[async_trait]
impl Provider for Kind {
    fn max_labs(&self) -> usize {
        if self.settings.adopt.is_some() { 1 } else { usize::MAX }
    }

    async fn lab(&self, backend: Option<&Backend>, controller: &StorageController) -> Result<Arc<dyn Lab>> {
        let clusters = KindClusters {
            settings: self.settings.clone(),
            controller: controller.clone(),
            image: self.options.image.clone(),
        };
        Ok(Arc::new(RemoteLab::new(&self.estate, Arc::new(clusters), &self.options, backend)?))
    }
}

impl Settings {
    /// The user's configuration, with two workers unless it has nodes of its own. The second cluster is one node.
    fn config(&self, site: Site, controller: &StorageController) -> Value {
        let mut config =
            self.config.clone().unwrap_or(json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4"}));
        if site == Site::Second {
            config["nodes"] = json!([{"role": "control-plane", "image": config["nodes"][0]["image"]}]);
            config["networking"].as_object_mut().map(|networking| networking.remove("apiServerPort"));
        } else if config["nodes"].is_null() {
            config["nodes"] = json!([{"role": "control-plane"}, {"role": "worker"}, {"role": "worker"}]);
        }
        let (mut flags, mut ours) = (Vec::new(), Vec::new());
        if self.timers == Timers::Fast {
            flags.push(("node-monitor-grace-period", format!("{}s", 10 * self.slowness)));
            flags.extend([("node-monitor-period", "1s".into()), ("pvclaimbinder-sync-period", "2s".into())]);
            ours.push(json!({"kind": "KubeletConfiguration", "nodeStatusUpdateFrequency": "1s", "nodeLeaseDurationSeconds": 6, "syncFrequency": "3s"}));
        }
        if !controller.is_stock() {
            flags.push(("controllers", format!("*,bootstrapsigner,tokencleaner{}", controller::without_stock())));
        }
        if !flags.is_empty() {
            // kubeadm changed the form of its arguments, and kind applies whichever patch has its version.
            let as_list = Value::from_iter(flags.iter().map(|(name, value)| json!({"name": name, "value": value})));
            let manager = |version, arguments| json!({"apiVersion": version, "kind": "ClusterConfiguration", "controllerManager": {"extraArgs": arguments}});
            ours.extend([
                manager("kubeadm.k8s.io/v1beta3", Value::from_iter(flags)),
                manager("kubeadm.k8s.io/v1beta4", as_list),
            ]);
        }
        let theirs = config["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default();
        config["kubeadmConfigPatches"] = ours.iter().map(|patch| json!(patch.to_string())).chain(theirs).collect();
        config
    }

    /// Each lab has a Docker network of its own, so that a node that restarts finds its old address free.
    async fn create(
        &self,
        site: Site,
        name: &str,
        network: &str,
        kubeconfig: &Path,
        config: Value,
        ledger: &Ledger,
    ) -> Result<()> {
        let undo = |argv: &[&str]| ledger.record(Resource::Undo(within(UNDO_LIMIT, argv)));
        if site == Site::First {
            ledger.record(Resource::LoopsNamed(network.into()))?;
            undo(&[
                "sh",
                "-c",
                r#"! docker network inspect "$1" >/dev/null 2>&1 || docker network rm "$1""#,
                "sh",
                network,
            ])?;
        }
        undo(&[
            &self.program.to_string_lossy(),
            "delete",
            "cluster",
            "--name",
            name,
            "--kubeconfig",
            &kubeconfig.to_string_lossy(),
        ])?;
        undo(&["sh", "-c", KILL, "sh", &format!("label=io.x-k8s.kind.cluster={name}")])?;
        let file = ledger.folder.join(format!("{name}.json"));
        fs_err::write(&file, config.to_string())?;
        let mut create = Command::new(&self.program);
        create.args(["create", "cluster", "--name", name, "--config"]).arg(file).arg("--kubeconfig").arg(kubeconfig);
        create
            .args(self.image.iter().flat_map(|image| ["--image", image]))
            .env("KIND_EXPERIMENTAL_DOCKER_NETWORK", network);
        run_async(create).await.map(drop)
    }
}

struct KindClusters {
    settings: Settings,
    controller: StorageController,
    /// The agent's.
    image: String,
}

impl KindClusters {
    /// It runs beside the controller manager, as kubeadm's administrator.
    fn controller_pod(&self) -> Option<Value> {
        const ADMIN: &str = "/etc/kubernetes/admin.conf";
        let StorageController::Other { arguments, env } = &self.controller else { return None };
        let options = [format!("--kubeconfig={ADMIN}"), controller::FENCING_HOOK.into()];
        let env = env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain([("KUBECONFIG", ADMIN)]);
        Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "storage-controller"}, "spec": {
            "hostNetwork": true,
            "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
            "tolerations": [{"operator": "Exists"}],
            "volumes": [{"name": "admin", "hostPath": {"path": ADMIN, "type": "File"}}],
            "containers": [{
                "name": "main",
                "image": self.image,
                "args": Vec::from_iter(arguments.iter().chain(&options)),
                "env": Vec::from_iter(env.map(|(name, value)| json!({"name": name, "value": value}))),
                "volumeMounts": [{"name": "admin", "mountPath": ADMIN, "readOnly": true}],
            }],
        }}))
    }
}

#[async_trait]
impl Clusters for KindClusters {
    fn has_second(&self) -> bool {
        self.settings.adopt.is_none()
    }

    async fn open(&self, site: Site, id: &str, ledger: &Ledger) -> Result<Door> {
        let network = format!("volquake-{id}");
        let name = self.settings.adopt.clone().unwrap_or(format!("{network}-{site}"));
        let kubeconfig = ledger.folder.join(format!("kind-{site}.conf"));
        if self.settings.adopt.is_none() {
            self.settings
                .create(site, &name, &network, &kubeconfig, self.settings.config(site, &self.controller), ledger)
                .await?;
        }
        let context = export_kubeconfig(&self.settings.program, &name, &kubeconfig)?;
        for archive in &self.settings.archives {
            let mut load = Command::new(&self.settings.program);
            load.args(["load", "image-archive", "--name", &name]).arg(archive);
            run_async(load).await?;
        }
        if self.settings.adopt.is_none() {
            let client = connect(Some(&kubeconfig), &context, None).await?;
            let nodes = kube::Api::<Node>::all(client.clone());
            let starting = |node: &Node| {
                node.spec
                    .iter()
                    .flat_map(|spec| spec.taints.iter().flatten())
                    .any(|taint| taint.key.starts_with("node.kubernetes.io/"))
            };
            let ready = || async {
                ensure!(
                    nodes
                        .list(&Default::default())
                        .await?
                        .iter()
                        .all(|node| install::is_ready(node) && !starting(node)),
                    "one is not Ready"
                );
                Ok(())
            };
            poll_until("kind's nodes", Duration::from_mins(5), ready).await?;
            if let Some(pod) = self.controller_pod() {
                install::apply(&client, &pod, "kube-system").await?;
            }
        }
        let cleanup =
            self.settings.adopt.as_ref().map(|name| vec!["--provider=kind".into(), format!("--kind-cluster={name}")]);
        Ok(Door { kubeconfig: Some(kubeconfig), context, power: Some(Arc::new(Docker)), cleanup })
    }
}

/// A kind node's container has the node's name.
pub(crate) struct Docker;

#[async_trait]
impl Power for Docker {
    async fn switch(&self, node: &str, switch: Switch) -> Result<()> {
        let docker = |verb| {
            let mut docker = tool("docker");
            docker.args([verb, node]);
            run_async(docker)
        };
        match switch {
            Switch::On => docker("start").await.map(drop),
            Switch::Freeze => docker("pause").await.map(drop),
            Switch::Thaw => docker("unpause").await.map(drop),
            Switch::Off => {
                let mut kill = tool("sh");
                kill.args(["-c", KILL, "sh", &format!("name=^{node}$")]);
                run_async(kill).await?;
                docker("wait").await?;
                // A machine's devices end with its power, but a container's are the host's.
                loops::detach_named(&format!(" {node} "))
            }
        }
    }

    /// The node's disk is the host's own, so shutting it down would stop the host.
    fn caveat(&self) -> Option<&'static str> {
        Some(
            "the node's container was killed, which ends its processes and connections at once but spares what the host's kernel had cached",
        )
    }
}
