//! The control plane: etcd, the API server, the controller manager, the scheduler and DNS, on one machine.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use fs_err as fs;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Config, config::Kubeconfig};
use volquake_agent::{Agent, Request, Wire};
use volquake_scenario::Component;

use super::{ETC, Member, Plan, pki, plan::*, start};
use crate::{
    ControlPlane, Timers,
    controller::{self, StorageController},
    install, poll_until, tap,
};

const RATE: &str = "--kube-api-qps=500 --kube-api-burst=1000";
const STOCK_CLIENT: &str = "--leader-elect=false --secure-port=0";
const RIVAL: &str = "rival-storage-controller";
const BOOT_LIMIT: Duration = Duration::from_secs(180);

pub struct Control {
    plan: Arc<Plan>,
    agent: Agent,
    tapped: AtomicBool,
    pub client: Client,
    pub kubeconfig: PathBuf,
}

impl Control {
    /// Writes the machine's files into `etc`, and a kubeconfig for `from_host`, where the host reaches the API.
    pub async fn new(plan: Arc<Plan>, agent: Agent, etc: &Path, from_host: SocketAddr) -> Result<Self> {
        let (authority, api) = (&plan.authority, Member::api(plan.site));
        let hosts = [
            &api.ip().to_string(),
            API_SERVICE,
            "127.0.0.1",
            "kubernetes.default.svc",
            "kubernetes.default.svc.cluster.local",
        ];
        let server = authority.issue("kube-apiserver", "system:masters", &hosts.map(String::from))?;
        let forward = match plan.name_servers() {
            servers if servers.is_empty() => String::new(),
            servers => format!("forward . {} {{\n force_tcp\n }}", servers.join(" ")),
        };
        let dns = format!(
            ".:53 {{\n errors\n kubernetes cluster.local in-addr.arpa {{\n kubeconfig {ETC}/admin.conf volquake\n pods insecure\n }}\n {forward}\n}}\n"
        );
        let through_tap = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "tap",
            "contexts": [{"name": "tap", "context": {"cluster": "tap"}}],
            "clusters": [{"name": "tap", "cluster": {"server": format!("http://{}", tap::API)}}],
        });
        let accounts = pki::new_key()?;
        let files = [
            ("ca.crt", authority.certificate()),
            ("server.crt", server.certificate),
            ("server.key", server.key),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("admin.conf", authority.kubeconfig(api, "admin", "system:masters")?),
            ("controller-manager.conf", authority.kubeconfig(api, "system:kube-controller-manager", "volquake")?),
            ("scheduler.conf", authority.kubeconfig(api, "system:kube-scheduler", "volquake")?),
            ("Corefile", dns),
            ("scrubber.json", controller::scrubber(&plan.pause_image).to_string()),
            ("tap.conf", through_tap.to_string()),
        ];
        files.iter().try_for_each(|(name, text)| fs::write(etc.join(name), text))?;

        let kubeconfig = etc.with_file_name("kubeconfig");
        fs::write(&kubeconfig, authority.kubeconfig(from_host, "admin", "system:masters")?)?;
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &Default::default()).await?;
        // A proxy cannot reach loopback.
        config.proxy_url = None;
        Ok(Control { plan, agent, tapped: AtomicBool::new(false), client: crate::api::client(config)?, kubeconfig })
    }

    fn command(&self, component: Component) -> String {
        let apart = self.tapped.load(SeqCst) || !self.plan.controller.is_stock();
        match component {
            Component::Etcd => "etcd --data-dir=/var/lib/etcd --unsafe-no-fsync --heartbeat-interval=100 --election-timeout=500".into(),
            Component::ApiServer => format!(
                "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={} --service-cluster-ip-range={SERVICES}
                 --tls-cert-file={ETC}/server.crt --tls-private-key-file={ETC}/server.key --client-ca-file={ETC}/ca.crt
                 --kubelet-client-certificate={ETC}/server.crt --kubelet-client-key={ETC}/server.key
                 --kubelet-certificate-authority={ETC}/ca.crt --kubelet-preferred-address-types=InternalIP
                 --service-account-key-file={ETC}/accounts.pub --service-account-signing-key-file={ETC}/accounts.key
                 --service-account-issuer=https://kubernetes.default.svc --allow-privileged
                 --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --profiling=false
                 --enable-priority-and-fairness=false {}",
                Member::control(self.plan.site).address,
                // These need progress notifications that etcd 3.4 lacks. With WatchList, a watch from no version fails.
                match self.plan.release.minor {
                    32 => "--feature-gates=WatchList=false",
                    34 => "--feature-gates=WatchList=false,SizeBasedListCostEstimate=false",
                    _ => "",
                },
            ),
            Component::ControllerManager => format!(
                "{} --root-ca-file={ETC}/ca.crt --service-account-private-key-file={ETC}/accounts.key {}",
                self.manager_command("controller-manager.conf", &format!("*{}", if apart { controller::without_stock() } else { String::new() })),
                self.if_fast(format!("--node-monitor-grace-period={}s --node-monitor-period=500ms", 6 * self.plan.slowness)),
            ),
            Component::Scheduler => format!("kube-scheduler --kubeconfig={ETC}/scheduler.conf {STOCK_CLIENT} {RATE}"),
            Component::StorageController => {
                let kubeconfig = if self.tapped.load(SeqCst) { "tap.conf" } else { self.storage_credentials() };
                self.storage_command(kubeconfig, &controller::STOCK)
            }
        }
    }

    fn if_fast(&self, flags: String) -> String {
        if self.plan.timers == Timers::Fast { flags } else { String::new() }
    }

    fn storage_flags(&self) -> String {
        let resync = self.if_fast("--pvclaimbinder-sync-period=2s".into());
        format!(
            "{RATE} --enable-hostpath-provisioner --pv-recycler-pod-template-filepath-hostpath={ETC}/scrubber.json {resync}"
        )
    }

    fn manager_command(&self, kubeconfig: &str, controllers: &str) -> String {
        format!(
            "kube-controller-manager --kubeconfig={ETC}/{kubeconfig} --controllers={controllers} {STOCK_CLIENT} {} -v=2
             --use-service-account-credentials --flex-volume-plugin-dir=/var/lib/flex",
            self.storage_flags()
        )
    }

    fn storage_credentials(&self) -> &'static str {
        if self.plan.controller.is_stock() { "controller-manager.conf" } else { "admin.conf" }
    }

    /// Kubernetes' own then runs only the controllers named.
    fn storage_command(&self, kubeconfig: &str, stock: &[&str]) -> String {
        match &self.plan.controller {
            // The lease outlasts a restart of the API server.
            StorageController::Other { arguments, .. } => format!(
                "volquake {} --kubeconfig={ETC}/{kubeconfig} {} {} --leader-elect-lease-duration={}s",
                arguments.join(" "),
                self.storage_flags(),
                controller::FENCING_HOOK,
                60 * self.plan.slowness,
            ),
            _ => self.manager_command(kubeconfig, &stock.join(",")),
        }
    }

    /// `credentials` are for a program that takes them from `KUBECONFIG`.
    async fn start_with(&self, name: &str, command: &str, credentials: &str) -> Result<()> {
        let mut service = super::service(name, command.split_whitespace().map(String::from).collect());
        service.env.push(("KUBECONFIG".into(), format!("{ETC}/{credentials}")));
        if let StorageController::Other { env, .. } = &self.plan.controller {
            service.env.extend(env.clone());
        }
        self.agent.ask(Request::Start(service)).await
    }

    async fn start_component(&self, component: Component) -> Result<()> {
        match component {
            Component::StorageController => {
                self.start_with(&component.to_string(), &self.command(component), "admin.conf").await
            }
            _ => start(&self.agent, &component.to_string(), &self.command(component)).await,
        }
    }

    async fn stop(&self, name: &str) -> Result<()> {
        self.agent.ask(Request::Stop { name: name.into(), kill: true }).await
    }

    async fn api_is_ready(&self) -> Result<()> {
        let ready = || async {
            Ok(self.client.request_text(kube::core::Request::new("").get("readyz", &Default::default())?).await?)
        };
        poll_until("the API server", BOOT_LIMIT * self.plan.slowness, ready).await.map(drop)
    }

    async fn wait_for_api(&self) -> Result<()> {
        let crashed = async {
            let ((), mut crashes) = self.agent.open(Request::WatchCrashes).await?;
            anyhow::bail!(crashes.receive::<String>().await?)
        };
        tokio::select! {
            ready = self.api_is_ready() => ready,
            crashed = crashed => crashed,
        }
    }

    /// Returns once the API server is ready.
    pub async fn start(&self) -> Result<()> {
        self.start_when(self.wait_for_api()).await
    }

    /// Starts whatever is not running. What needs the API server waits for `ready`.
    async fn start_when(&self, ready: impl Future<Output = Result<()>>) -> Result<()> {
        self.start_component(Component::Etcd).await?;
        self.start_component(Component::ApiServer).await?;
        ready.await?;
        self.start_component(Component::ControllerManager).await?;
        self.start_component(Component::Scheduler).await?;
        if self.tapped.load(SeqCst) || matches!(self.plan.controller, StorageController::Other { .. }) {
            self.start_component(Component::StorageController).await?;
        }
        start(&self.agent, "dns", &format!("coredns -conf {ETC}/Corefile")).await
    }

    /// Returns once every node is Ready and free of the taints that it started with.
    pub async fn wait_for_nodes(&self) -> Result<()> {
        let nodes = Api::<Node>::all(self.client.clone());
        let ready = || async {
            let listed = nodes.list(&Default::default()).await?.items;
            let ready: Vec<_> = listed
                .iter()
                .filter(|node| install::is_schedulable(node))
                .filter_map(|node| node.metadata.name.as_ref())
                .collect();
            let late: Vec<_> =
                self.plan.nodes.iter().map(|node| &node.name).filter(|name| !ready.contains(name)).collect();
            ensure!(late.is_empty(), "{late:?} are not Ready");
            Ok(())
        };
        poll_until("the nodes", BOOT_LIMIT * self.plan.slowness, ready).await
    }
}

