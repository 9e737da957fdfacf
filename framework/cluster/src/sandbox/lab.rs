//! One closed network, with a gateway, a backend and up to two clusters.

use std::{
    collections::HashMap,
    io::{Read, Seek, SeekFrom},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use volquake_agent::{Agent, Request};
use volquake_history::Site;

use super::{Sandbox, Settings, gateway, machine::*, node::SandboxNode, unpacked};
use crate::{
    Backend, BackendAddress, Cluster, Lab, Node, Timers, Undo,
    bootstrap::{self, Control, Member, Plan, Worker},
    controller::StorageController,
    install::Tenant,
    remote::{self, RemoteNode},
    vm,
};

/// How much of the end of each log goes into a report.
const LOG_TAIL: u64 = 4 << 20;

pub(super) struct SandboxLab {
    name: String,
    settings: Arc<Settings>,
    unpacked: Arc<OnceCell<u32>>,
    ground: Arc<Ground>,
    gateway: Arc<Machine>,
    /// Where the host reaches the API servers, the backend and the guests.
    doors: HashMap<SocketAddr, SocketAddr>,
    guests: Mutex<Vec<Arc<RemoteNode>>>,
    backend: Option<BackendAddress>,
    controller: StorageController,
    others: Mutex<Vec<(String, Agent)>>,
}

/// Tests use two nodes. A third keeps the driver's controller out of their way, unless each costs a guest.
fn node_count(settings: &Settings, site: Site) -> u8 {
    match site {
        Site::First if settings.guests.is_none() => 3,
        Site::First => 2,
        Site::Second => 1,
    }
}

impl SandboxLab {
    pub(super) async fn new(
        Sandbox { settings, unpacked, .. }: &Sandbox,
        name: String,
        backend: Option<&Backend>,
        controller: StorageController,
    ) -> Result<Self> {
        let (settings, unpacked, ground) = (settings.clone(), unpacked.clone(), Ground::new(settings, &name)?);
        let member = Member::gateway();
        let from_nodes = backend.map(|backend| SocketAddr::from((member.address, backend.port)));
        let sites = [Site::First, Site::Second];
        let guests = sites
            .into_iter()
            .filter(|_| settings.guests.is_some())
            .flat_map(|site| Member::nodes(site, node_count(&settings, site)));
        let ssh = guests.map(|guest| SocketAddr::from((guest.address, vm::SSH_PORT)));
        let targets: Vec<SocketAddr> = sites.map(Member::api).into_iter().chain(from_nodes).chain(ssh).collect();
        let gateway = Machine::create(&ground, member, 0, None).await?;
        let doors = gateway.boot(gateway::Doors { inward: targets.clone(), outward: settings.allowed.clone() }).await?;
        let doors: HashMap<_, _> = targets.into_iter().zip(doors).collect();
        gateway::make_switch(&gateway.agent(), &settings.allowed).await?;
        if let Some(Backend { arguments, env, .. }) = backend {
            let mut service =
                bootstrap::service("backend", ["volquake".to_owned()].into_iter().chain(arguments.clone()).collect());
            service.env = env.clone();
            gateway.agent().ask::<()>(Request::Start(service)).await?;
        }
        let backend = from_nodes.map(|from_nodes| BackendAddress { from_nodes, from_host: doors[&from_nodes] });
        let others = Mutex::new(vec![(gateway.member.name.clone(), gateway.agent())]);
        Ok(SandboxLab {
            name,
            settings,
            unpacked,
            ground,
            gateway,
            doors,
            guests: Mutex::default(),
            backend,
            controller,
            others,
        })
    }

    async fn control_plane(&self, plan: &Arc<Plan>) -> Result<Control> {
        let machine = Machine::create(&self.ground, Member::control(plan.site), 0, None).await?;
        let control =
            Control::new(plan.clone(), machine.agent(), &machine.etc(), self.doors[&Member::api(plan.site)]).await?;
        machine.boot_on(&self.gateway).await?;
        self.others.lock().push((machine.member.name.clone(), machine.agent()));
        machine.agent().run(&["ip", "-batch", "-"], &plan.network(&machine.member)).await?;
        control.start().await?;
        Ok(control)
    }

    async fn node(&self, plan: &Arc<Plan>, member: &Member) -> Result<Arc<dyn Node>> {
        let worker = Worker { plan: plan.clone(), member: member.clone() };
        if let Some(guests) = &self.settings.guests {
            let guest = guests.boot(&worker, &self.gateway, self.doors[&(member.address, vm::SSH_PORT).into()]).await?;
            self.guests.lock().push(guest.clone());
            return Ok(guest);
        }
        let name = format!("images-{}-{}", self.name, member.name);
        let images = self.unpacked.get_or_try_init(|| unpacked::make(&self.settings, &name, &worker)).await?;
        // The kubelet takes a second loop device for each raw block volume.
        let machine =
            Machine::create(&self.ground, member.clone(), 2 * self.settings.volumes + 2, Some(*images)).await?;
        worker.write_files(&machine.etc())?;
        let node = SandboxNode { machine, gateway: self.gateway.clone(), worker };
        node.power_on().await?;

        Ok(Arc::new(node))
    }
}

#[async_trait]
impl Lab for SandboxLab {
    fn backend(&self) -> Option<BackendAddress> {
        self.backend
    }

    async fn cluster(&self, site: Site) -> Result<Cluster> {
        let settings = &self.settings;
        let mut plan = Plan::new(
            site,
            settings.release.clone(),
            settings.timers,
            node_count(settings, site),
            settings.images.agent.clone(),
        )?;
        plan.archives = settings.archives().map(|(name, _)| name).collect();
        plan.allowed = settings.allowed.clone();
        plan.slowness = settings.slowness;
        plan.controller = self.controller.clone();
        plan.systemd = settings.guests.is_some();
        let plan = Arc::new(plan);

        let nodes = try_join_all(plan.nodes.iter().map(|member| self.node(&plan, member)));
        let (control, nodes) = tokio::try_join!(self.control_plane(&plan), nodes)?;
        try_join_all(nodes.iter().map(|node| node.start_kubelet())).await?;
        control.wait_for_nodes().await?;
        if settings.guests.is_some() && site == Site::First {
            let doors =
                plan.nodes.iter().map(|node| (node.name.as_str(), self.doors[&(node.address, vm::SSH_PORT).into()]));
            vm::write_inventory(
                &control.kubeconfig.with_file_name("nodes.json"),
                &self.gateway,
                &self.ground.executable,
                doors,
            )?;
        }
        Ok(Cluster {
            client: control.client.clone(),
            kubeconfig: control.kubeconfig.clone(),
            api: vec![Member::api(site)],
            nodes,
            other_nodes: Vec::new(),
            consent: None,
            reaches_out: !settings.allowed.is_empty(),
            tenant: Tenant { id: settings.estate.id.clone(), pull_secret: None },
            slowness: plan.slowness,
            control_plane: Some(Arc::new(control)),
            restarts_promptly: plan.restarts_promptly(),
            reports_often: plan.timers == Timers::Fast,
        })
    }

    async fn journal(&self, undo: &Undo, active: bool) -> Result<()> {
        self.ground.ledger.journal(undo, active)
    }

    fn other_machines(&self) -> Vec<(String, Agent)> {
        self.others.lock().clone()
    }

    async fn logs(&self, namespaces: &[String]) -> Vec<(String, Vec<u8>)> {
        let root = &self.ground.ledger.folder;
        let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = list(root).map(|machine| machine.path().join(LOG_FOLDER)).collect();
        let guests = self.guests.lock().clone();
        let mut logs = remote::logs(&guests, namespaces).await;
        while let Some(path) = paths.pop() {
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => paths.extend(list(&path).map(|entry| entry.path())),
                Ok(metadata) if metadata.is_file() && metadata.len() > 0 => {
                    let mut tail = Vec::new();
                    let _ = std::fs::File::open(&path).and_then(|mut file| {
                        file.seek(SeekFrom::Start(metadata.len().saturating_sub(LOG_TAIL)))?;
                        file.take(LOG_TAIL).read_to_end(&mut tail)
                    });
                    let parts = path.strip_prefix(root).into_iter().flatten().filter(|part| *part != LOG_FOLDER);
                    logs.push((parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("."), tail));
                }
                _ => {}
            }
        }
        logs
    }

    async fn destroy(&self) -> Result<()> {
        self.ground.ledger.sweep().await
    }
}
