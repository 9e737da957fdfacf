//! `volquake check`.

use std::{io::BufReader, path::PathBuf};

use anyhow::Result;
use volquake_cluster::user_error;
use volquake_history::{At, Verdict, judge, measure, read_history};
use volquake_report::{CaseResult, HISTORY_FILE, Progress, Report, ReportFolder, Terminal};

use crate::options::GateOptions;

#[derive(clap::Args)]
pub struct Check {
    /// A report folder, one scenario's folder in it, or a history file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    #[command(flatten)]
    gate: GateOptions,
}

fn judge_file(path: &std::path::Path) -> Result<CaseResult> {
    let facts = read_history(BufReader::with_capacity(1 << 20, fs_err::File::open(path)?))?;
    // A folder's name tells one repeat of a scenario from another.
    let folder = path.parent().and_then(|folder| folder.file_name()).map(|name| name.to_string_lossy());
    let name = folder.filter(|name| name.contains(&facts.begin.scenario)).unwrap_or((&facts.begin.scenario).into());
    let result = CaseResult::new(&name, &facts.begin.tags, judge(&facts));
    Ok(CaseResult { seconds: facts.now.seconds_since(At(0)), measures: measure(&facts), ..result })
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
        let (mut terminal, mut report) = (Terminal::default(), Report::default());
        for file in files {
            report.results.push(judge_file(&file).map_err(|error| user_error!("{}: {error:#}", file.display()))?);
        }
        // A scenario that was skipped, or never started, has no history. It keeps the result that it had.
        let saved = self.path.is_dir().then(|| ReportFolder::read(&self.path).ok()).flatten().unwrap_or_default();
        for result in saved
            .results
            .into_iter()
            .filter(|result| matches!(result.judgement.verdict, Verdict::Skipped | Verdict::Inconclusive))
        {
            if report.results.iter().all(|judged| judged.scenario != result.scenario) {
                report.results.push(result);
            }
        }
        let gate = self.gate.resolve(report.results.iter().map(|result| &result.scenario))?;
        for result in &mut report.results {
            gate.enforce(result);
            terminal.show(&Progress::Finished(result.clone()));
        }
        terminal.summary(&report);
        Ok(gate.exit_code(&report))
    }
}
