//! One closed network, with a gateway, a backend and up to two clusters.

use std::{
    io::{Read, Seek, SeekFrom},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use volquake_agent::{Agent, Request};
use volquake_history::Site;

use super::{Settings, gateway, machine::*, node::SandboxNode};
use crate::{
    Backend, BackendAddress, Cluster, Lab, Node,
    bootstrap::{self, BIN, Control, IMAGES, Member, Plan, Worker},
    host::{Ledger, cgroup::Cgroup},
};

/// How much of the end of each log goes into a report.
const LOG_TAIL: u64 = 4 << 20;

pub(super) struct SandboxLab {
    settings: Arc<Settings>,
    ground: Arc<Ground>,
    gateway: Arc<Machine>,
    /// Where the host reaches the first API server, the second, and the backend.
    doors: Vec<SocketAddr>,
    backend: Option<BackendAddress>,
    others: Mutex<Vec<(String, Agent)>>,
}

/// The name that each image archive has on the nodes, and its path on the host.
fn archives(settings: &Settings) -> impl Iterator<Item = (String, &PathBuf)> {
    let all = std::iter::once(&settings.images.archive).chain(&settings.archives);
    all.enumerate().map(|(number, path)| (format!("{number}-{}", path.file_name().unwrap_or_default().display()), path))
}

impl SandboxLab {
    pub(super) async fn new(settings: Arc<Settings>, number: usize, backend: Option<&Backend>) -> Result<Self> {
        let ledger: Ledger = settings.estate.ledger(&format!("lab-{number}"))?;
        let cgroup = Cgroup::create(&format!("volquake-{}-{number}", settings.estate.id), &ledger)?;
        let executable = settings.estate.executable();
        let programs = settings.release.programs.iter().map(|(name, path)| (name.as_str(), path)).chain([("volquake", &executable)]);
        let files = (programs.map(|(name, path)| (path.clone(), Path::new(BIN).join(name))))
            .chain(archives(&settings).map(|(name, path)| (path.clone(), Path::new(IMAGES).join(name))))
            .collect();
        let ground = Arc::new(Ground { ledger, cgroup, executable, files });

        let member = Member::gateway();
        let from_nodes = backend.map(|backend| SocketAddr::from((member.address, backend.port)));
        let targets = [Member::api(Site::First), Member::api(Site::Second)].into_iter().chain(from_nodes).collect();
        let gateway = Machine::create(&ground, member, 0).await?;
        let doors = gateway.boot(gateway::Doors { inward: targets, outward: settings.allowed.clone() }).await?;
        gateway::make_switch(&gateway.agent(), &settings.allowed).await?;
        if let Some(Backend { arguments, env, .. }) = backend {
            let mut service = bootstrap::service("backend", ["volquake".to_owned()].into_iter().chain(arguments.clone()).collect());
            service.env = env.clone();
            gateway.agent().ask::<()>(Request::Start(service)).await?;
        }
        let backend = from_nodes.map(|from_nodes| BackendAddress { from_nodes, from_host: doors[2] });
        let others = Mutex::new(vec![(gateway.member.name.clone(), gateway.agent())]);
        Ok(SandboxLab { settings, ground, gateway, doors, backend, others })
    }

    async fn control_plane(&self, plan: &Arc<Plan>) -> Result<Control> {
        let machine = Machine::create(&self.ground, Member::control(plan.site), 0).await?;
        let control = Control::new(plan.clone(), machine.agent(), &machine.etc(), self.doors[plan.site as usize]).await?;
        machine.boot_on(&self.gateway).await?;
        self.others.lock().push((machine.member.name.clone(), machine.agent()));
        plan.connect(&machine.member, &machine.agent()).await?;
        control.start().await?;
        Ok(control)
    }

    async fn node(&self, plan: &Arc<Plan>, member: &Member) -> Result<Arc<dyn Node>> {
        // The kubelet takes a second loop device for each raw block volume.
        let machine = Machine::create(&self.ground, member.clone(), 2 * self.settings.volumes + 2).await?;
        let worker = Worker { plan: plan.clone(), member: member.clone(), agent: machine.agent() };
        worker.write_files(&machine.etc())?;
        let node = SandboxNode { machine, gateway: self.gateway.clone(), worker };
        node.power_on().await?;
        node.worker.import_images().await?;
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
        let node_count = if site == Site::First { 3 } else { 1 };
        let mut plan = Plan::new(site, settings.release.clone(), settings.timers, node_count, settings.images.agent.clone())?;
        plan.archives = archives(settings).map(|(name, _)| name).collect();
        plan.allowed = settings.allowed.clone();
        let plan = Arc::new(plan);

        let nodes = try_join_all(plan.nodes.iter().map(|member| self.node(&plan, member)));
        let (control, nodes) = tokio::try_join!(self.control_plane(&plan), nodes)?;
        try_join_all(nodes.iter().map(|node| node.start_kubelet())).await?;
        control.wait_for_nodes().await?;
        Ok(Cluster {
            client: control.client.clone(),
            kubeconfig: control.kubeconfig.clone(),
            api: Member::api(site),
            nodes,
            control_plane: Some(Arc::new(control)),
            restarts_promptly: plan.restarts_promptly(),
        })
    }

    fn other_machines(&self) -> Vec<(String, Agent)> {
        self.others.lock().clone()
    }

    async fn logs(&self) -> Vec<(String, Vec<u8>)> {
        let root = &self.ground.ledger.folder;
        let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = list(root).map(|machine| machine.path().join(LOG_FOLDER)).collect();
        let mut logs = Vec::new();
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
