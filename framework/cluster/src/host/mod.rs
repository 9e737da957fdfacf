//! The machine that Volquake runs on: its tools, its download cache, and what each run has put on it.

mod cache;
pub(crate) mod cgroup;
mod estate;
mod ledger;
pub(crate) mod loops;
mod requirements;
mod sweep;

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
pub use cache::Cache;
pub use estate::Estate;
pub use ledger::{Ledger, Resource};
pub use requirements::{Requirement, require, sandbox_requirements};
pub use sweep::{Swept, cleanup, guard, sweep_kept};
pub(crate) use sweep::{in_parallel, remove_tree, undo};

/// Runs a command to its end. If it fails, the error has its arguments and its output.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    outcome(command, output)
}

fn outcome(command: &Command, output: std::io::Result<std::process::Output>) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args()).map(|word| word.to_string_lossy());
    let argv = words.collect::<Vec<_>>().join(" ");
    let output = output.with_context(|| format!("cannot run `{argv}`"))?;
    ensure!(
        output.status.success(),
        "`{argv}` ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The command, killed with its children if it takes longer than the limit.
pub fn within(limit: Duration, argv: &[impl AsRef<str>]) -> Vec<String> {
    let seconds = limit.as_secs().to_string();
    let timeout = ["timeout", "--verbose", "--signal=KILL", &seconds];
    timeout.into_iter().chain(argv.iter().map(AsRef::as_ref)).map(String::from).collect()
}

/// Finds a program, also in the `sbin` folders, which an ordinary user's PATH lacks.
pub fn find_tool(name: &str) -> Option<std::path::PathBuf> {
    which::which(name).or_else(|_| which::which_in(name, Some("/usr/local/sbin:/usr/sbin:/sbin"), "/")).ok()
}

/// The folder that the variable names, or else one of ours in root's `system` folder or in the user's `home` one.
fn own_folder(variable: &str, system: &str, home: &str) -> std::path::PathBuf {
    let user = std::env::home_dir().filter(|_| !rustix::process::geteuid().is_root());
    std::env::var_os(variable)
        .map_or_else(|| user.map_or(system.into(), |user| user.join(home)).join("volquake"), Into::into)
}

/// Like [`run`], for async code. The command is killed if the caller gives up.
pub(crate) async fn run_async(command: Command) -> Result<String> {
    let mut command = tokio::process::Command::from(command);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    outcome(command.as_std(), output)
}

/// In bytes.
pub fn available_memory() -> u64 {
    use procfs::Current;
    procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available).unwrap_or(0)
}

pub(crate) fn tool(name: &str) -> Command {
    Command::new(find_tool(name).unwrap_or_else(|| name.into()))
}
