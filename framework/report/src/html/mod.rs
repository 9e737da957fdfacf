//! `report.html`: one file, with no script, that loads nothing else.

mod account;
mod logs;
mod timeline;

use std::{collections::HashMap, io::BufReader, path::Path};

use account::Account;
use anyhow::Result;
use askama::Template;
use logs::Log;
use timeline::Timeline;
use volquake_history::{findings, read_history};

use crate::{
    CaseResult, HISTORY_FILE, Report, Rounds, Standing,
    folder::case_files,
    printable,
    summary::PASSED,
    text::{counted, listed},
};

/// How many scenarios the page starts with unfolded, and names under its headline.
const MOST_OPEN: usize = 10;
/// How many findings of one result are written out and flagged.
const MOST_FINDINGS: usize = 20;
/// The bytes of all logs together.
const LOG_BUDGET: usize = 4 << 20;

/// What a case's folder shows.
struct Exhibit {
    /// Those of the result that it was loaded for. `explore` replaces results, and their folders with them.
    seconds: f64,
    /// The timeline and the account, as HTML.
    history: String,
    logs: Vec<Log>,
}

#[derive(Template)]
#[template(path = "history.html")]
struct History {
    drawn: Result<(Timeline, Account), String>,
}

impl Exhibit {
    fn load(folder: &Path, seconds: f64) -> Result<Self> {
        let (histories, logs): (Vec<_>, Vec<_>) =
            case_files(folder).into_iter().partition(|file| *file == folder.join(HISTORY_FILE));
        let draw = |file| {
            let facts = read_history(BufReader::with_capacity(1 << 20, std::fs::File::open(file)?))?;
            let findings = findings(&facts);
            anyhow::Ok((Timeline::new(&facts, &findings), Account::new(&facts, &findings)))
        };
        let history = histories.first().map(|file| History { drawn: draw(file).map_err(|error| error.to_string()) });
        Ok(Exhibit {
            seconds,
            history: history.map(|page| page.render()).transpose()?.unwrap_or_default(),
            logs: logs::read(logs),
        })
    }
}

/// The exhibits that have been loaded, by their folder's name.
#[derive(Default)]
pub(crate) struct Exhibits(HashMap<String, Exhibit>);

/// A scenario on the page.
struct Entry<'a> {
    rounds: Rounds<'a>,
    worst: &'a CaseResult,
    fails: bool,
    /// Worst first, and at most one with each standing.
    shown: Vec<&'a CaseResult>,
}

impl<'a> Entry<'a> {
    fn new(rounds: Rounds<'a>, report: &Report) -> Self {
        let worst = rounds.worst(&report.gate);
        let mut shown = rounds.results.clone();
        shown.sort_by_key(|result| (result.standing(), !std::ptr::eq(*result, worst)));
        shown.dedup_by_key(|result| result.standing());
        Entry { worst, fails: rounds.fails(&report.gate), shown, rounds }
    }

    fn needs_attention(&self) -> bool {
        self.fails || self.rounds.standing() < Standing::Known
    }

    fn links(&self) -> impl Iterator<Item = &String> {
        self.worst.about.links.iter().filter(|link| link.starts_with("https://") || link.starts_with("http://"))
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    entries: Vec<Entry<'a>>,
    exhibits: &'a Exhibits,
    /// The bytes of logs that each exhibit may show.
    log_share: usize,
}

impl Page<'_> {
    fn mood(&self) -> Standing {
        match self.report.summary.exit_code {
            1 => Standing::Failed,
            3 => Standing::Inconclusive,
            _ if self.report.summary.headline == PASSED => Standing::Passed,
            _ => Standing::Known,
        }
    }

    fn exhibits_of<'a>(&'a self, result: &'a CaseResult) -> impl Iterator<Item = (&'a String, &'a Exhibit)> {
        result.folder_names().filter_map(|name| self.exhibits.0.get_key_value(name))
    }

    /// How many scenarios stopped before they could show that a rule held.
    fn cut_short(&self) -> usize {
        let stopped = |result: &CaseResult| result.standing() < Standing::Known && result.ungated.is_none();
        self.entries.iter().filter(|entry| stopped(entry.worst)).count()
    }

    fn problems(&self) -> usize {
        self.entries.iter().filter(|entry| entry.needs_attention()).count()
    }
}

impl Exhibits {
    pub(crate) fn render(&mut self, report: &Report, folder: &Path) -> Result<String> {
        let entries = Vec::from_iter(report.worst_first().into_iter().map(|rounds| Entry::new(rounds, report)));
        let finished = entries.iter().flat_map(|entry| &entry.shown).filter(|result| result.is_finished());
        for (name, seconds) in finished.flat_map(|result| result.folder_names().map(|name| (name, result.seconds))) {
            if self.0.get(name).is_none_or(|exhibit| exhibit.seconds != seconds) {
                self.0.insert(name.clone(), Exhibit::load(&folder.join(name), seconds)?);
            }
        }
        let log_share = LOG_BUDGET / self.0.values().filter(|exhibit| !exhibit.logs.is_empty()).count().max(1);
        // The templates escape markup, and have no control character of their own.
        Ok(printable(&Page { report, entries, exhibits: self, log_share }.render()?))
    }
}
