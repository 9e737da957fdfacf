//! The groups of options that several commands share.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use regex::Regex;
use strum::{IntoEnumIterator, VariantNames};
use volquake_cluster::{Timers, sandbox::DEFAULT_VERSION, user_error};
use volquake_history::Rule;
use volquake_reference::Defect;
use volquake_report::Gate;
use volquake_scenario::{Capability, Scenario, Selection, suggestion};

/// Accepts the names of an enum's variants, and lists them in help and in errors.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.to_lowercase().parse::<T>())
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionOptions {
    /// Names of built-in scenarios, or scenario files
    #[arg(value_name = "SCENARIO|FILE")]
    scenarios: Vec<String>,
    /// A built-in suite, or a suite file
    #[arg(long, value_name = "NAME|FILE")]
    suite: Vec<String>,
    /// Only scenarios whose name, with its [Tags], matches
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,
    /// No scenario whose name, with its [Tags], matches
    #[arg(long, value_name = "REGEX")]
    skip: Option<Regex>,
}

impl SelectionOptions {
    pub fn resolve(self, default_suite: Option<&str>) -> Result<Vec<Scenario>> {
        Ok(Selection { scenarios: self.scenarios, suites: self.suite, focus: self.focus, skip: self.skip }.resolve(default_suite)?)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ProviderName {
    /// Linux namespaces on this machine
    Sandbox,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    #[arg(long, default_value = "sandbox", ignore_case = true)]
    pub provider: ProviderName,
    /// A release from 1.29 to 1.34, or a folder of binaries
    #[arg(long, value_name = "VERSION|DIR", default_value = DEFAULT_VERSION)]
    pub kubernetes: String,
    /// Whether Kubernetes notices a lost node, and retries, sooner than it does by default
    #[arg(long, default_value = "fast", value_parser = one_of::<Timers>(), ignore_case = true)]
    pub timers: Timers,
    /// Let the sandbox open TCP connections to this network, such as a backend's or a registry's
    #[arg(long, value_name = "CIDR")]
    pub allow_network: Vec<ipnet::Ipv4Net>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Driver")]
pub struct DriverOptions {
    /// An upstream DriverDefinition file, or `reference` (the default), or `reference-no-attach`
    #[arg(long, value_name = "FILE")]
    pub driver: Option<PathBuf>,
    /// The driver's manifests: a file, a folder, a kustomization or a Helm chart
    #[arg(long, value_name = "PATH")]
    pub install: Vec<PathBuf>,
    /// Values for a Helm chart
    #[arg(long, value_name = "FILE", requires = "install")]
    pub values: Vec<PathBuf>,
    /// The namespace for the driver's objects that name none [default: default]
    #[arg(long, value_name = "NAME", requires = "install")]
    pub namespace: Option<String>,
    /// An image archive, as `docker save` writes, for every node to import
    #[arg(long, value_name = "ARCHIVE")]
    pub image: Vec<PathBuf>,
    /// Switch a bug on in the reference implementation
    #[arg(long, value_name = "NAME", value_parser = one_of::<Defect>(), ignore_case = true, hide_possible_values = true)]
    pub defect: Option<Defect>,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct RunOptions {
    /// How many clusters run side by side [default: by the cores and the free memory]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Recorded in the report [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[arg(long, value_name = "DIR", default_value = "volquake-report")]
    pub report_dir: PathBuf,
    /// Leave the clusters running at the end, until `volquake cluster down`
    #[arg(long)]
    pub keep: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scope {
    /// Every finding fails the run
    All,
    /// Findings that blame Kubernetes do not
    Driver,
}

#[derive(Args)]
#[command(next_help_heading = "Exit code")]
pub struct GateOptions {
    /// Fail on a `known` result too
    #[arg(long)]
    strict: bool,
    #[arg(long, default_value = "all", ignore_case = true)]
    gate: Scope,
    /// Fail if this capability is missing, this rule is not checked or this scenario is skipped
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    require: Vec<String>,
}

impl GateOptions {
    pub fn resolve<'a>(self, scenarios: impl Iterator<Item = &'a String>) -> Result<Gate> {
        let known: Vec<String> = (Capability::iter().map(|name| name.to_string())).chain(Rule::iter().map(|name| name.to_string())).chain(scenarios.cloned()).collect();
        if let Some(name) = self.require.iter().find(|name| !known.contains(&name.to_lowercase())) {
            let hint = suggestion(name, known.iter().map(String::as_str));
            return Err(user_error!("--require {name} names no capability, rule or selected scenario{hint}"));
        }
        Ok(Gate { strict: self.strict, driver_only: self.gate == Scope::Driver, required: self.require })
    }
}
