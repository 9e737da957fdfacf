//! `volquake new`, `schema` and `completions`, which help with writing files and commands.

use std::{
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::{Args, CommandFactory, ValueEnum};
use schemars::generate::SchemaSettings;
use volquake_cluster::user_error;
use volquake_report::WaiverFile;
use volquake_scenario::{
    Scenario, Suite,
    yaml::{self, Source},
};

use crate::{emit, say};

const TEMPLATE: &str = include_str!("template.yaml");
const SCHEMA_FILE: &str = "volquake-scenario.schema.json";

#[derive(Clone, Copy, ValueEnum)]
enum FileKind {
    Scenario,
    Suite,
    Waivers,
}

impl FileKind {
    fn schema(self) -> String {
        // Editors' YAML support knows this draft best.
        let generator = SchemaSettings::draft07().into_generator();
        let schema = match self {
            FileKind::Scenario => generator.into_root_schema_for::<Scenario>(),
            FileKind::Suite => generator.into_root_schema_for::<Suite>(),
            FileKind::Waivers => generator.into_root_schema_for::<WaiverFile>(),
        };
        serde_json::to_string_pretty(&schema).expect("a schema is plain data") + "\n"
    }
}

#[derive(Args)]
pub struct Schema {
    #[arg(default_value = "scenario", ignore_case = true)]
    kind: FileKind,
}

impl Schema {
    pub fn run(self) -> Result<u8> {
        emit(self.kind.schema());
        Ok(0)
    }
}

#[derive(Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Command::command(), "volquake", &mut script);
        emit(script);
        Ok(0)
    }
}

#[derive(Args)]
pub struct New {
    /// The file to make. `.yaml` is added if it has no such ending
    #[arg(value_name = "NAME|FILE")]
    file: PathBuf,
    /// Start from a copy of this scenario instead
    #[arg(long, value_name = "SCENARIO|FILE")]
    from: Option<String>,
}

/// Never replaces a file.
fn create(path: &Path, text: &str) -> std::io::Result<()> {
    fs_err::OpenOptions::new().write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}

impl New {
    pub fn run(self) -> Result<u8> {
        let path = if yaml::has_extension(&self.file) { self.file } else { self.file.with_added_extension("yaml") };
        let body = self.from.as_deref().map_or_else(|| Ok(Source::new("", TEMPLATE)), Scenario::source)?.text;
        let text = format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{body}");
        // The file's name is the scenario's, so it must be one.
        Scenario::parse_all(&Source::new(&path.to_string_lossy(), &text))?;
        create(&path, &text).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => user_error!("{} exists, and was left as it is", path.display()),
            _ => user_error!("{error}"),
        })?;
        let schema = path.with_file_name(SCHEMA_FILE);
        if !schema.exists() {
            create(&schema, &FileKind::Scenario.schema())?;
        }
        say(format_args!(
            "wrote {0}, with {SCHEMA_FILE} beside it for your editor\nrun it: sudo volquake run {0}",
            path.display()
        ));
        Ok(0)
    }
}
