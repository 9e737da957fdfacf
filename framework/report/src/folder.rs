//! The report folder. Its reports are whole and valid at every moment of a run.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::{FORMAT, Report, html::Exhibits, junit, markdown};

pub const HISTORY_FILE: &str = "history.jsonl";
pub const LOG_FOLDER: &str = "logs";
pub const REPORT_FILE: &str = "report.json";
pub const HTML_FILE: &str = "report.html";
pub const REPORT_FILES: [&str; 4] = [REPORT_FILE, "junit.xml", "summary.md", HTML_FILE];
const MAX_REPORT_BYTES: u64 = 256 << 20;

pub struct ReportFolder {
    pub path: PathBuf,
    exhibits: Exhibits,
    _lock: std::fs::File,
}

impl ReportFolder {
    /// Takes the folder for one run, and removes the histories and logs that its last report lists. Other files stay.
    pub fn claim(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let lock = fs::File::open(path)?.into_file();
        lock.try_lock().ok().with_context(|| {
            format!("another run is writing to {}; give this one its own --report-dir", path.display())
        })?;
        if path.join(REPORT_FILE).exists() {
            let old = ReportFolder::read(path).context("the report folder has a report.json that is not Volquake's")?;
            old.results.iter().flat_map(|result| result.folder_names()).for_each(|name| remove_case(&path.join(name)));
        } else if let Some(name) = ["summary.md", HTML_FILE].iter().find(|name| path.join(name).exists()) {
            anyhow::bail!("{} has a {name} that is not Volquake's, and would lose it", path.display());
        }
        Ok(ReportFolder { path: path.to_owned(), exhibits: Exhibits::default(), _lock: lock })
    }

    /// Reads a `report.json`, or the one in a folder.
    pub fn read(path: &Path) -> Result<Report> {
        let path = if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() };
        let (file, mut text) = (fs::File::open(&path)?, String::new());
        // A pipe has no size until it is read.
        let mut size = file.metadata()?.len();
        if size < MAX_REPORT_BYTES {
            let read = file.take(MAX_REPORT_BYTES).read_to_string(&mut text);
            size = read.with_context(|| path.display().to_string())? as u64;
        }
        ensure!(size < MAX_REPORT_BYTES, "{} is past the limit of {} MiB", path.display(), MAX_REPORT_BYTES >> 20);
        let report: Report = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not a report", path.display()))?;
        ensure!(
            report.format == FORMAT,
            "{} has format {}, and this release reads format {FORMAT}",
            path.display(),
            report.format
        );
        Ok(report)
    }

    /// Writes every report. A result's histories and logs are read once, when it is first finished.
    pub fn write(&mut self, report: &Report) -> Result<()> {
        let report = Report { summary: report.summarise(), ..report.clone() };
        let html = self.exhibits.render(&report, &self.path)?;
        let json = serde_json::to_vec_pretty(&report)?;
        let contents = [json, junit::render(&report)?, markdown::render(&report).into(), html.into()];
        REPORT_FILES.iter().zip(contents).try_for_each(|(name, contents)| self.replace(name, &contents))
    }

    fn replace(&self, name: &str, contents: &[u8]) -> Result<()> {
        let draft = self.path.join(format!(".{name}.new"));
        let written = fs::write(&draft, contents).and_then(|()| fs::rename(&draft, self.path.join(name)));
        Ok(written.inspect_err(|_| drop(fs::remove_file(&draft)))?)
    }

    /// Copies the history and the logs in another report's case folder, or a history file alone.
    pub fn import(&self, case: &Path, name: &str) -> Result<()> {
        let lone = case.symlink_metadata().is_ok_and(|found| found.is_file()).then(|| case.to_owned());
        for file in case_files(case).into_iter().chain(lone) {
            let inside = if file == case { Path::new(HISTORY_FILE) } else { file.strip_prefix(case)? };
            let copy = self.path.join(name).join(inside);
            fs::create_dir_all(copy.parent().unwrap_or(&self.path))?;
            fs::copy(&file, copy)?;
        }
        Ok(())
    }
}

/// What a run writes in a case's folder. No link is followed.
pub(crate) fn case_files(folder: &Path) -> Vec<PathBuf> {
    let is =
        |path: &Path, test: fn(&std::fs::Metadata) -> bool| path.symlink_metadata().is_ok_and(|found| test(&found));
    let logs = folder.join(LOG_FOLDER);
    let entries = is(&logs, std::fs::Metadata::is_dir).then(|| std::fs::read_dir(&logs));
    let files = entries.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    let files = files.chain([folder.join(HISTORY_FILE)]).filter(|file| is(file, std::fs::Metadata::is_file));
    if is(folder, std::fs::Metadata::is_dir) { files.collect() } else { Vec::new() }
}

pub fn remove_case(folder: &Path) {
    case_files(folder).iter().for_each(|file| drop(fs::remove_file(file)));
    if !folder.is_symlink() {
        let _ = (fs::remove_dir(folder.join(LOG_FOLDER)), fs::remove_dir(folder));
    }
}
