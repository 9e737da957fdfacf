//! `volquake doctor`, `cleanup`, `images` and `cluster`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use volquake_cluster::{
    host::{self, Cache},
    kind, remote, user_error,
};
use volquake_runner::{Outcome, Rig};

use crate::{
    EXIT_USAGE, block_on,
    options::{ClusterOptions, DriverOptions, PlaceOptions},
    say,
    session::{Needs, build_images},
    subject::Driver,
    target::Target,
};

/// How many volumes each node of a cluster that is used by hand can hold.
const VOLUMES_BY_HAND: usize = 16;

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Doctor {
    pub fn run(self) -> Result<u8> {
        let mut requirements = Target::new(&self.cluster)?.requirements();
        for tool in Driver::reference(true, None).requirements() {
            if requirements.iter().all(|listed| listed.what != tool.what) {
                requirements.push(tool);
            }
        }
        for requirement in &requirements {
            match &requirement.remedy {
                None => say(format_args!("ok       {}", requirement.what)),
                Some(remedy) => say(format_args!("MISSING  {}: {remedy}", requirement.what)),
            }
        }
        say(format_args!("Downloads are kept in {}.", Cache::open().folder().display()));
        Ok(if requirements.iter().all(|requirement| requirement.remedy.is_none()) { 0 } else { EXIT_USAGE })
    }
}

#[derive(Args)]
pub struct Cleanup {
    #[command(flatten)]
    place: PlaceOptions,
    /// Remove this run from the cluster without waiting to see whether it is alive
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

impl Cleanup {
    pub fn run(self) -> Result<u8> {
        let options = self.place.remote_options()?;
        let (removed, live) = if self.place.is_foreign() {
            // Volquake's own image has no folder for temporary files, and no kind either.
            let exported = self.place.kind_cluster.as_ref().map(|_| tempfile::NamedTempFile::new()).transpose()?;
            let (kubeconfig, context) = match self.place.kind_cluster.as_ref().zip(exported.as_ref()) {
                Some((name, exported)) => (
                    Some(exported.path()),
                    kind::export_kubeconfig(&kind::program(&Cache::open())?, name, exported.path())?,
                ),
                None => (self.place.kubeconfig.as_deref(), self.place.context.clone().unwrap_or_default()),
            };
            let found = block_on(remote::cleanup(
                kubeconfig,
                &context,
                &options,
                self.run.as_deref(),
                self.place.kind_cluster.is_some(),
            ))?;
            (found.removed, found.live)
        } else {
            let found = host::cleanup()?;
            found
                .kept
                .iter()
                .for_each(|id| say(format_args!("run {id} was kept; `volquake cluster down {id}` removes it")));
            if !rustix::process::geteuid().is_root() {
                say("only your own runs were looked at; those that ran with sudo need `sudo volquake cleanup`");
            }
            (found.removed, found.live)
        };
        removed.iter().for_each(|id| say(format_args!("removed what run {id} had left")));
        live.iter().for_each(|id| say(format_args!("run {id} is live, and stays")));
        if removed.is_empty() {
            say("nothing to remove");
        }
        Ok(0)
    }
}

#[derive(Args)]
pub struct Images {
    /// The start of the images' names, such as registry.example/team
    #[arg(long, value_name = "PREFIX")]
    registry: Option<String>,
    /// Write both images to this archive, for `docker load` or `ctr images import`
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
}

impl Images {
    pub fn run(self) -> Result<u8> {
        let driver = Driver::reference(true, None);
        host::require(&driver.requirements())?;
        let archive = self.export.as_deref().unwrap_or(Path::new("/dev/null"));
        let images = build_images(&std::env::current_exe()?, &driver, self.registry.as_deref(), archive)
            .map_err(|error| user_error!("{error:#}"))?;
        [images.agent, images.driver].iter().for_each(say);
        Ok(0)
    }
}

pub fn down(id: Option<&str>) -> Result<u8> {
    say(format_args!("removed {}", host::sweep_kept(id)?));
    Ok(0)
}

#[derive(Args)]
pub struct Up {
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    driver: DriverOptions,
}

impl Up {
    pub fn run(mut self) -> Result<u8> {
        if self.cluster.place.is_foreign() {
            return Err(user_error!("that cluster is up already"));
        }
        let (target, bare) =
            (Target::new(&self.cluster)?, self.driver.driver.take_if(|driver| driver == Path::new("none")).is_some());
        let driver = Driver::load(&self.driver, &target)?;
        let needs = Needs { target: &target, driver: &driver, archives: &self.driver.image, volumes: VOLUMES_BY_HAND };
        needs.check()?;
        let outcome = needs.with_session(async |session| {
            let boot = async {
                if bare {
                    return session
                        .provider
                        .lab(None, &target.controller(self.driver.defect)?)
                        .await?
                        .bare_cluster()
                        .await;
                }
                Rig::new(
                    session.provider.as_ref(),
                    session.subject(&driver, self.driver.defect)?,
                    session.images.agent.clone(),
                )
                .await?
                .boot()
                .await
            };
            let kubeconfig = session.interrupted.run_until_cancelled(boot).await.context("interrupted")??;
            session.keep(&[kubeconfig]).map(|()| Outcome::default())
        })?;
        outcome.cleanup_errors.last().map_or(Ok(0), |message| Err(anyhow::anyhow!("{message}")))
    }
}
