//! The control plane: etcd, the API server, the controller manager, the scheduler and DNS, on one machine.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use fs_err as fs;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Config, config::Kubeconfig};
use volquake_agent::{Agent, Request};
use volquake_scenario::Component;

use super::{ETC, Member, Plan, plan::*, start};
use crate::{ControlPlane, Timers, install, poll_until};

const BOOT_LIMIT: Duration = Duration::from_secs(180);

pub struct Control {
    plan: Arc<Plan>,
    agent: Agent,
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
        let accounts = rcgen::KeyPair::generate()?;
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
        ];
        files.iter().try_for_each(|(name, text)| fs::write(etc.join(name), text))?;

        let kubeconfig = etc.with_file_name("kubeconfig");
        fs::write(&kubeconfig, authority.kubeconfig(from_host, "admin", "system:masters")?)?;
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &Default::default()).await?;
        // A retry would hide a request from the history, and a proxy cannot reach loopback.
        (config.default_retry, config.proxy_url) = (false, None);
        Ok(Control { plan, agent, client: config.try_into()?, kubeconfig })
    }

    fn command(&self, component: Component) -> String {
        let fast = |flags| if self.plan.timers == Timers::Fast { flags } else { String::new() };
        let client = "--leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000";
        match component {
            Component::Etcd => "etcd --data-dir=/var/lib/etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100".into(),
            Component::ApiServer => format!(
                "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={} --service-cluster-ip-range={SERVICES}
                 --tls-cert-file={ETC}/server.crt --tls-private-key-file={ETC}/server.key --client-ca-file={ETC}/ca.crt
                 --kubelet-client-certificate={ETC}/server.crt --kubelet-client-key={ETC}/server.key
                 --kubelet-certificate-authority={ETC}/ca.crt --kubelet-preferred-address-types=InternalIP
                 --service-account-key-file={ETC}/accounts.pub --service-account-signing-key-file={ETC}/accounts.key
                 --service-account-issuer=https://kubernetes.default.svc --allow-privileged
                 --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --profiling=false {}",
                Member::control(self.plan.site).address,
                // It needs progress notifications that etcd 3.4 lacks.
                if self.plan.release.minor == 34 { "--feature-gates=SizeBasedListCostEstimate=false" } else { "" },
            ),
            Component::ControllerManager => format!(
                "kube-controller-manager --kubeconfig={ETC}/controller-manager.conf {client} --use-service-account-credentials
                 --root-ca-file={ETC}/ca.crt --service-account-private-key-file={ETC}/accounts.key
                 --flex-volume-plugin-dir=/var/lib/flex -v=2 {}",
                fast(format!("--node-monitor-grace-period={}s --node-monitor-period=500ms --pvclaimbinder-sync-period=2s", 6 * self.plan.slowness)),
            ),
            Component::Scheduler => format!("kube-scheduler --kubeconfig={ETC}/scheduler.conf {client}"),
        }
    }

    async fn start_component(&self, component: Component) -> Result<()> {
        start(&self.agent, &component.to_string(), &self.command(component)).await
    }

    async fn wait_for_api(&self) -> Result<()> {
        let ready = || async {
            Ok(self.client.request_text(kube::core::Request::new("").get("readyz", &Default::default())?).await?)
        };
        let crashed = async {
            let ((), mut crashes) = self.agent.open(Request::WatchCrashes).await?;
            anyhow::bail!(crashes.receive::<String>().await?)
        };
        tokio::select! {
            ready = poll_until("the API server", BOOT_LIMIT * self.plan.slowness, ready) => ready.map(drop),
            crashed = crashed => crashed,
        }
    }

    /// Returns once the API server is ready.
    pub async fn start(&self) -> Result<()> {
        self.start_component(Component::Etcd).await?;
        self.start_component(Component::ApiServer).await?;
        self.wait_for_api().await?;
        self.start_component(Component::ControllerManager).await?;
        self.start_component(Component::Scheduler).await?;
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
    async fn kill(&self, component: Component) -> Result<()> {
        self.agent.ask::<()>(Request::Stop { name: component.to_string(), kill: true }).await?;
        self.start_component(component).await?;
        self.wait_for_api().await
    }

    async fn run_controller(&self, name: &str, arguments: &[&str]) -> Result<()> {
        let mut service =
            super::service(name, ["volquake"].iter().chain(arguments).map(|word| word.to_string()).collect());
        service.env.push(("KUBECONFIG".into(), format!("{ETC}/admin.conf")));
        self.agent.ask(Request::Start(service)).await
    }
}
