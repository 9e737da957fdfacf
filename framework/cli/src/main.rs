//! The `volquake` command. The same binary is the agent on nodes, the workload in pods and the reference driver.

mod commands;
mod gating;
mod invocation;
mod options;
mod reporting;
mod session;
mod sharding;
mod subject;
mod target;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use commands::*;

const EXIT_USAGE: u8 = 2;
const EXIT_INCONCLUSIVE: u8 = 3;

/// The chaos and conformance suite for Kubernetes storage
#[derive(Parser)]
#[command(
    name = "volquake",
    version,
    after_help = "Exit codes: 0 nothing failed, 1 a scenario failed, 2 wrong usage or input, 3 inconclusive, or a failed clean-up."
)]
enum Command {
    /// Run scenarios on a real cluster. With no selection, the smoke suite
    Run(Box<run::Run>),
    /// List scenarios with their tags
    List(inspect::List),
    /// Check scenario, suite, waiver and driver definition files
    Validate(inspect::Validate),
    /// Judge the saved histories of a report folder again
    Check(check::Check),
    /// Merge the reports of shards, or compare two reports
    #[command(subcommand)]
    Report(report::ReportCommand),
    /// Start a scenario of your own from a template
    New(authoring::New),
    /// Print a JSON Schema, for an editor
    Schema(authoring::Schema),
    /// Print the completion script for a shell
    Completions(authoring::Completions),
    /// Prove that each defect of the reference implementation is caught
    Selftest(Box<selftest::Selftest>),
    /// Generate scenarios from a seed, run them, and shrink those that fail
    Explore(Box<explore::Explore>),
    /// Start or remove a cluster to work with by hand
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Check that this machine can run clusters
    Doctor(Box<host::Doctor>),
    /// Remove whatever dead runs have left, on this machine or in your cluster
    Cleanup(host::Cleanup),
    /// Print the names of Volquake's images, and export them for your registry
    Images(host::Images),
    /// Run as a Sonobuoy plugin: like `run`, and then hand the report over
    Sonobuoy(Box<sonobuoy::Sonobuoy>),
    /// The programs of the reference implementation
    #[command(subcommand)]
    Reference(volquake_reference::Command),
    #[command(subcommand, hide = true)]
    Internal(internal::Internal),
}

#[derive(Subcommand)]
enum ClusterCommand {
    /// Boot a cluster with the driver in it, and print the path of its kubeconfig
    Up(Box<host::Up>),
    /// Remove a cluster that `cluster up` or `--keep` left running
    Down {
        /// Needed only if several are up
        id: Option<String>,
    },
}

fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Run(run) => run.run(),
        Command::List(list) => list.run(),
        Command::Validate(validate) => validate.run(),
        Command::Check(check) => check.run(),
        Command::Report(command) => command.run(),
        Command::New(new) => new.run(),
        Command::Schema(schema) => schema.run(),
        Command::Completions(completions) => completions.run(),
        Command::Sonobuoy(plugin) => plugin.run(),
        Command::Selftest(selftest) => selftest.run(),
        Command::Explore(explore) => explore.run(),
        Command::Cluster(ClusterCommand::Up(up)) => up.run(),
        Command::Cluster(ClusterCommand::Down { id }) => host::down(id.as_deref()),
        Command::Doctor(doctor) => doctor.run(),
        Command::Images(images) => images.run(),
        Command::Cleanup(cleanup) => cleanup.run(),
        Command::Reference(program) => program.run().map(|()| 0),
        Command::Internal(program) => program.run().map(|()| 0),
    }
}

fn block_on<T>(program: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(program)
}

/// Prints a line, and does not mind a closed pipe.
fn say(line: impl std::fmt::Display) {
    emit(volquake_report::printable(&format!("{line}\n")));
}

/// The same for a file's contents, which go out as they are.
fn emit(contents: impl AsRef<[u8]>) {
    let _ = std::io::Write::write_all(&mut std::io::stdout(), contents.as_ref());
}

fn main() -> ExitCode {
    let command = Command::parse();
    volquake_cluster::init_tls();
    init_logging();
    ExitCode::from(dispatch(command).unwrap_or_else(|error| {
        eprintln!("error: {}", volquake_report::printable(&format!("{error:#}")));
        let users = error.is::<volquake_cluster::UserError>() || error.is::<volquake_scenario::InputError>();
        if users { EXIT_USAGE } else { EXIT_INCONCLUSIVE }
    }))
}

/// Libraries log every broken connection, and scenarios break many on purpose, so only our own crates are heard.
fn init_logging() {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    let format = fmt::layer().with_writer(std::io::stderr).with_target(false).without_time();
    tracing_subscriber::registry()
        .with(format)
        .with(Targets::new().with_target("volquake", tracing::Level::INFO))
        .init();
}
