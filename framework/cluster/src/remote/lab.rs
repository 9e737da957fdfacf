//! A lab whose clusters are visited.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use volquake_agent::Agent;
use volquake_history::Site;

use super::{Options, Power, Visit, connect};
use crate::{
    Backend, BackendAddress, Cluster, Lab, Undo,
    host::{Estate, Ledger, Resource},
};

/// A cluster that is ready to be visited.
pub(crate) struct Door {
    /// With none, the user's usual one.
    pub kubeconfig: Option<PathBuf>,
    pub context: String,
    pub power: Option<Arc<dyn Power>>,
    /// For a cluster that stays, the options with which `volquake cleanup` finds it and its nodes.
    pub cleanup: Option<Vec<String>>,
}

/// Where a lab's clusters come from.
#[async_trait]
pub(crate) trait Clusters: Send + Sync {
    fn has_second(&self) -> bool;

    /// Whatever this makes goes in the ledger first. `id` is the lab's.
    async fn open(&self, site: Site, id: &str, ledger: &Ledger) -> Result<Door>;
}

pub(crate) struct RemoteLab {
    id: String,
    clusters: Arc<dyn Clusters>,
    options: Options,
    executable: PathBuf,
    ledger: Ledger,
    backend: Option<Backend>,
    address: OnceLock<BackendAddress>,
    visits: Mutex<Vec<Arc<Visit>>>,
}

impl RemoteLab {
    pub(crate) fn new(
        estate: &Estate,
        clusters: Arc<dyn Clusters>,
        options: &Options,
        backend: Option<&Backend>,
    ) -> Result<Self> {
        let id = format!("{}-{:04x}", estate.id, rand::random::<u16>());
        let (ledger, executable, backend) =
            (estate.ledger(&format!("lab-{id}"))?, estate.executable(), backend.cloned());
        Ok(RemoteLab {
            id,
            clusters,
            options: options.clone(),
            executable,
            ledger,
            backend,
            address: OnceLock::new(),
            visits: Mutex::default(),
        })
    }
}

#[async_trait]
impl Lab for RemoteLab {
    fn backend(&self) -> Option<BackendAddress> {
        self.address.get().copied()
    }

    async fn cluster(&self, site: Site) -> Result<Cluster> {
        let Door { kubeconfig, context, power, cleanup } = self.clusters.open(site, &self.id, &self.ledger).await?;
        let copy = self.ledger.folder.join(format!("kubeconfig-{site}"));
        let client = connect(kubeconfig.as_deref(), &context, Some(&copy)).await?;
        // The lab leaves the way that it would after a crash, so that path is the one that is always tested.
        let leaving = || {
            let start = [&*self.executable.to_string_lossy(), "cleanup", "--run", &self.id].map(String::from);
            cleanup.map_or(Ok(()), |options| self.ledger.record(Resource::Undo([start.as_slice(), &options].concat())))
        };
        let visit = Arc::new(Visit::begin(client, &self.id, &self.options, power, leaving).await?);
        self.visits.lock().push(visit.clone());
        if let Some(backend) = self.backend.as_ref().filter(|_| site == Site::First) {
            let _ = self.address.set(visit.host(backend).await?);
        }
        visit.cluster(copy).await
    }

    async fn bare_cluster(&self) -> Result<PathBuf> {
        let Door { kubeconfig, context, .. } = self.clusters.open(Site::First, &self.id, &self.ledger).await?;
        let copy = self.ledger.folder.join("kubeconfig");
        connect(kubeconfig.as_deref(), &context, Some(&copy)).await.map(|_| copy)
    }

    fn has_second_cluster(&self) -> bool {
        self.clusters.has_second()
    }

    async fn journal(&self, undo: &Undo, active: bool) -> Result<()> {
        let visits = self.visits.lock().clone();
        futures::future::try_join_all(visits.iter().map(|visit| visit.journal(undo, active))).await?;
        self.ledger.journal(undo, active)
    }

    fn other_machines(&self) -> Vec<(String, Agent)> {
        Vec::new()
    }

    async fn logs(&self, namespaces: &[String]) -> Vec<(String, Vec<u8>)> {
        let nodes = Vec::from_iter(self.visits.lock().iter().flat_map(|visit| visit.nodes.clone()));
        super::logs(&nodes, namespaces).await
    }

    async fn destroy(&self) -> Result<()> {
        self.visits.lock().clear();
        self.ledger.sweep().await
    }
}
