//! A service manager for machines that have none. It never restarts a daemon: a crash is evidence.

use std::{collections::HashMap, process::Stdio};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::Command,
    sync::{oneshot, watch},
    task::JoinHandle,
};

use crate::{Service, Wire, server::answer};

#[derive(Default)]
pub(crate) struct Services {
    running: Mutex<HashMap<String, Running>>,
    crashes: watch::Sender<Vec<String>>,
}

struct Running {
    stop: oneshot::Sender<Signal>,
    ended: JoinHandle<()>,
}

impl Services {
    /// Starting a daemon that is running does nothing.
    pub(crate) fn start(&self, Service { name, argv, env, log }: Service) -> Result<()> {
        let mut running = self.running.lock();
        if running.get(&name).is_some_and(|daemon| !daemon.ended.is_finished()) {
            return Ok(());
        }
        let output = fs_err::OpenOptions::new().create(true).append(true).open(&log)?.into_file();
        let (program, arguments) = argv.split_first().context("an empty command")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(env).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;

        let (stop, stopped) = oneshot::channel();
        let (crashes, what) = (self.crashes.clone(), name.clone());
        let ended = tokio::spawn(async move {
            tokio::select! {
                Ok(status) = child.wait() => {
                    let text = fs_err::read_to_string(&log).unwrap_or_default();
                    let last = text.lines().next_back().unwrap_or_default();
                    crashes.send_modify(|crashes| crashes.push(format!("{what} ended with {status} ({last})")));
                }
                Ok(signal) = stopped => {
                    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                        let _ = kill_process(pid, signal);
                    }
                    let _ = child.wait().await;
                }
            }
        });
        running.insert(name, Running { stop, ended });
        Ok(())
    }

    /// Returns once the daemon has ended.
    pub(crate) async fn stop(&self, name: &str, kill: bool) -> Result<()> {
        let daemon = self.running.lock().remove(name).with_context(|| format!("{name} is not running"))?;
        daemon
            .stop
            .send(if kill { Signal::KILL } else { Signal::TERM })
            .ok()
            .with_context(|| format!("{name} had crashed"))?;
        Ok(daemon.ended.await?)
    }

    pub(crate) async fn report_crashes(&self, wire: &mut Wire) -> Result<()> {
        answer(wire, Ok(())).await?;
        let mut crashes = self.crashes.subscribe();
        for sent in 0.. {
            let crash = tokio::select! {
                all = crashes.wait_for(|all| all.len() > sent) => all?[sent].clone(),
                () = wire.interrupted() => break,
            };
            wire.send(&crash).await?;
        }
        Ok(())
    }
}
