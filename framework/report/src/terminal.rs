//! Live progress on a terminal, and plain lines anywhere else.

use std::{
    collections::HashMap,
    io::{IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use volquake_history::Verdict;

use crate::{CaseResult, Report, printable, text::counted};

/// What the runner tells its reporters.
#[expect(clippy::large_enum_variant, reason = "each value is passed on once, and none is stored")]
pub enum Progress<'a> {
    Started(&'a str),
    Step {
        job: &'a str,
        text: &'a str,
        /// How many of the scenario's own steps have begun.
        begun: usize,
    },
    Finished(CaseResult),
}

pub struct Terminal {
    started: Instant,
    /// Whether a scenario ran, as opposed to being read from a saved report.
    ran: bool,
    /// Nothing if the output is not for a person's eyes.
    live: Option<MultiProgress>,
    bars: HashMap<String, ProgressBar>,
}

impl Default for Terminal {
    fn default() -> Self {
        let interactive =
            std::io::stdout().is_terminal() && std::io::stderr().is_terminal() && std::env::var_os("CI").is_none();
        Terminal {
            started: Instant::now(),
            ran: false,
            live: interactive.then(MultiProgress::new),
            bars: HashMap::new(),
        }
    }
}

impl Terminal {
    /// A closed pipe must not stop a run in the middle of a fault.
    pub fn line(&self, text: &str) {
        let print = || drop(writeln!(std::io::stdout(), "{text}"));
        self.live.as_ref().map_or_else(print, |live| live.suspend(print));
    }

    pub fn show(&mut self, progress: &Progress) {
        self.ran |= matches!(progress, Progress::Started(_));
        match (progress, &self.live) {
            (Progress::Started(name), Some(live)) => {
                let style = ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed:>4} {wide_msg:.dim}")
                    .expect("a valid template");
                let bar = live.add(ProgressBar::new_spinner().with_style(style).with_prefix(name.to_string()));
                bar.enable_steady_tick(Duration::from_millis(120));
                self.bars.insert(name.to_string(), bar);
            }
            (Progress::Step { job, text, .. }, Some(_)) => {
                self.bars.get(*job).into_iter().for_each(|bar| bar.set_message(printable(text)))
            }
            (Progress::Started(name), None) => self.line(&format!("{:>12} {name}", "started")),
            (Progress::Step { .. }, None) => {}
            (Progress::Finished(result), _) => {
                self.bars.remove(&result.scenario).iter().for_each(ProgressBar::finish_and_clear);
                self.result(result);
            }
        }
    }

    fn result(&self, result: &CaseResult) {
        let verdict = result.judgement.verdict;
        let mut word = format!("{verdict:>12}");
        if self.live.is_some() && std::env::var_os("NO_COLOR").is_none() {
            let colour = match verdict {
                Verdict::Passed => 32,
                Verdict::Failed | Verdict::Inconclusive => 31,
                Verdict::Known | Verdict::Skipped => 33,
            };
            word = format!("\x1b[1;{colour}m{word}\x1b[0m");
        }
        let time = if result.seconds > 0.0 { format!(" ({:.1} s)", result.seconds) } else { String::new() };
        let details = printable(&result.details().join("\n"));
        self.line(&details.lines().fold(format!("{word} {}{time}", printable(&result.scenario)), |text, line| {
            format!("{text}\n{:15}{line}", "")
        }));
    }

    pub fn summary(&self, report: &Report) {
        let (summary, say) = (report.summarise(), |text: String| self.line(&printable(&text)));
        self.line("");
        report.notes.iter().for_each(|note| say(format!("note: {note}")));
        report.cleanup_errors.iter().for_each(|error| say(format!("error: {error}")));
        for (kind, cause, scenarios) in summary.gaps() {
            say(format!("{kind} in {}: {cause}", counted(scenarios.len(), "scenario")));
        }
        for waiver in summary.waivers.iter().filter(|waiver| waiver.status.is_stale()) {
            say(format!("warning: the waiver for {}, until {}, is {}", waiver.subject, waiver.expires, waiver.status));
        }
        summary.flaky.iter().for_each(|(scenario, how)| say(format!("flaky: {scenario}: {how}")));
        for rounds in report.scenarios().iter().filter(|rounds| rounds.fails(&report.gate)) {
            let command = &rounds.worst(&report.gate).about.repeat;
            command.iter().for_each(|command| say(format!("to repeat {}: {command}", rounds.name)));
        }
        let time = self.ran.then(|| format!(" in {:.1} s", self.started.elapsed().as_secs_f64()));
        say(summary.tally() + &time.unwrap_or_default());
    }
}
