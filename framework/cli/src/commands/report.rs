//! `volquake report merge` and `volquake report compare`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use volquake_cluster::user_error;
use volquake_report::{Comparison, Progress, REPORT_FILE, Report, ReportFolder, Terminal, Tolerance, Weight, merge};

use crate::{
    options::{GateOptions, REPORT_DIR},
    reporting::{claim_folder, conclude},
    say,
};

#[derive(Subcommand)]
pub enum ReportCommand {
    /// Make one report of the shards of a run, and exit as the whole run would have
    Merge(Merge),
    /// Exit 1 on a new failure, a newly skipped or missing scenario, or a slower recovery
    Compare(Compare),
}

impl ReportCommand {
    pub fn run(self) -> Result<u8> {
        match self {
            ReportCommand::Merge(merge) => merge.run(),
            ReportCommand::Compare(compare) => compare.run(),
        }
    }
}

fn read(path: &Path) -> Result<Report> {
    ReportFolder::read(path).map_err(|error| user_error!("{error:#}"))
}

fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// The folder that holds the file, or the path itself if it is a folder.
pub fn folder_of(path: &Path) -> PathBuf {
    if path.is_dir() { path.to_owned() } else { Path::new(".").join(path).with_file_name("") }
}

/// Writes a report that is made from saved ones. Each of `cases` is a folder or a history to copy, and the copy's name.
pub fn publish(report: &Report, cases: &[(PathBuf, String)], to: &Path) -> Result<()> {
    let holders = |case: &Path| [case.with_file_name(""), folder_of(case).join("..")];
    if let Some((case, _)) = cases.iter().find(|(case, _)| holders(case).iter().any(|holder| is_same(holder, to))) {
        return Err(user_error!("{} is in --report-dir, and would be lost; give another folder", case.display()));
    }
    let mut folder = claim_folder(to)?;
    cases.iter().try_for_each(|(case, name)| folder.import(case, name))?;
    folder.write(report)
}

#[derive(Args)]
pub struct Merge {
    /// The report folders of the shards, or a folder that holds them
    #[arg(value_name = "DIR", required = true)]
    shards: Vec<PathBuf>,
    /// Where the merged report goes
    #[arg(long, value_name = "DIR", default_value = REPORT_DIR)]
    report_dir: PathBuf,
    #[command(flatten)]
    gate: GateOptions,
}

impl Merge {
    /// The reports in the folders below `path` if they are of shards, or else `path`.
    fn expand(&self, path: &Path) -> Vec<PathBuf> {
        let is_shard = |folder: &Path| ReportFolder::read(folder).is_ok_and(|report| report.shard.is_some());
        let below = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        let has_report = |folder: &PathBuf| folder.join(REPORT_FILE).exists();
        // The report of an earlier merge may lie beside the shards.
        let mut shards =
            Vec::from_iter(below.filter(has_report).filter(|one| !is_same(one, &self.report_dir) || is_shard(one)));
        shards.sort();
        if shards.is_empty() || is_shard(path) { vec![path.to_owned()] } else { shards }
    }

    fn run(self) -> Result<u8> {
        let (mut shards, mut cases) = (Vec::new(), Vec::new());
        for path in self.shards.iter().flat_map(|path| self.expand(path)) {
            let (report, folder) = (read(&path)?, folder_of(&path));
            if is_same(&folder, &self.report_dir) {
                return Err(user_error!(
                    "--report-dir is the shard {}, which would be lost; give another",
                    path.display()
                ));
            }
            let names = report.results.iter().flat_map(|result| result.folder_names());
            cases.extend(names.map(|name| (folder.join(name), name.clone())));
            shards.push((path.display().to_string(), report));
        }
        let mut report = merge(&shards).map_err(|error| user_error!("{error:#}"))?;
        report.apply(self.gate.resolve_for(&report)?);
        publish(&report, &cases, &self.report_dir)?;
        show(&report, Some(&self.report_dir))
    }
}

/// Prints a report as a run would have, and returns the exit code.
pub fn show(report: &Report, folder: Option<&Path>) -> Result<u8> {
    let mut terminal = Terminal::default();
    report.results.iter().for_each(|result| terminal.show(&Progress::Finished(result.clone())));
    conclude(report, &terminal, folder)
}

#[derive(Args)]
pub struct Compare {
    /// A report folder, or its report.json
    old: PathBuf,
    /// The same, of the run to judge
    new: PathBuf,
    /// How much longer a failover or a recovery may take than in OLD
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = amount("%"))]
    threshold: f64,
    /// A rise of no more than this is never a regression
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = amount("s"))]
    noise: f64,
    /// The longest that a failover or a recovery may take, whatever OLD says
    #[arg(long, value_name = "SECONDS", value_parser = amount("s"))]
    max_recovery: Option<f64>,
    #[command(flatten)]
    gate: GateOptions,
}

/// Reads a number, with or without its unit.
fn amount(unit: &'static str) -> impl Fn(&str) -> Result<f64, &'static str> + Clone {
    move |text| {
        let number = text.trim_end_matches(unit).trim().parse::<f64>().ok();
        number.filter(|number| number.is_finite() && *number >= 0.0).ok_or("it must be a number, 0 or more")
    }
}

impl Compare {
    fn run(self) -> Result<u8> {
        let (mut old, mut new) = (read(&self.old)?, read(&self.new)?);
        let gate = self.gate.resolve_for(&new)?;
        old.apply(gate.clone());
        new.apply(gate);
        let tolerance = Tolerance { percent: self.threshold, seconds: self.noise, limit: self.max_recovery };
        let comparison = Comparison::new(&old, &new, tolerance);
        for change in &comparison.0 {
            say(format_args!("{:>12} {}: {}", change.weight, change.subject, change.what.replace('\n', " ")));
        }
        let regressions = comparison.0.iter().filter(|change| change.weight == Weight::Regression).count();
        say(format_args!(
            "regressions: {regressions}\nold: {}\nnew: {}",
            old.summarise().tally(),
            new.summarise().tally()
        ));
        Ok(comparison.exit_code())
    }
}
