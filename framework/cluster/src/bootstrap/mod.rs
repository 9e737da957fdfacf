//! Starting Kubernetes on machines that run nothing but our agent.
//!
//! On every machine the programs are in [`BIN`], its own files in [`ETC`] and its logs in [`LOGS`].

mod control;
pub mod pki;
mod plan;
mod release;
mod worker;

use anyhow::Result;
pub use control::Control;
pub use plan::{Member, Plan};
pub use release::{DEFAULT_VERSION, Release};
use volquake_agent::{Agent, Request, Service};
pub use worker::Worker;

pub const BIN: &str = "/opt/volquake/bin";
pub const ETC: &str = "/etc/volquake";
pub const LOGS: &str = "/var/log";
pub const IMAGES: &str = "/opt/volquake/images";

/// At its default of 100, Go's collector takes a good part of the time that Kubernetes needs to boot.
pub const GOGC: &str = "300";

/// Starts a daemon from a command line whose words hold no spaces.
pub async fn start(agent: &Agent, name: &str, command: &str) -> Result<()> {
    let argv = command.split_whitespace().map(String::from).collect();
    agent.ask(Request::Start(service(name, argv))).await
}

pub fn service(name: &str, argv: Vec<String>) -> Service {
    let env = vec![("GOGC".into(), GOGC.into())];
    Service { name: name.into(), argv, env, log: format!("{LOGS}/{name}.log").into() }
}
