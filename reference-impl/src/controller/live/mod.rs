//! Everything that touches a cluster: watches, the queue, requests and the election.

mod api;
mod convert;
mod engine;
mod leader;
mod perform;
mod requests;
mod watch;

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use api::Api;
use kube::{Config, config::Kubeconfig};
use leader::Election;
use leader::Term;
use perform::Performer;
#[cfg(test)]
pub(super) use watch::{Cache, Change};

use super::{
    model::*,
    plan::*,
    steps::{Means, step},
    view::View,
};

const COMPONENT: &str = "volquake-storage-controller";

/// Where kube-controller-manager has an option of the same meaning, it has the same name.
#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    #[arg(long, value_name = "N", default_value = "20")]
    kube_api_qps: NonZeroU32,
    #[arg(long, value_name = "N", default_value_t = 30)]
    kube_api_burst: u32,
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    leader_elect: bool,
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = seconds)]
    leader_elect_lease_duration: Duration,
    /// Who holds the lease [default: the host's name]
    #[arg(long, value_name = "NAME")]
    identity: Option<String>,
    /// How often everything is looked at, whether or not it has changed
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = seconds)]
    pvclaimbinder_sync_period: Duration,
    /// Make folders on this machine for classes of kubernetes.io/host-path
    #[arg(long)]
    enable_hostpath_provisioner: bool,
    /// A pod in JSON that empties its first volume. Without one, the Recycle policy fails
    #[arg(long, value_name = "FILE")]
    pv_recycler_pod_template_filepath_hostpath: Option<PathBuf>,
    /// A command, with commas between its words. It gets a node's name too, and exits 0 only if that node is off
    #[arg(long, value_name = "WORDS", value_delimiter = ',')]
    fencing_hook: Vec<String>,
}

fn seconds(text: &str) -> Result<Duration> {
    Some(humantime::parse_duration(text)?).filter(|duration| duration.as_secs() > 0).context("the least is 1s")
}

pub async fn run(options: Options) -> Result<()> {
    let template = |path| -> Result<serde_json::Value> {
        let pod: serde_json::Value = serde_json::from_slice(&fs_err::read(path)?)?;
        anyhow::ensure!(pod["spec"]["volumes"][0].is_object(), "it has no volume");
        Ok(pod)
    };
    let scrubber = options.pv_recycler_pod_template_filepath_hostpath.map(template).transpose();
    let scrubber = scrubber.context("the scrubber's template")?;
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(options.kubeconfig)?, &Default::default()).await?;
    // The queue retries, from a fresh view.
    config.default_retry = false;
    let client = kube::Client::try_from(config)?;

    let identity = options.identity.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    let election = Election::new(client.clone(), identity, options.leader_elect_lease_duration);
    let term = if options.leader_elect { Some(election.win().await) } else { None };
    term.iter().for_each(|term| tracing::info!("leading in term {}", term.number));

    let means = Means {
        provisions_folders: options.enable_hostpath_provisioner,
        scrubs: scrubber.is_some(),
        fences: !options.fencing_hook.is_empty(),
    };
    let api = Api::new(client, term.clone(), options.kube_api_qps.get(), options.kube_api_burst);
    let performer = Performer { api, scrubber, fence: options.fencing_hook, said: Default::default() };
    let work = engine::run(&performer, means, options.pvclaimbinder_sync_period);
    match &term {
        Some(term) => tokio::try_join!(work, election.hold(term)).map(drop),
        None => work.await,
    }
}
