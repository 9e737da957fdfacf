//! The report folder. Its reports are whole and valid at every moment of a run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::{FORMAT, Report, junit};

pub const HISTORY_FILE: &str = "history.jsonl";
const REPORT_FILE: &str = "report.json";

pub struct ReportFolder {
    pub path: PathBuf,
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
            for result in old.results.iter().filter(|result| is_plain_name(&result.scenario)) {
                remove_case(&path.join(&result.scenario));
            }
        }
        Ok(ReportFolder { path: path.to_owned(), _lock: lock })
    }

    /// Reads a `report.json`, or the one in a folder.
    pub fn read(path: &Path) -> Result<Report> {
        let file = if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() };
        let text = fs::read_to_string(&file)?;
        let report: Report =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| file.display().to_string())?;
        ensure!(
            report.format == FORMAT,
            "{} has format {}, and this release reads format {FORMAT}",
            file.display(),
            report.format
        );
        Ok(report)
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        let report = Report { summary: report.summarise(), ..report.clone() };
        self.replace(REPORT_FILE, &serde_json::to_vec_pretty(&report)?)?;
        self.replace("junit.xml", &junit::render(&report)?)
    }

    fn replace(&self, name: &str, contents: &[u8]) -> Result<()> {
        let draft = self.path.join(format!(".{name}.new"));
        let written = fs::write(&draft, contents).and_then(|()| fs::rename(&draft, self.path.join(name)));
        Ok(written.inspect_err(|_| drop(fs::remove_file(&draft)))?)
    }
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains('/')
}

/// Removes only what a run writes, and follows no link.
pub fn remove_case(folder: &Path) {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    if is_folder(folder) {
        let logs = folder.join("logs");
        let files = is_folder(&logs).then(|| std::fs::read_dir(&logs)).into_iter().flatten().flatten().flatten();
        files.map(|file| file.path()).chain([folder.join(HISTORY_FILE)]).for_each(|file| drop(fs::remove_file(file)));
        let _ = (fs::remove_dir(logs), fs::remove_dir(folder));
    }
}
