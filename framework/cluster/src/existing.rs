//! The `existing` provider: the user's own cluster, by kubeconfig.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use volquake_history::Site;

use crate::{
    Backend, Lab, Provider,
    controller::StorageController,
    host::{Estate, Ledger},
    remote::{Clusters, Door, Options, RemoteLab},
};

#[derive(Clone)]
pub struct Contexts {
    pub kubeconfig: Option<PathBuf>,
    pub first: String,
    pub second: Option<String>,
    /// The file that the inventory came from.
    pub nodes: Option<PathBuf>,
}

pub struct Existing {
    pub estate: Arc<Estate>,
    pub contexts: Contexts,
    pub options: Options,
}

#[async_trait]
impl Provider for Existing {
    /// Two labs would break each other's nodes.
    fn max_labs(&self) -> usize {
        1
    }

    async fn lab(&self, backend: Option<&Backend>, _: &StorageController) -> Result<Arc<dyn Lab>> {
        Ok(Arc::new(RemoteLab::new(&self.estate, Arc::new(self.contexts.clone()), &self.options, backend)?))
    }
}

#[async_trait]
impl Clusters for Contexts {
    fn has_second(&self) -> bool {
        self.second.is_some()
    }

    async fn open(&self, site: Site, _: &str, _: &Ledger) -> Result<Door> {
        let context = if site == Site::First {
            &self.first
        } else {
            self.second.as_ref().context("there is no second context")?
        };
        let mut cleanup = vec!["--provider=existing".to_owned(), format!("--context={context}")];
        for (option, file) in [("kubeconfig", &self.kubeconfig), ("nodes", &self.nodes)] {
            cleanup.extend(
                file.as_ref()
                    .map(std::path::absolute)
                    .transpose()?
                    .map(|file| format!("--{option}={}", file.display())),
            );
        }
        Ok(Door { kubeconfig: self.kubeconfig.clone(), context: context.clone(), power: None, cleanup: Some(cleanup) })
    }
}
