//! The groups of options that several commands share.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use regex::Regex;
use strum::VariantNames;
use volquake_cluster::{Risk, Timers, remote::Access};
use volquake_reference::Defect;
use volquake_scenario::{Scenario, Selection};

pub use crate::{gating::GateOptions, sharding::ShardOptions};

pub const REPORT_DIR: &str = "volquake-report";

/// Accepts the names of an enum's variants, and lists them in help and in errors.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.to_lowercase().parse::<T>())
}

#[derive(Args, Clone)]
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
    /// By a scenario's name, the words that select it alone.
    pub fn words_for_each(&self) -> HashMap<String, Vec<String>> {
        let one = |name: &String| vec![name.clone()];
        let files =
            self.scenarios.iter().map(|file| (one(file), Selection { scenarios: one(file), ..Selection::default() }));
        let suites = self.suite.iter().map(|suite| {
            (vec!["--suite".into(), suite.clone()], Selection { suites: one(suite), ..Selection::default() })
        });
        let mut all = HashMap::new();
        // A pipe cannot be read again.
        for (words, selection) in
            suites.chain(files).filter(|(words, _)| words.last().is_some_and(|file| Path::new(file).is_file()))
        {
            let found = selection.resolve(None).unwrap_or_default();
            for Scenario { name, .. } in &found {
                let focus = (found.len() > 1).then(|| ["--focus".into(), format!("^{name}( |$)")]);
                all.insert(name.clone(), words.iter().cloned().chain(focus.into_iter().flatten()).collect());
            }
        }
        all
    }

    pub fn resolve(self, default_suite: Option<&str>) -> Result<Vec<Scenario>> {
        Ok(Selection { scenarios: self.scenarios, suites: self.suite, focus: self.focus, skip: self.skip }
            .resolve(default_suite)?)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ProviderName {
    /// Linux namespaces on this machine
    Sandbox,
    /// The real kind and Docker
    Kind,
    /// QEMU guests, each with its own kernel
    Vm,
    /// Your own cluster
    Existing,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ControllerName {
    /// Those of kube-controller-manager
    Kubernetes,
    /// Volquake's own
    Reference,
    /// For `cluster up --driver none`, to run one by hand
    None,
}

/// Which cluster, as far as `cleanup` needs to know too.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct PlaceOptions {
    #[arg(long, default_value = "sandbox", ignore_case = true)]
    pub provider: ProviderName,
    /// kind: use this cluster instead of making one
    #[arg(long, value_name = "NAME")]
    pub kind_cluster: Option<String>,
    /// existing: [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// existing: the cluster's context, or `in-cluster` in a pod. The current one is never assumed
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// existing: SSH logins, power commands and the kubelet's unit and root folder
    #[arg(long, value_name = "FILE")]
    pub nodes: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    #[command(flatten)]
    pub place: PlaceOptions,
    /// A release from 1.29 to 1.34, or a folder of binaries [default: 1.34.3]. kind: the X.Y.Z of an official node image
    #[arg(long, value_name = "VERSION|DIR")]
    pub kubernetes: Option<String>,
    /// Who binds, attaches and protects volumes [default: kubernetes, or reference for one of its defects]
    #[arg(long, ignore_case = true)]
    pub controller: Option<ControllerName>,
    /// Whether Kubernetes notices a lost node, and retries, sooner than it does by default [default: fast]
    #[arg(long, value_parser = one_of::<Timers>(), ignore_case = true)]
    pub timers: Option<Timers>,
    /// Multiplies deadlines, and `fast` timers, for nodes that are this many times slower than usual [default: 1, or 4
    /// for emulated guests]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub slowness: Option<u32>,
    /// sandbox, vm: let the cluster open TCP connections to this network, such as a backend's or a registry's
    #[arg(long, value_name = "CIDR")]
    pub allow_network: Vec<ipnet::Ipv4Net>,
    /// kind: the node image [default: the official one]
    #[arg(long, value_name = "IMAGE", conflicts_with = "kubernetes")]
    pub kind_image: Option<String>,
    /// kind: a cluster configuration
    #[arg(long, value_name = "FILE")]
    pub kind_config: Option<PathBuf>,
    /// vm: a cloud image with cloud-init [default: a small system that is built once]
    #[arg(long, value_name = "FILE")]
    pub vm_image: Option<PathBuf>,
    /// existing: the cluster that volumes migrate to [default: another namespace of the first]
    #[arg(long, value_name = "NAME")]
    pub second_context: Option<String>,
    /// existing: how nodes are reached [default: ssh if --nodes has an `ssh` section, or else pod]
    #[arg(long, value_parser = one_of::<Access>(), ignore_case = true)]
    pub node_access: Option<Access>,
    /// existing: where `volquake images` were pushed
    #[arg(long, value_name = "PREFIX", group = "images")]
    pub registry: Option<String>,
    /// existing: the name of the second of `volquake images`, for a run inside that image
    #[arg(long, value_name = "IMAGE", group = "images")]
    pub own_image: Option<String>,
    /// existing: a Docker config.json with the registry's credentials
    #[arg(long, value_name = "FILE", requires = "images")]
    pub pull_secret: Option<PathBuf>,
    /// A label selector for the nodes that may be disrupted, on a cluster that Volquake did not create
    #[arg(long, value_name = "SELECTOR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub disrupt_nodes: Option<String>,
    /// Risks that you accept on such a cluster
    #[arg(long, value_name = "RISK", value_delimiter = ',', value_parser = one_of::<Risk>(), ignore_case = true, requires = "disrupt_nodes")]
    pub allow: Vec<Risk>,
    /// On such a cluster, a fault undoes itself this many seconds after Volquake's last sign of life
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(15..=3600))]
    pub fault_timer: u64,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Driver")]
pub struct DriverOptions {
    /// An upstream DriverDefinition file, `reference` (the default) or `reference-no-attach`. `cluster up` also takes `none`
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
    /// Recorded in the report. `explore` generates its plans from it [default: random, or the same in every shard]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Where the reports, histories and logs go
    #[arg(long, value_name = "DIR", default_value = REPORT_DIR)]
    pub report_dir: PathBuf,
    /// Leave the clusters running at the end, until `volquake cluster down`. Not for `explore`
    #[arg(long)]
    pub keep: bool,
}
