//! The file of `--nodes`: how to reach the user's nodes, switch their power and find their kubelet.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::Deserialize;
use volquake_scenario::yaml::Source;

use super::{Power, Switch, ssh::Login};
use crate::{host::run_async, user_error};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Inventory {
    pub ssh: Option<Ssh>,
    /// By the node's name in Kubernetes.
    pub nodes: BTreeMap<String, Machine>,
    pub power: Option<PowerCommands>,
    pub kubelet: Kubelet,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Ssh {
    user: Option<String>,
    port: Option<u16>,
    key: Option<PathBuf>,
    sudo: Option<bool>,
    known_hosts: Option<PathBuf>,
    /// `[user@]host[:port]`.
    bastion: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Machine {
    /// `[user@]host[:port]`.
    address: Option<String>,
    power: Option<PowerCommands>,
}

/// Scripts for `sh`, which find the node's name in `VOLQUAKE_NODE`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PowerCommands {
    off: String,
    on: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Kubelet {
    pub unit: String,
    pub root: PathBuf,
}

impl Default for Kubelet {
    fn default() -> Self {
        Kubelet { unit: "kubelet".into(), root: "/var/lib/kubelet".into() }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Splits `[user@]host[:port]`. An IPv6 address needs brackets only if a port follows.
fn split(address: &str) -> Result<(Option<&str>, &str, Option<u16>)> {
    let (user, place) = address.split_once('@').map_or((None, address), |(user, place)| (Some(user), place));
    let bare = place.trim_matches(['[', ']']);
    match place.rsplit_once(':').filter(|_| bare.parse::<std::net::IpAddr>().is_err()) {
        Some((host, port)) => Ok((
            user,
            host.trim_matches(['[', ']']),
            Some(port.parse().map_err(|_| user_error!("{address} has no valid port"))?),
        )),
        None => Ok((user, bare, None)),
    }
}

impl Inventory {
    /// Paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let mut inventory: Inventory = Source::read(path)?.only_document()?.parse()?;
        let (folder, home) = (std::path::absolute(path)?.with_file_name(""), std::env::home_dir().unwrap_or_default());
        for file in inventory.ssh.iter_mut().flat_map(|ssh| [&mut ssh.key, &mut ssh.known_hosts]).flatten() {
            *file = file.strip_prefix("~").map_or_else(|_| folder.join(&*file), |rest| home.join(rest));
        }
        Ok(inventory)
    }

    pub fn has_power(&self) -> bool {
        self.power.is_some() || self.nodes.values().any(|machine| machine.power.is_some())
    }

    pub(super) fn power_of(&self, node: &str) -> Result<&PowerCommands> {
        let commands = self.nodes.get(node).and_then(|machine| machine.power.as_ref()).or(self.power.as_ref());
        commands.ok_or_else(|| user_error!("--nodes gives no power commands for {node}"))
    }

    /// The file comes first, then upstream's `KUBE_SSH_*` variables. `known` is the Node object's address.
    pub(super) fn login(&self, node: &str, known: Option<&str>) -> Result<Login> {
        let ssh = self.ssh.clone().unwrap_or_default();
        let own_files = std::env::home_dir().unwrap_or_default().join(".ssh");
        let key = (ssh.key.or_else(|| variable("KUBE_SSH_KEY_PATH").map(PathBuf::from)))
            .or_else(|| Some(own_files.join(variable("KUBE_SSH_KEY")?)));
        let default_user =
            ssh.user.or_else(|| variable("KUBE_SSH_USER")).or_else(|| variable("USER")).unwrap_or("root".into());
        let login = |address: &str, port: Option<u16>| {
            let (user, host, own_port) = split(address)?;
            let user = user.unwrap_or(&default_user).to_owned();
            anyhow::Ok(Login {
                host: host.into(),
                port: own_port.or(port).unwrap_or(22),
                sudo: ssh.sudo.unwrap_or(user != "root"),
                user,
                key: key.clone(),
                known_hosts: ssh.known_hosts.clone().unwrap_or(own_files.join("known_hosts")),
                bastion: None,
            })
        };
        let address = self.nodes.get(node).and_then(|machine| machine.address.as_deref()).or(known);
        let bastion = ssh
            .bastion
            .clone()
            .or_else(|| variable("KUBE_SSH_BASTION"))
            .map(|bastion| login(&bastion, None).map(Box::new));
        Ok(Login {
            bastion: bastion.transpose()?,
            ..login(address.with_context(|| format!("{node} has no address"))?, ssh.port)?
        })
    }
}

#[async_trait]
impl Power for Inventory {
    async fn switch(&self, node: &str, switch: Switch) -> Result<()> {
        let commands = self.power_of(node)?;
        anyhow::ensure!(matches!(switch, Switch::Off | Switch::On), "a node of yours cannot be frozen");
        // The script may hold a password, and an error shows a command's arguments.
        let mut command = Command::new("sh");
        command.args(["-c", r#"eval "$VOLQUAKE_POWER_COMMAND""#]).env("VOLQUAKE_NODE", node);
        command.env("VOLQUAKE_POWER_COMMAND", if switch == Switch::Off { &commands.off } else { &commands.on });
        let ran = tokio::time::timeout(std::time::Duration::from_mins(10), run_async(command)).await;
        ran.context("it ran for 10 minutes")
            .flatten()
            .map(drop)
            .with_context(|| format!("the power command for {node} failed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_have_a_user_and_a_port() {
        assert_eq!(split("me@host:2222").unwrap(), (Some("me"), "host", Some(2222)));
        assert_eq!(split("fd00::1").unwrap(), (None, "fd00::1", None));
        assert_eq!(split("[fd00::1]:22").unwrap(), (None, "fd00::1", Some(22)));
        assert!(split("host:ssh").is_err());
    }

    #[test]
    fn a_nodes_own_entry_comes_before_the_common_one() {
        let text = "ssh: {user: ops, port: 2200, bastion: jump@gate}\nnodes:\n  n1: {address: 'root@alpha:22'}";
        let inventory: Inventory = Source::new("n.yaml", text).only_document().unwrap().parse().unwrap();
        let [own, common] = ["n1", "n2"].map(|node| inventory.login(node, Some("beta")).unwrap());
        assert_eq!((own.to_string(), own.sudo), ("root@alpha:22".into(), false));
        assert_eq!((common.to_string(), common.sudo), ("ops@beta:2200".into(), true));
        assert_eq!(common.bastion.unwrap().to_string(), "jump@gate:22");
    }
}
