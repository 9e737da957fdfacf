//! `volquake sonobuoy`, the entry point of the Sonobuoy plugin.

use std::path::PathBuf;

use anyhow::Result;
use volquake_history::{Judgement, Verdict};
use volquake_report::{CaseResult, FORMAT, Report};

use super::run::Run;
use crate::reporting::claim_folder;

#[derive(clap::Args)]
pub struct Sonobuoy {
    /// The folder that Sonobuoy's worker watches. --report-dir is relative to it
    #[arg(long, value_name = "DIR", env = "SONOBUOY_RESULTS_DIR")]
    results_dir: PathBuf,
    #[command(flatten)]
    run: Run,
}

impl Sonobuoy {
    pub fn run(mut self) -> Result<u8> {
        let results = std::path::absolute(&self.results_dir)?;
        let folder = results.join(&self.run.running.report_dir);
        self.run.running.report_dir = folder.clone();
        let code = self.run.run();
        // Sonobuoy reads JUnit and not the exit code, and would take a run that could not start for a pass.
        if let Err(error) = &code {
            let judgement = Judgement::without_history(Verdict::Inconclusive, format!("{error:#}"));
            let results = vec![CaseResult::new("volquake-run", &[], judgement)];
            claim_folder(&folder.join("run.error"))?.write(&Report { format: FORMAT, results, ..Report::default() })?;
        }
        // The worker sends the folder that this file names.
        let draft = results.join("done.new");
        fs_err::write(&draft, folder.as_os_str().as_encoded_bytes())?;
        fs_err::rename(draft, results.join("done"))?;
        code
    }
}
