//! Keeping the terminal and the report folder up to date during a run.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use volquake_cluster::user_error;
use volquake_report::{
    About, CaseResult, FORMAT, Gate, HTML_FILE, Progress, REPORT_FILES, Report, ReportFolder, Share, Terminal,
};
use volquake_runner::Outcome;

use crate::{invocation, options::RunOptions};

pub struct Reporter {
    path: PathBuf,
    started: SystemTime,
    state: Mutex<State>,
}

struct State {
    report: Report,
    terminal: Terminal,
    folder: ReportFolder,
}

pub fn claim_folder(path: &Path) -> Result<ReportFolder> {
    ReportFolder::claim(path).map_err(|error| user_error!("--report-dir: {error:#}"))
}

/// Prints the summary and where the report is, and returns the exit code.
pub fn conclude(report: &Report, terminal: &Terminal, folder: Option<&Path>) -> Result<u8> {
    terminal.summary(report);
    folder.inspect(|folder| terminal.line(&format!("report: {}", folder.join(HTML_FILE).display())));
    match report.exit_code() {
        crate::EXIT_USAGE => Err(user_error!("every selected scenario was skipped")),
        code => Ok(code),
    }
}

impl State {
    fn write(&mut self) {
        if let Err(error) = self.folder.write(&self.report) {
            tracing::warn!("cannot write the report: {error:#}");
        }
    }

    /// Puts the result through the gate and into its place, or at the end if it has none.
    fn record(&mut self, mut result: CaseResult) -> CaseResult {
        let slot = self.report.results.iter_mut().find(|slot| slot.scenario == result.scenario);
        if let Some(slot) = slot.as_ref().filter(|_| result.about == About::default()) {
            result.about = slot.about.clone();
        }
        self.report.gate.enforce(&mut result);
        match slot {
            Some(slot) if *slot == result => return result,
            Some(slot) => *slot = result.clone(),
            None => self.report.results.push(result.clone()),
        }
        self.write();
        result
    }
}

impl Reporter {
    /// Writes a first report, with the results as they are before anything runs.
    pub fn new(options: &RunOptions, gate: Gate, results: Vec<CaseResult>) -> Result<Self> {
        Reporter::of_shard(options, gate, results, None)
    }

    pub fn of_shard(options: &RunOptions, gate: Gate, results: Vec<CaseResult>, shard: Option<Share>) -> Result<Self> {
        // A file's times come from a coarser clock.
        let started = SystemTime::now() - Duration::from_secs(1);
        // A seed fits in the numbers of any JSON reader.
        let seed = options.seed.or(shard.as_ref().map(Share::seed)).unwrap_or_else(|| rand::random::<u32>().into());
        let mut report = Report {
            format: FORMAT,
            seed,
            started: Some(jiff::Timestamp::now().round(jiff::Unit::Second)?),
            command: Some(invocation::whole(options.seed.is_none().then_some(seed))),
            shard,
            results,
            ..Report::default()
        };
        report.apply(gate);
        let mut folder = claim_folder(&options.report_dir)?;
        folder.write(&report).map_err(|error| user_error!("--report-dir: {error:#}"))?;
        let mut terminal = Terminal::default();
        for result in report.results.iter().filter(|result| result.is_finished()) {
            terminal.show(&Progress::Finished(result.clone()));
        }
        Ok(Reporter { path: folder.path.clone(), started, state: Mutex::new(State { report, terminal, folder }) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no reporter panics")
    }

    pub fn describe(&self, tested: impl IntoIterator<Item = (String, String)>) {
        let state = &mut *self.state();
        state.report.tested.extend(tested);
        let facts = Vec::from_iter(state.report.tested.iter().map(|(key, value)| format!("{key} {value}")));
        state.terminal.line(&volquake_report::printable(&facts.join(", ")));
        state.write();
    }

    pub fn show(&self, progress: &Progress) {
        self.state().terminal.show(progress);
    }

    pub fn line(&self, text: &str) {
        self.state().terminal.line(text);
    }

    /// Shows the progress, and saves a result.
    pub fn take(&self, progress: Progress) {
        match progress {
            Progress::Finished(result) => {
                let recorded = self.state().record(result);
                self.show(&Progress::Finished(recorded));
            }
            _ => self.show(&progress),
        }
    }

    pub fn save(&self, result: CaseResult) {
        self.state().record(result);
    }

    /// Returns the exit code.
    pub fn finish(&self, outcome: Outcome) -> Result<u8> {
        let State { report, terminal, folder } = &mut *self.state();
        report.tested.extend(outcome.tested);
        report.notes.extend(outcome.notes);
        report.cleanup_errors = outcome.cleanup_errors;
        folder.write(report)?;
        let code = conclude(report, terminal, Some(&self.path));
        outcome.user_error.map_or(code, |message| Err(user_error!("{message}")))
    }

    /// Under sudo, gives the files that this run made to the user who asked for them.
    fn hand_back(&self, path: &Path, depth: usize) {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        let (Some(user), Ok(metadata)) = (id("SUDO_UID"), path.symlink_metadata()) else { return };
        if metadata.uid() == 0 && metadata.created().is_ok_and(|made| made >= self.started) {
            let _ = std::os::unix::fs::lchown(path, Some(user), id("SUDO_GID"));
        }
        if metadata.is_dir() && depth > 0 {
            std::fs::read_dir(path)
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|entry| self.hand_back(&entry.path(), depth - 1));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        let cases = Vec::from_iter(self.state().report.results.iter().map(|result| result.scenario.clone()));
        let is_ours = |name: &str| {
            REPORT_FILES.contains(&name)
                || name.starts_with("clean.")
                || ["findings", "inconclusive", "coverage.txt"].contains(&name)
                || cases.iter().any(|case| name.split('.').next() == case.split('.').next())
        };
        let entries = std::fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries
            .filter(|entry| is_ours(&entry.file_name().to_string_lossy()))
            .for_each(|entry| self.hand_back(&entry.path(), 2));
        self.hand_back(&self.path, 0);
    }
}
