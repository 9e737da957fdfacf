//! `volquake list` and `volquake validate`, which only read files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::json;
use volquake_report::{WaiverFile, printable};
use volquake_scenario::{DriverDefinition, InputError, Scenario, Suite, yaml::Source};

use crate::{
    EXIT_USAGE, emit,
    options::{SelectionOptions, ShardOptions},
    say,
};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
pub struct List {
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    sharding: ShardOptions,
}

impl List {
    pub fn run(self) -> Result<u8> {
        let scenarios = self.sharding.take(&self.selection.resolve(None)?)?;
        match self.format {
            Format::Text => {
                let width = scenarios.iter().map(|scenario| scenario.full_name().len()).max().unwrap_or(0).min(80);
                scenarios
                    .iter()
                    .for_each(|scenario| say(format_args!("{:width$}  {}", scenario.full_name(), scenario.title)));
            }
            Format::Json => {
                let entry = |scenario: &Scenario| json!({"name": scenario.name, "tags": scenario.tags, "title": scenario.title, "needs": scenario.all_needs(), "expected_seconds": scenario.expected_seconds().round()});
                emit(format!("{:#}\n", json!(Vec::from_iter(scenarios.iter().map(entry)))));
            }
            Format::Markdown => emit(volquake_report::scenario_list(&scenarios)),
        }
        Ok(0)
    }
}

#[derive(Args)]
pub struct Validate {
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

/// Tells the kind of file by its keys, and describes what it holds.
fn validate(path: &Path) -> Result<String, InputError> {
    let source = Source::read(path)?;
    let has = |keys: &[&str]| {
        source.documents().map(|all| all.iter().any(|document| keys.iter().any(|key| document.has(key))))
    };
    // A template is not YAML, so only its text can show what it was meant to be.
    if has(&["DriverInfo", "StorageClass"]).unwrap_or_else(|_| source.text.contains("DriverInfo")) {
        let definition = DriverDefinition::parse(&source)?;
        definition.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
        return Ok(format!("the definition of driver {}", definition.name));
    }
    if has(&["waivers"])? {
        return Ok(format!("waivers: {}", WaiverFile::parse(&source)?.len()));
    }
    let names =
        |scenarios: Vec<Scenario>| Vec::from_iter(scenarios.into_iter().map(|scenario| scenario.name)).join(", ");
    let is_suite = has(&["scenarios", "suites", "skip-tags"])?
        || has(&["tags"])? && !has(&["steps", "step", "why", "links", "needs", "name"])?;
    if is_suite && !has(&["steps"])? {
        Ok(format!("a suite of {}", names(Suite::expand(&source)?)))
    } else {
        Ok(format!("scenario {}", names(Scenario::parse_all(&source)?)))
    }
}

impl Validate {
    pub fn run(self) -> Result<u8> {
        let mut code = 0;
        for path in &self.files {
            match validate(path) {
                Ok(contents) => say(format_args!("{}: ok, {contents}", path.display())),
                Err(error) => {
                    eprintln!("error: {}", printable(&error.to_string()));
                    code = EXIT_USAGE;
                }
            }
        }
        Ok(code)
    }
}