#[async_trait]
impl ControlPlane for Control {
    fn agent(&self) -> Agent {
        self.agent.clone()
    }

    async fn kill(&self, component: Component) -> Result<()> {
        self.stop(&component.to_string()).await
    }

    async fn revive(&self, component: Component) -> Result<()> {
        self.start_component(component).await?;
        self.wait_for_api().await
    }

    async fn restore(&self) -> Result<()> {
        // Neither need be running. The tap may have stopped the controller for good.
        let _ = (self.stop(RIVAL).await, self.kill(Component::StorageController).await);
        self.start_when(self.api_is_ready()).await
    }

    async fn tap(&self) -> Result<()> {
        if self.tapped.swap(true, SeqCst) {
            return Ok(());
        }
        self.start_with("tap", "volquake internal tap", self.storage_credentials()).await?;
        let host =
            if self.plan.controller.is_stock() { Component::ControllerManager } else { Component::StorageController };
        self.kill(host).await?;
        poll_until("the tap", BOOT_LIMIT, || self.agent.ask::<()>(Request::Dial(tap::ORDERS))).await?;
        self.start_component(Component::StorageController).await?;
        self.start_component(Component::ControllerManager).await
    }

    async fn order(&self, order: tap::Order) -> Result<Wire> {
        let ((), mut wire) = self.agent.open(Request::Dial(tap::ORDERS)).await?;
        wire.send(&order).await?;
        wire.receive::<()>().await.map(|()| wire)
    }

    /// Two of Kubernetes' attach controllers would each undo the other's work, so its rival only binds.
    async fn set_rival(&self, running: bool) -> Result<()> {
        let command =
            self.storage_command(self.storage_credentials(), &controller::STOCK[..1]) + " --leader-elect=false";
        if running { self.start_with(RIVAL, &command, "admin.conf").await } else { self.stop(RIVAL).await }
    }

    async fn run_controller(&self, name: &str, arguments: &[&str]) -> Result<()> {
        self.start_with(name, &format!("volquake {}", arguments.join(" ")), "admin.conf").await
    }
}
