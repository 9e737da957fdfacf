//! `volquake check`.

use std::{
    collections::HashMap,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::Result;
use volquake_cluster::user_error;
use volquake_history::{At, Judgement, Verdict, judge, measure, read_history};
use volquake_report::{About, CaseResult, FORMAT, HISTORY_FILE, Report, ReportFolder};

use super::report::{folder_of, publish, show};
use crate::options::GateOptions;

#[derive(clap::Args)]
pub struct Check {
    /// A report folder, one scenario's folder in it, or a history file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Write a new report folder, with copies of the histories and logs
    #[arg(long, value_name = "DIR")]
    report_dir: Option<PathBuf>,
    #[command(flatten)]
    gate: GateOptions,
}

fn judge_file(path: &Path) -> Result<CaseResult> {
    let facts = read_history(BufReader::with_capacity(1 << 20, fs_err::File::open(path)?))?;
    // A folder's name tells one repeat of a scenario from another.
    let folder = path.parent().and_then(|folder| folder.file_name()).map(|name| name.to_string_lossy());
    let name = folder.filter(|name| name.contains(&facts.begin.scenario)).unwrap_or((&facts.begin.scenario).into());
    let result = CaseResult::new(&name, &facts.begin.tags, judge(&facts));
    let about = About { known: facts.begin.known, ..About::default() };
    Ok(CaseResult { seconds: facts.now.seconds_since(At(0)), measures: measure(&facts), about, ..result })
}

/// What stands for a saved result that has no history of its own name.
fn without_history(result: &CaseResult, report: &Path) -> Option<CaseResult> {
    let Judgement { verdict, findings, held, .. } = &result.judgement;
    if matches!(verdict, Verdict::Skipped | Verdict::Inconclusive) {
        return Some(result.clone());
    }
    // The results of `selftest` and the totals of `explore` only sum up others.
    let had_one = !findings.is_empty() || !held.is_empty();
    let lost = had_one && result.folder_names().any(|name| !report.join(name).join(HISTORY_FILE).is_file());
    let judgement =
        Judgement::without_history(Verdict::Inconclusive, format!("its history is missing; it was {verdict}"));
    lost.then(|| CaseResult { judgement, ..result.clone() })
}

impl Check {
    pub fn run(self) -> Result<u8> {
        let folders = std::fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.path());
        let candidates =
            folders.chain([self.path.clone()]).map(|folder| folder.join(HISTORY_FILE)).chain([self.path.clone()]);
        let mut files: Vec<PathBuf> = candidates.filter(|file| file.is_file()).collect();
        files.sort();
        if files.is_empty() {
            return Err(user_error!("{} holds no {HISTORY_FILE}", self.path.display()));
        }
        let mut saved = self.path.is_dir().then(|| ReportFolder::read(&self.path).ok()).flatten().unwrap_or_default();
        saved.apply(Default::default());
        let mut earlier = HashMap::<_, _>::from_iter(saved.results.iter().map(|result| (&result.scenario, result)));
        let (mut results, mut cases) = (Vec::new(), Vec::new());
        for file in files {
            let mut result = judge_file(&file).map_err(|error| user_error!("{}: {error:#}", file.display()))?;
            if let Some(CaseResult { about, .. }) = earlier.remove(&result.scenario) {
                result.about = About { known: result.about.known, ..about.clone() };
            }
            let case = if file.ends_with(HISTORY_FILE) { folder_of(&file) } else { file };
            cases.extend(result.folder_names().map(|name| (case.clone(), name.clone())));
            results.push(result);
        }
        let unjudged = saved.results.iter().filter(|result| earlier.contains_key(&result.scenario));
        results.extend(unjudged.filter_map(|result| without_history(result, &self.path)));

        let mut report = Report { format: FORMAT, results, ..saved };
        report.apply(self.gate.resolve(report.results.iter().map(CaseResult::base_name))?);
        self.report_dir.as_deref().map(|folder| publish(&report, &cases, folder)).transpose()?;
        show(&report, self.report_dir.as_deref())
    }
}
