//! The machine that Volquake runs on: its tools, its download cache, and what each run has put on it.

mod cache;
pub(crate) mod cgroup;
mod estate;
pub(crate) mod loops;
mod requirements;
mod sweep;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
pub use cache::Cache;
pub use estate::{Estate, Ledger, Resource};
pub use requirements::{Requirement, require, sandbox_requirements};
pub(crate) use sweep::in_parallel;
pub use sweep::{Swept, cleanup, guard, sweep_kept};

/// Runs a command to its end. If it fails, the error has its arguments and its output.
pub fn run(command: &mut Command) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args()).map(|word| word.to_string_lossy());
    let argv = words.collect::<Vec<_>>().join(" ");
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run `{argv}`"))?;
    ensure!(output.status.success(), "`{argv}` ended with {}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Finds a program, also in the `sbin` folders, which an ordinary user's PATH lacks.
pub fn find_tool(name: &str) -> Option<std::path::PathBuf> {
    which::which(name).or_else(|_| which::which_in(name, Some("/usr/local/sbin:/usr/sbin:/sbin"), "/")).ok()
}

/// In bytes.
pub fn available_memory() -> u64 {
    use procfs::Current;
    procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available).unwrap_or(0)
}

pub(crate) fn tool(name: &str) -> Command {
    Command::new(find_tool(name).unwrap_or_else(|| name.into()))
}
