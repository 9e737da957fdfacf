//! From the exit code's options to a gate.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use strum::IntoEnumIterator;
use volquake_cluster::user_error;
use volquake_history::Rule;
use volquake_report::{Gate, Report, WaiverFile, printable};
use volquake_scenario::{Capability, Scenario, suggestion, yaml::Source};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scope {
    /// Every finding fails the run
    All,
    /// Only findings that may be the driver's fault do
    Driver,
}

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Exit code")]
pub struct GateOptions {
    /// Fail on a `known` result too
    #[arg(long)]
    strict: bool,
    /// Which findings count [default: all]
    #[arg(long, ignore_case = true)]
    gate: Option<Scope>,
    /// Fail if this capability is missing, this rule is not checked or this scenario is skipped, wholly or in part
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    require: Vec<String>,
    /// Failures to let through, each with a reason and a last day
    #[arg(long, value_name = "FILE")]
    waivers: Vec<PathBuf>,
}

fn today() -> Option<jiff::civil::Date> {
    Some(jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date())
}

impl GateOptions {
    /// The gate of a run of these scenarios.
    pub fn resolve<'a>(self, scenarios: impl Iterator<Item = &'a str>) -> Result<Gate> {
        let scenarios = Vec::from_iter(scenarios.map(String::from));
        let known: Vec<String> = (Capability::iter().map(|name| name.to_string()))
            .chain(Rule::iter().map(|name| name.to_string()))
            .chain(scenarios.clone())
            .collect();
        let mut required = Vec::from_iter(self.require.iter().map(|name| name.trim().to_lowercase()));
        if let Some(name) = required.iter().find(|name| !known.contains(name)) {
            let hint = suggestion(name, known.iter().map(String::as_str));
            return Err(user_error!("--require {name} names no capability, rule or selected scenario{hint}"));
        }
        required.sort();
        required.dedup();

        let mut waivers = Vec::new();
        for path in &self.waivers {
            waivers.extend(WaiverFile::parse(&Source::read(path)?)?);
        }
        // One file can serve runs of several selections, so a name that this one lacks is no error.
        let built_in = if waivers.is_empty() { Vec::new() } else { Scenario::built_in()? };
        let names = Vec::from_iter(built_in.into_iter().map(|scenario| scenario.name).chain(scenarios));
        for name in waivers.iter().filter_map(|waiver| waiver.scenario.as_ref()).filter(|name| !names.contains(name)) {
            let hint = suggestion(name, names.iter().map(String::as_str));
            eprintln!("warning: a waiver names `{}`, which is neither built in nor selected{hint}", printable(name));
        }
        let driver_only = self.gate == Some(Scope::Driver);
        Ok(Gate { strict: self.strict, driver_only, required, waivers, today: today() })
    }

    /// The gate for a saved report: its own as of today, unless any option is given.
    pub fn resolve_for(self, report: &Report) -> Result<Gate> {
        match self == GateOptions::default() {
            true => Ok(Gate { today: today(), ..report.gate.clone() }),
            false => self.resolve(report.results.iter().map(|result| result.base_name())),
        }
    }
}
