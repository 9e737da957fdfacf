//! From the cluster options to a provider.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use volquake_cluster::{
    Consent, Provider, Timers,
    controller::StorageController,
    existing::{Contexts, Existing},
    host::{Cache, Estate, Requirement, require, sandbox_requirements},
    image::Images,
    kind::{self, Kind},
    remote::{self, Access, Inventory},
    sandbox::{self, DEFAULT_VERSION, Release, Sandbox},
    user_error,
    vm::{self, Guests},
};
use volquake_reference::Defect;
use volquake_scenario::{Capability, yaml::Source};

use crate::options::{ClusterOptions, ControllerName, PlaceOptions, ProviderName};

/// Cluster options that fit together, with their files read.
pub struct Target<'a> {
    pub options: &'a ClusterOptions,
    remote: remote::Options,
    kind_config: Option<serde_json::Value>,
}

/// Makes the provider, once a run has its folder and its images.
pub type Maker<'a> = Box<dyn FnOnce(&Arc<Estate>, &Images) -> Result<Arc<dyn Provider>> + 'a>;

/// Fails on the first option that was given but does not apply.
fn refuse_strays(provider: ProviderName, options: &[(&str, bool, bool)]) -> Result<()> {
    let stray = options.iter().find(|(_, given, applies)| *given && !applies);
    stray.map_or(Ok(()), |(name, ..)| {
        Err(user_error!("--{name} does not apply to this cluster (--provider {provider})"))
    })
}

impl PlaceOptions {
    /// Whether the cluster is one that Volquake does not create.
    pub fn is_foreign(&self) -> bool {
        self.provider == ProviderName::Existing || self.kind_cluster.is_some()
    }

    /// What reaching the nodes takes, with no consent to disrupt any.
    pub fn remote_options(&self) -> Result<remote::Options> {
        let existing = self.provider == ProviderName::Existing;
        let given = [
            ("kind-cluster", self.kind_cluster.is_some(), self.provider == ProviderName::Kind),
            ("kubeconfig", self.kubeconfig.is_some(), existing),
            ("context", self.context.is_some(), existing),
            ("nodes", self.nodes.is_some(), existing),
        ];
        refuse_strays(self.provider, &given)?;
        if existing && self.context.is_none() {
            return Err(user_error!(
                "--provider existing needs --context. The current context is never assumed, since scenarios break nodes"
            ));
        }
        let inventory = self.nodes.as_deref().map(Inventory::read).transpose()?.unwrap_or_default();
        Ok(remote::Options {
            access: if inventory.ssh.is_some() { Access::Ssh } else { Access::Pod },
            inventory,
            consent: self.is_foreign().then(Consent::default),
            image: String::new(),
            pull_secret: None,
            fault_timer: Duration::ZERO,
            slowness: 1,
        })
    }
}

impl<'a> Target<'a> {
    pub fn new(options: &'a ClusterOptions) -> Result<Self> {
        let (provider, foreign) = (options.place.provider, options.place.is_foreign());
        let (existing, new_kind) = (provider == ProviderName::Existing, provider == ProviderName::Kind && !foreign);
        let mut remote = options.place.remote_options()?;
        let given = [
            ("kubernetes", options.kubernetes.is_some(), !foreign),
            ("controller", options.controller.is_some_and(|name| name != ControllerName::Kubernetes), !foreign),
            ("timers", options.timers.is_some(), !foreign),
            ("allow-network", !options.allow_network.is_empty(), !foreign && !new_kind),
            ("kind-image", options.kind_image.is_some(), new_kind),
            ("kind-config", options.kind_config.is_some(), new_kind),
            ("vm-image", options.vm_image.is_some(), provider == ProviderName::Vm),
            ("second-context", options.second_context.is_some(), existing),
            ("node-access", options.node_access.is_some(), existing),
            ("own-image", options.own_image.is_some(), existing),
            ("registry", options.registry.is_some(), existing),
            ("disrupt-nodes", options.disrupt_nodes.is_some(), foreign),
        ];
        refuse_strays(provider, &given)?;
        if let Some(image) = options.vm_image.as_ref().filter(|image| !image.is_file()) {
            return Err(user_error!("--vm-image {}: there is no such file", image.display()));
        }
        remote.access = options.node_access.unwrap_or(remote.access);
        remote.consent =
            foreign.then(|| Consent { nodes: options.disrupt_nodes.clone(), risks: options.allow.clone() });
        remote.pull_secret =
            options.pull_secret.as_deref().map(Source::read).transpose()?.map(|file| file.text.to_string());
        remote.slowness = options.slowness.unwrap_or(1);
        remote.fault_timer = Duration::from_secs(options.fault_timer);
        let kind_config = options
            .kind_config
            .as_deref()
            .map(|path| Source::read(path)?.only_document())
            .transpose()?
            .map(|file| file.value);
        if kind_config.as_ref().is_some_and(|config| config["kind"] != "Cluster") {
            return Err(user_error!("--kind-config: the file is not of kind Cluster"));
        }
        let target = Target { options, remote, kind_config };
        target.version()?;
        Ok(target)
    }

