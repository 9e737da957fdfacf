//! A node: containerd, the kubelet and kube-proxy.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use fs_err as fs;
use serde_json::json;
use volquake_agent::{Agent, Request};

use super::{BIN, ETC, IMAGES, Member, Plan, plan::PODS};
use crate::{Timers, poll_until, user_error};

pub struct Worker {
    pub plan: Arc<Plan>,
    pub member: Member,
}

impl Worker {
    pub fn write_files(&self, etc: &Path) -> Result<()> {
        let (plan, Member { name, address }) = (&self.plan, &self.member);
        let (authority, api) = (&plan.authority, Member::api(plan.site));
        let server = authority.issue(name, "volquake", &[address.to_string()])?;
        let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{
            "type": "ptp",
            "ipam": {"type": "host-local", "dataDir": "/run/cni", "subnet": self.member.pods(), "routes": [{"dst": "0.0.0.0/0"}]},
        }]});
        let containerd = format!(
            r#"version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{BIN}", conf_dir = "{ETC}/cni" }}
"#,
            plan.pause_image
        );
        let proxy = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": format!("{ETC}/kube-proxy.conf")},
            "bindAddress": address,
            "mode": if plan.release.needs_iptables() { "iptables" } else { "nftables" },
            "clusterCIDR": PODS,
            "oomScoreAdj": 0,
            // Zero leaves the kernel's settings alone.
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        });
        let masquerade = format!(
            "table ip pods {{ chain out {{ type nat hook postrouting priority 100; ip saddr {} ip daddr != {PODS} masquerade; }}; }}\n",
            self.member.pods()
        );
        fs::create_dir_all(etc.join("cni"))?;
        let files = [
            ("ca.crt", authority.certificate()),
            ("server.crt", server.certificate),
            ("server.key", server.key),
            ("kubelet.conf", authority.kubeconfig(api, &format!("system:node:{name}"), "system:nodes")?),
            ("kube-proxy.conf", authority.kubeconfig(api, "system:kube-proxy", "volquake")?),
            ("kubelet.json", self.kubelet_config().to_string()),
            ("kube-proxy.json", proxy.to_string()),
            ("cni/pods.conflist", network.to_string()),
            ("containerd.toml", containerd),
            ("network.ip", plan.network(&self.member)),
            ("network.nft", masquerade),
        ];
        Ok(files.iter().try_for_each(|(name, text)| fs::write(etc.join(name), text))?)
    }

    fn kubelet_config(&self) -> serde_json::Value {
        let mut config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": format!("{ETC}/ca.crt")}},
            "tlsCertFile": format!("{ETC}/server.crt"),
            "tlsPrivateKeyFile": format!("{ETC}/server.key"),
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "clusterDNS": [Member::control(self.plan.site).address],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "failSwapOn": false,
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "oomScoreAdj": 0,
            "maxOpenFiles": 4096,
            "makeIPTablesUtilChains": false,
            "volumePluginDir": "/var/lib/flex",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "10Mi"},
            "kubeAPIQPS": 200,
            "kubeAPIBurst": 400,
        });
        if self.plan.release.minor >= 31 {
            config["failCgroupV1"] = false.into();
        }
        if self.plan.timers == Timers::Fast {
            let slowness = self.plan.slowness;
            config["nodeStatusUpdateFrequency"] = format!("{slowness}s").into();
            // A status that has not changed is costly, but a restarted attach controller waits for one.
            config["nodeStatusReportFrequency"] = format!("{}s", 5 * slowness).into();
            config["nodeLeaseDurationSeconds"] = (4 * slowness).into();
            config["syncFrequency"] = format!("{}s", 3 * slowness * slowness).into();
        }
        if self.plan.systemd {
            config["shutdownGracePeriod"] = format!("{}s", 30 * self.plan.slowness).into();
            config["shutdownGracePeriodCriticalPods"] = format!("{}s", 10 * self.plan.slowness).into();
        }
        if self.plan.restarts_promptly() {
            config["featureGates"] = json!({"KubeletCrashLoopBackOffMax": true});
            config["crashLoopBackOff"] = json!({"maxContainerRestartPeriod": "1s"});
        }
        config
    }

    /// Each daemon's name and command line.
    pub fn daemons(&self) -> [(&'static str, String); 3] {
        // Other pods prefer the last node, which tests leave alone, so a driver's controller survives their faults.
        let last = self.plan.nodes.last().is_some_and(|last| last.name == self.member.name);
        let taints = if last { "" } else { "--register-with-taints=volquake.io/disrupted:PreferNoSchedule" };
        let kubelet = format!(
            "--config={ETC}/kubelet.json --kubeconfig={ETC}/kubelet.conf --node-ip={} -v=2 {taints}",
            self.member.address
        );
        [
            ("containerd", format!("{BIN}/containerd --config {ETC}/containerd.toml")),
            ("kubelet", format!("{BIN}/kubelet {kubelet}")),
            ("kube-proxy", format!("{BIN}/kube-proxy --config={ETC}/kube-proxy.json")),
        ]
    }

    /// The images are synced, so that they survive a power cut as on a node that has been up for a while.
    pub async fn import_images(&self, agent: &Agent) -> Result<()> {
        let ctr = format!("{BIN}/ctr");
        for archive in &self.plan.archives {
            let imported =
                agent.run(&[&ctr, "--namespace=k8s.io", "images", "import", &format!("{IMAGES}/{archive}")], "").await;
            imported.map_err(|error| user_error!("cannot import an image archive: {error:#}"))?;
        }
        agent.run(&["sync", "-f", "/var/lib/containerd"], "").await.map(drop)
    }

    pub async fn wait_for_runtime(&self, agent: &Agent) -> Result<()> {
        let serving = || agent.ask::<()>(Request::PingRuntime("/run/containerd/containerd.sock".into()));
        poll_until("containerd", Duration::from_secs(120) * self.plan.slowness, serving).await
    }
}
