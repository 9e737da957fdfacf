//! What is under test: a driver, as a vendor hands it over, and a storage controller.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;
use volquake_cluster::{
    Backend, BackendAddress, Undo, controller::StorageController, host::within, install::Manifests,
};
use volquake_scenario::{DriverDefinition, HostCommand};

/// In manifests and in the environment of the definition's commands, the backend's address.
const BACKEND_VARIABLE: &str = "VOLQUAKE_BACKEND";
const COMMAND_LIMIT: Duration = Duration::from_secs(120);

pub struct Subject {
    pub definition: DriverDefinition,
    /// Empty if the cluster already has the driver.
    pub manifests: Manifests,
    pub backend: Option<Backend>,
    pub controller: StorageController,
}

/// A subject is equal only to itself.
impl PartialEq for Subject {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// One of the definition's commands, as a clean-up can run it once the runner is gone.
pub(crate) fn for_clean_up(command: &HostCommand, kubeconfig: &std::path::Path) -> Undo {
    let setting =
        ["env".into(), format!("--chdir={}", command.folder.display()), format!("KUBECONFIG={}", kubeconfig.display())];
    // What it prints may hold a secret, and by then nothing knows the secrets.
    let quietly = ["sh", "-c", r#""$@" 2>/dev/null || ! echo "the Stop command of a hook failed" >&2"#, "sh"];
    Undo::Command([setting.as_slice(), &quietly.map(String::from), &within(COMMAND_LIMIT, &command.argv)].concat())
}

impl Subject {
    pub(crate) fn manifests_for(&self, backend: Option<BackendAddress>) -> Result<Manifests> {
        let Some(backend) = backend else { return Ok(self.manifests.clone()) };
        let text = serde_json::to_string(&self.manifests.objects)?;
        let objects =
            serde_json::from_str(&text.replace(&format!("${{{BACKEND_VARIABLE}}}"), &backend.from_nodes.to_string()))?;
        Ok(Manifests { objects, namespace: self.manifests.namespace.clone() })
    }

    /// Runs one of the definition's commands, and returns its output.
    pub(crate) async fn run(
        &self,
        command: &HostCommand,
        backend: Option<BackendAddress>,
        kubeconfig: &std::path::Path,
    ) -> Result<String> {
        let name = &command.argv[0];
        let mut process = Command::new(if name == "volquake" { "/proc/self/exe" } else { name });
        process.args(&command.argv[1..]).current_dir(&command.folder).env("KUBECONFIG", kubeconfig);
        process.envs(self.backend.iter().flat_map(|backend| backend.env.clone()));
        process.envs(backend.map(|backend| (BACKEND_VARIABLE, backend.from_host.to_string())));
        let output =
            tokio::time::timeout(COMMAND_LIMIT, process.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        // Its arguments may hold a secret, so an error names only the program.
        let output = output
            .with_context(|| format!("{name} ran for {COMMAND_LIMIT:?}"))?
            .with_context(|| format!("cannot run {name}"))?;
        ensure!(
            output.status.success(),
            "{name} ended with {}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