    fn wanted(&self) -> &str {
        self.options.kubernetes.as_deref().unwrap_or(DEFAULT_VERSION)
    }

    /// The release, as far as the options tell.
    pub fn version(&self) -> Result<&str> {
        if self.options.place.provider != ProviderName::Kind {
            return Ok(Release::resolve(self.wanted())?.unwrap_or(DEFAULT_VERSION));
        }
        let version = self.wanted().trim_start_matches('v');
        let is_release =
            version.split('.').count() == 3 && version.split('.').all(|number| number.parse::<u32>().is_ok());
        if is_release {
            Ok(version)
        } else {
            Err(user_error!("for kind, --kubernetes is the version of an official node image, such as 1.34.3"))
        }
    }

    fn timers(&self) -> Timers {
        self.options.timers.unwrap_or(Timers::Fast)
    }

    /// A defect of the reference controller implies that controller.
    pub fn controller(&self, defect: Option<Defect>) -> Result<StorageController> {
        let implied = defect.filter(|defect| defect.is_in_controller());
        match (self.options.controller, implied) {
            (_, Some(defect))
                if self.options.place.is_foreign()
                    || self.options.controller.is_some_and(|name| name != ControllerName::Reference) =>
            {
                Err(user_error!("the defect {defect} needs --controller reference, on a cluster that Volquake creates"))
            }
            (Some(ControllerName::Reference), _) | (_, Some(_)) => Ok(crate::subject::reference_controller(implied)),
            (Some(ControllerName::None), _) => Ok(StorageController::None),
            _ => Ok(StorageController::Kubernetes),
        }
    }

    /// Why the provider lacks a capability, if it does.
    pub fn lacks(&self) -> impl Fn(Capability) -> Option<String> + Send + Sync + use<> {
        let (provider, remote) = (self.options.place.provider, self.remote.clone());
        move |capability| match provider {
            _ if capability == Capability::GracefulShutdown => {
                (provider != ProviderName::Vm).then(|| "only the vm provider sets its nodes up for it".into())
            }
            ProviderName::Sandbox | ProviderName::Kind if capability == Capability::SysResource => {
                let has = rustix::thread::capability_is_in_bounding_set(rustix::thread::CapabilitySet::SYS_RESOURCE)
                    .unwrap_or(true);
                (!has).then(|| {
                    "this machine lacks CAP_SYS_RESOURCE, without which ext4 cannot grow while it is mounted".into()
                })
            }
            ProviderName::Sandbox | ProviderName::Vm => None,
            ProviderName::Kind | ProviderName::Existing => remote.lacks(capability, provider == ProviderName::Kind),
        }
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        match self.options.place.provider {
            ProviderName::Sandbox => sandbox_requirements(),
            ProviderName::Vm => {
                sandbox_requirements().into_iter().chain(vm::requirements(self.options.vm_image.is_some())).collect()
            }
            ProviderName::Kind => kind::requirements(),
            ProviderName::Existing => Vec::new(),
        }
    }

