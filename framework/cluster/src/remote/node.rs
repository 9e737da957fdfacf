//! A node that runs its kubelet under systemd.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use volquake_agent::{Agent, Dial, Multiplexer, Request};

use crate::{Node, faults, poll_until};

/// Servers take minutes to boot.
const BOOT_LIMIT: Duration = Duration::from_mins(15);
const LOG_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Switch {
    Off,
    On,
    Freeze,
    Thaw,
}

#[async_trait]
pub(crate) trait Power: Send + Sync {
    async fn switch(&self, node: &str, switch: Switch) -> Result<()>;

    fn caveat(&self) -> Option<&'static str> {
        None
    }
}

pub(crate) struct RemoteNode {
    name: String,
    link: Arc<Multiplexer>,
    pub kubelet_unit: String,
    pub power: Option<Arc<dyn Power>>,
}

impl RemoteNode {
    pub(crate) fn new(name: &str, dial: Dial) -> Self {
        RemoteNode { name: name.into(), link: Multiplexer::new(dial), kubelet_unit: "kubelet".into(), power: None }
    }

    async fn systemctl(&self, arguments: &[&str]) -> Result<String> {
        self.agent().run(&[&["systemctl"], arguments, &["--", &self.kubelet_unit]].concat(), "").await
    }

    pub(crate) async fn kubelet_runs(&self) -> Result<bool> {
        Ok(self.systemctl(&["show", "--property=MainPID", "--value"]).await?.trim() != "0")
    }

    pub(crate) async fn switch(&self, switch: Switch) -> Result<()> {
        self.power
            .as_ref()
            .with_context(|| format!("{} has no power switch", self.name))?
            .switch(&self.name, switch)
            .await
    }

    pub(crate) async fn answers(&self) -> bool {
        faults::answers(self, faults::ANSWER).await
    }

    pub(crate) async fn wait_for_agent(&self) -> Result<()> {
        poll_until(&format!("{} to boot", self.name), BOOT_LIMIT, || async { self.agent().ask(Request::Ping).await })
            .await
    }
}

#[async_trait]
impl Node for RemoteNode {
    fn name(&self) -> &str {
        &self.name
    }

    fn agent(&self) -> Agent {
        let link = self.link.clone();
        Agent::new(&self.name, move || link.clone().connect())
    }

    fn power_caveat(&self) -> Option<&'static str> {
        self.power.as_ref()?.caveat()
    }

    async fn stop_kubelet(&self, kill: bool) -> Result<()> {
        if kill {
            // One shell does both, so that the stop comes before systemd's restart.
            let script = r#"kill -KILL "$(systemctl show --property=MainPID --value -- "$1" | grep -vx 0)" && systemctl stop -- "$1""#;
            self.agent().run(&["sh", "-c", script, "sh", &self.kubelet_unit], "").await?;
        } else {
            self.systemctl(&["stop"]).await?;
        }
        ensure!(!self.kubelet_runs().await?, "the kubelet of {} still runs", self.name);
        Ok(())
    }

    async fn start_kubelet(&self) -> Result<()> {
        self.systemctl(&["start"]).await.map(drop)
    }

    async fn power_off(&self) -> Result<()> {
        self.switch(Switch::Off).await?;
        // A management controller may answer before the power is gone.
        let silent = || async {
            ensure!(!self.answers().await, "it still answers");
            Ok(())
        };
        poll_until(&format!("{} to lose its power", self.name), Duration::from_secs(60), silent).await?;
        self.link.hang_up();
        Ok(())
    }

    async fn power_on(&self) -> Result<()> {
        self.switch(Switch::On).await?;
        self.wait_for_agent().await
    }

    async fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.switch(if frozen { Switch::Freeze } else { Switch::Thaw }).await
    }
}

/// The kubelet's log, and those of the pods in these namespaces, from each node that answers.
pub(crate) async fn logs(nodes: &[Arc<RemoteNode>], namespaces: &[String]) -> Vec<(String, Vec<u8>)> {
    const PODS: &str = r#"for space; do tail -v -n 2000 /var/log/pods/"$space"_*/*/*.log; done; true"#;
    let fetch = async |node: &RemoteNode, name: &str, argv: Vec<&str>| {
        let text = tokio::time::timeout(LOG_LIMIT, node.agent().run(&argv, "")).await.ok()?.ok()?;
        Some((format!("{}.{name}.log", node.name), text.into_bytes()))
    };
    let all = nodes.iter().flat_map(|node| {
        let pods = ["sh", "-c", PODS, "sh"].into_iter().chain(namespaces.iter().map(String::as_str));
        [
            fetch(node, "kubelet", vec!["journalctl", "--no-pager", "--lines=5000", "--unit", &node.kubelet_unit]),
            fetch(node, "pods", pods.collect()),
        ]
    });
    futures::future::join_all(Vec::from_iter(all)).await.into_iter().flatten().collect()
}
