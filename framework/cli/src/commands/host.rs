//! `volquake doctor`, `cleanup` and `cluster`.

use std::sync::Arc;

use anyhow::{Context, Result};
use volquake_cluster::{host, user_error};
use volquake_runner::Rig;

use crate::{
    EXIT_USAGE,
    options::{ClusterOptions, DriverOptions},
    say,
    session::{Needs, Session},
    subject::Driver,
};

/// How many volumes each node of a cluster that is used by hand can hold.
const VOLUMES_BY_HAND: usize = 16;

pub fn doctor() -> Result<u8> {
    let requirements = Vec::from_iter(host::sandbox_requirements().into_iter().chain(Driver::reference(true, None).requirements()));
    for requirement in &requirements {
        match &requirement.remedy {
            None => say(format_args!("ok       {}", requirement.what)),
            Some(remedy) => say(format_args!("MISSING  {}: {remedy}", requirement.what)),
        }
    }
    say(format_args!("Downloads are kept in {}.", host::Cache::open().folder().display()));
    Ok(if requirements.iter().all(|requirement| requirement.remedy.is_none()) { 0 } else { EXIT_USAGE })
}

fn require_root() -> Result<()> {
    if rustix::process::geteuid().is_root() { Ok(()) } else { Err(user_error!("this needs root: run it with sudo")) }
}

pub fn cleanup() -> Result<u8> {
    require_root()?;
    let runs = host::cleanup()?;
    runs.removed.iter().for_each(|id| say(format_args!("removed what run {id} had left")));
    runs.live.iter().for_each(|id| say(format_args!("run {id} is live, and stays")));
    runs.kept.iter().for_each(|id| say(format_args!("run {id} was kept; `volquake cluster down {id}` removes it")));
    if runs.removed.is_empty() {
        say("nothing to remove");
    }
    Ok(0)
}

pub fn down(id: Option<&str>) -> Result<u8> {
    require_root()?;
    say(format_args!("removed {}", host::sweep_kept(id)?));
    Ok(0)
}

#[derive(clap::Args)]
pub struct Up {
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    driver: DriverOptions,
}

impl Up {
    pub fn run(self) -> Result<u8> {
        let driver = Driver::load(&self.driver, &self.cluster)?;
        let needs = Needs { cluster: &self.cluster, driver: &driver, archives: &self.driver.image, volumes: VOLUMES_BY_HAND };
        needs.check()?;
        Session::with(&needs, async |session| {
            let subject = Arc::new(driver.subject(&session.images.driver)?);
            let boot = async { Rig::new(session.provider.as_ref(), subject, session.images.agent.clone()).await?.boot().await };
            let kubeconfig = session.interrupted.run_until_cancelled(boot).await.context("interrupted")??;
            session.keep(&[kubeconfig]).map(|()| 0)
        })
    }
}
