//! Makes each built-in scenario a test case, for `cargo test` and nextest. Each case boots its own cluster.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VOLQUAKE_SUITE` | The suite whose scenarios run; the others are listed as ignored. The default is `smoke` |
//! | `VOLQUAKE_ARGS` | More arguments for `volquake run`, split at spaces |

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use volquake_history::Verdict;
use volquake_report::ReportFolder;
use volquake_scenario::{Capability, Scenario, Selection};

fn volquake_run() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_volquake"));
    command.arg("run").args(std::env::var("VOLQUAKE_ARGS").unwrap_or_default().split_whitespace());
    command
}

/// The scenarios that the driver's definition or the provider rules out. nextest can show only these as skipped.
fn ruled_out(suite: &str) -> Result<Vec<String>, String> {
    let plan = volquake_run().args(["--dry-run", "--suite", suite]).output().map_err(|error| error.to_string())?;
    if !plan.status.success() {
        return Err(String::from_utf8_lossy(&plan.stderr).into_owned());
    }
    let plan = String::from_utf8_lossy(&plan.stdout);
    let skipped = plan.lines().zip(plan.lines().skip(1)).filter(|(_, next)| next.starts_with("  skipped:"));
    Ok(skipped.filter_map(|(name, _)| name.split(' ').next()).map(String::from).collect())
}

fn run(scenario: &Scenario) -> Result<Completion, Failed> {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(&scenario.name);
    let mut command = volquake_run();
    if scenario.all_needs().contains(&Capability::NoAttach)
        && !command.get_args().any(|word| word.as_encoded_bytes().starts_with(b"--driver"))
    {
        command.arg("--driver=reference-no-attach");
    }
    let _ = std::fs::remove_file(folder.join("junit.xml"));
    let output = command.arg(&scenario.name).arg("--report-dir").arg(&folder).output()?;
    let result = folder
        .join("junit.xml")
        .exists()
        .then(|| ReportFolder::read(&folder))
        .transpose()?
        .and_then(|mut report| report.results.pop());
    match result {
        Some(result) if result.judgement.verdict == Verdict::Skipped => {
            Ok(Completion::ignored_with(result.details().join("; ")))
        }
        Some(_) if output.status.success() => Ok(Completion::Completed),
        _ => Err(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()),
    }
}

fn trials() -> Result<Vec<Trial>, Box<dyn std::error::Error>> {
    let suite = std::env::var("VOLQUAKE_SUITE").unwrap_or_else(|_| "smoke".into());
    let (skipped, selected) =
        (ruled_out(&suite)?, Selection { suites: vec![suite], ..Selection::default() }.resolve(None)?);
    let trial = |scenario: Scenario| {
        let ignored = !selected.contains(&scenario) || skipped.contains(&scenario.name);
        Trial::ignorable_test(scenario.name.clone(), move || run(&scenario)).with_ignored_flag(ignored)
    };
    Ok(Scenario::built_in()?.into_iter().map(trial).collect())
}

fn main() -> ExitCode {
    match trials() {
        Ok(trials) => libtest_mimic::run(&Arguments::from_args(), trials).exit_code(),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
