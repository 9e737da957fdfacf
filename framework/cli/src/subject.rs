//! From the driver options to a driver under test. Only here does the reference driver differ from a vendor's.

use std::path::Path;

use anyhow::Result;
use volquake_cluster::{
    Backend,
    controller::StorageController,
    host::{Cache, Requirement},
    install::{Manifests, Sources},
    user_error,
};
use volquake_reference::{
    Defect,
    deploy::{Deployment, STORE_PORT, TOOLS},
};
use volquake_runner::Subject;
use volquake_scenario::{DriverDefinition, yaml::Source};

use crate::{options::DriverOptions, target::Target};

pub fn reference_controller(defect: Option<Defect>) -> StorageController {
    let deployment = Deployment::new(true, defect);
    StorageController::Other { arguments: deployment.controller_arguments(), env: vec![deployment.defect_variable()] }
}

/// A driver whose files have been read. The reference driver's manifests wait for the name of its image.
pub enum Driver {
    Reference(Deployment),
    Vendor(Box<DriverDefinition>, Manifests),
}

impl Driver {
    pub fn reference(attach: bool, defect: Option<Defect>) -> Self {
        Driver::Reference(Deployment::new(attach, defect))
    }

    pub fn load(options: &DriverOptions, target: &Target) -> Result<Self> {
        if let Some(archive) = options.image.iter().find(|archive| !archive.is_file()) {
            return Err(user_error!("--image {}: there is no such file", archive.display()));
        }
        target.controller(options.defect)?;
        let foreign = target.options.place.is_foreign();
        if foreign && !(options.install.is_empty() && options.image.is_empty()) {
            return Err(user_error!(
                "--install and --image are for a cluster that Volquake creates. On yours, install the driver first"
            ));
        }
        let file = options.driver.as_deref().unwrap_or(Path::new("reference"));
        if let Some(name @ ("reference" | "reference-no-attach")) = file.to_str() {
            return match options.install.is_empty() {
                true => Ok(Driver::reference(name == "reference", options.defect)),
                false => Err(user_error!("--install needs --driver, the definition of the driver that it installs")),
            };
        }
        if options.defect.is_some_and(|defect| !defect.is_in_controller()) {
            return Err(user_error!("--defect works only on the reference driver, and --driver names another"));
        }
        let definition = DriverDefinition::parse(&Source::read(file)?)?;
        definition.warnings.iter().for_each(|warning| eprintln!("warning: {}", volquake_report::printable(warning)));
        if options.install.is_empty() && !foreign {
            return Err(user_error!(
                "a new cluster has no driver: give --install its manifests, and --image its images"
            ));
        }
        let kubernetes = target.version()?;
        let namespace = options.namespace.as_deref().unwrap_or("default");
        let mut manifests = Manifests::read(
            &Sources { paths: &options.install, helm_values: &options.values, namespace, kubernetes },
            &Cache::open(),
        )?;
        if !options.image.is_empty() {
            manifests.prefer_local_images();
        }
        Ok(Driver::Vendor(Box::new(definition), manifests))
    }

    pub fn definition(&self) -> Result<DriverDefinition> {
        match self {
            Driver::Reference(deployment) => {
                Ok(DriverDefinition::parse(&Source::new("reference.yaml", deployment.definition()))?)
            }
            Driver::Vendor(definition, _) => Ok((**definition).clone()),
        }
    }

    /// The host's programs that go into the driver's image, each with its package.
    pub fn tools(&self) -> &'static [(&'static str, &'static str)] {
        if matches!(self, Driver::Reference(_)) { &TOOLS } else { &[] }
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        self.tools().iter().map(|(name, package)| Requirement::tool(name, package)).collect()
    }

    pub fn subject(&self, image: &str, kubelet_root: &str, controller: StorageController) -> Result<Subject> {
        if matches!(controller, StorageController::None) {
            return Err(user_error!("--controller none is only for `cluster up --driver none`"));
        }
        let definition = self.definition()?;
        Ok(match self {
            Driver::Vendor(_, manifests) => {
                Subject { definition, manifests: manifests.clone(), backend: None, controller }
            }
            Driver::Reference(deployment) => {
                let objects =
                    Source::new("the reference driver's manifests", &deployment.manifests(image, kubelet_root))
                        .objects()?;
                let backend = Backend {
                    arguments: deployment.store_arguments(),
                    env: deployment.environment(),
                    port: STORE_PORT,
                };
                Subject {
                    definition,
                    manifests: Manifests { objects, namespace: "volquake-reference".into() },
                    backend: Some(backend),
                    controller,
                }
            }
        })
    }
}
