//! Keeping the terminal and the report folder up to date during a run.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use volquake_cluster::user_error;
use volquake_report::{CaseResult, FORMAT, Gate, Progress, Report, ReportFolder, Terminal};
use volquake_runner::Outcome;

use crate::options::RunOptions;

pub struct Reporter {
    folder: ReportFolder,
    gate: Gate,
    started: SystemTime,
    state: Mutex<(Report, Terminal)>,
}

impl Reporter {
    /// Writes a first report, in which every case is unfinished.
    pub fn new(options: &RunOptions, gate: Gate, results: Vec<CaseResult>) -> Result<Self> {
        // A file's times come from a coarser clock.
        let started = SystemTime::now() - Duration::from_secs(1);
        // A seed fits in the numbers of any JSON reader.
        let report = Report {
            format: FORMAT,
            seed: options.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            results,
            ..Report::default()
        };
        let claimed =
            ReportFolder::claim(&options.report_dir).and_then(|folder| folder.write(&report).map(|()| folder));
        let folder = claimed.map_err(|error| user_error!("--report-dir: {error:#}"))?;
        Ok(Reporter { folder, gate, started, state: Mutex::new((report, Terminal::default())) })
    }

    fn state(&self) -> MutexGuard<'_, (Report, Terminal)> {
        self.state.lock().expect("no reporter panics")
    }

    pub fn describe(&self, tested: impl IntoIterator<Item = (String, String)>) {
        let (report, terminal) = &mut *self.state();
        report.tested.extend(tested);
        let facts = Vec::from_iter(report.tested.iter().map(|(key, value)| format!("{key} {value}")));
        terminal.line(&volquake_report::printable(&facts.join(", ")));
    }

    pub fn show(&self, progress: &Progress) {
        self.state().1.show(progress);
    }

    pub fn line(&self, text: &str) {
        self.state().1.line(text);
    }

    /// Shows the progress, and saves a result.
    pub fn take(&self, mut progress: Progress) {
        if let Progress::Finished(result) = &mut progress {
            self.gate.enforce(result);
            self.save(result.clone());
        }
        self.show(&progress);
    }

    pub fn save(&self, result: CaseResult) {
        let (report, _) = &mut *self.state();
        if let Some(slot) = report.results.iter_mut().find(|slot| slot.scenario == result.scenario) {
            *slot = result;
        } else {
            report.results.push(result);
        }
        if let Err(error) = self.folder.write(report) {
            tracing::warn!("cannot write the report: {error:#}");
        }
    }

    /// Returns the exit code.
    pub fn finish(&self, outcome: Outcome) -> Result<u8> {
        let (report, terminal) = &mut *self.state();
        report.tested.extend(outcome.tested);
        report.notes.extend(outcome.notes);
        terminal.summary(report);
        self.folder.write(report)?;
        terminal.line(&format!("report: {}", self.folder.path.join("junit.xml").display()));
        match (outcome.user_error, self.gate.exit_code(report)) {
            (Some(message), _) => Err(user_error!("{message}")),
            (None, crate::EXIT_USAGE) => Err(user_error!("every selected scenario was skipped")),
            (None, code) => Ok(code),
        }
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
        let cases = Vec::from_iter(self.state().0.results.iter().map(|result| result.scenario.clone()));
        let is_ours = |name: &str| {
            ["report.json", "junit.xml"].contains(&name)
                || name.starts_with("clean.")
                || ["findings", "inconclusive", "coverage.txt"].contains(&name)
                || cases.iter().any(|case| name.split('.').next() == case.split('.').next())
        };
        let entries = std::fs::read_dir(&self.folder.path).into_iter().flatten().flatten();
        entries
            .filter(|entry| is_ours(&entry.file_name().to_string_lossy()))
            .for_each(|entry| self.hand_back(&entry.path(), 2));
        self.hand_back(&self.folder.path, 0);
    }
}