    /// A sandbox mostly waits, so there can be more of them than cores, if each has enough cases to repay its boot. The
    /// other kinds of cluster keep cores busy.
    pub fn default_jobs(&self, cases: usize) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, std::num::NonZeroUsize::get);
        let (by_cores, gibibytes) = if self.options.place.provider == ProviderName::Sandbox {
            ((cases / 2).clamp(cores + 1, 2 * cores), 2)
        } else {
            (cores / 3, 6)
        };
        by_cores.min((volquake_cluster::host::available_memory() >> 30) as usize / gibibytes).clamp(1, 8)
    }

    /// Downloads and builds what the provider needs, and adds what the report should say of it to `tested`.
    pub fn prepare(
        &self,
        archives: Vec<PathBuf>,
        volumes: usize,
        tested: &mut BTreeMap<String, String>,
    ) -> Result<Maker<'_>> {
        let (options, cache, timers) = (self.options, Cache::open(), self.timers());
        let mut note = |key: &str, value: &dyn ToString| tested.insert(key.into(), value.to_string());
        note("provider", &options.place.provider);
        note("timers", if options.place.is_foreign() { &"unchanged" } else { &timers });
        let remote = |images: &Images| remote::Options { image: images.agent.clone(), ..self.remote.clone() };
        Ok(match options.place.provider {
            provider @ (ProviderName::Sandbox | ProviderName::Vm) => {
                let release = Release::fetch(self.wanted(), &cache)?;
                if release.needs_iptables() && provider == ProviderName::Sandbox {
                    require(&[Requirement::tool("iptables", "iptables")])?;
                }
                let guests = (provider == ProviderName::Vm)
                    .then(|| Guests::new(options.vm_image.as_deref(), &cache))
                    .transpose()?;
                note("kubernetes", &release.version);
                guests.as_ref().map(|guests| note("provider", &format!("vm ({})", guests.accelerator())));
                let slowness = options.slowness.or(guests.as_ref().map(Guests::slowness)).unwrap_or(1);
                let allowed = options.allow_network.iter().map(ipnet::Ipv4Net::trunc).collect();
                Box::new(move |estate, images| {
                    let mut settings = sandbox::Settings {
                        estate: estate.clone(),
                        release,
                        timers,
                        slowness,
                        images: images.clone(),
                        archives,
                        allowed,
                        volumes,
                        guests: None,
                    };
                    settings.guests = guests.map(|guests| guests.with_programs(&settings)).transpose()?;
                    Ok(Arc::new(Sandbox::new(settings)))
                })
            }
            ProviderName::Kind => {
                let official = options
                    .kubernetes
                    .as_ref()
                    .map(|_| self.version().map(|version| format!("kindest/node:v{version}")))
                    .transpose()?;
                let (program, image) = (kind::program(&cache)?, options.kind_image.clone().or(official));
                Box::new(move |estate, images| {
                    let archives = [images.archive.clone()].into_iter().chain(archives).collect();
                    let settings = kind::Settings {
                        program,
                        image,
                        config: self.kind_config.clone(),
                        adopt: options.place.kind_cluster.clone(),
                        timers,
                        slowness: self.remote.slowness,
                        archives,
                    };
                    Ok(Arc::new(Kind { estate: estate.clone(), settings, options: remote(images) }))
                })
            }
            ProviderName::Existing => {
                let PlaceOptions { kubeconfig, context, nodes, .. } = &options.place;
                let contexts = Contexts {
                    kubeconfig: kubeconfig.clone(),
                    first: context.clone().unwrap_or_default(),
                    second: options.second_context.clone(),
                    nodes: nodes.clone(),
                };
                Box::new(move |estate, images| {
                    Ok(Arc::new(Existing { estate: estate.clone(), contexts, options: remote(images) }))
                })
            }
        })
    }

    pub fn kubelet_root(&self) -> String {
        self.remote.inventory.kubelet.root.to_string_lossy().into_owned()
    }
}
