//! Faults that need nothing of a node but its agent. Each checks that it took effect.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, api::Patch};
use serde_json::json;
use volquake_agent::Request;
use volquake_scenario::Link;

use crate::{Node, poll_until};

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// A node that is up answers within this time.
pub(crate) const ANSWER: Duration = Duration::from_secs(2);

fn table(link: Link) -> String {
    format!("inet volquake-{link}")
}

/// Drops packets without an answer, in both directions. Traffic inside the node goes on.
///
/// Storage is whatever is not the API server, so the cut also works for a backend whose address we do not know.
pub async fn cut(node: &dyn Node, link: Link, api: &[SocketAddr]) -> Result<()> {
    let (agent, first) = (node.agent(), api[0]);
    let route = agent.run(&["ip", "route", "get", &first.ip().to_string()], "").await?;
    let uplink =
        route.split_whitespace().skip_while(|word| *word != "dev").nth(1).context("no route to the API server")?;
    ensure!(uplink != "lo", "{} runs the API server, so it cannot be cut off", node.name());
    // Storage often has a network of its own. A card has no kind, and pods' links and tunnels have other kinds.
    let links: Vec<serde_json::Value> =
        serde_json::from_str(&agent.run(&["ip", "-json", "-details", "link"], "").await?)?;
    let is_uplink = |link: &&serde_json::Value| {
        link["link_type"] != "loopback"
            && matches!(link["linkinfo"]["info_kind"].as_str(), None | Some("bond" | "team" | "vlan" | "ipoib"))
    };
    let cards = links.iter().filter(is_uplink).map(|link| link["ifname"].to_string());
    let uplinks =
        Vec::from_iter(cards.chain([json!(uplink).to_string()]).collect::<std::collections::BTreeSet<_>>()).join(", ");
    let lifeline: Option<u16> = agent.ask(Request::Lifeline).await?;
    let rules = |interface: &str, far: char, near: char| {
        let verdict = if link == Link::Api { "drop" } else { "accept" };
        let to_api = api.iter().map(|address| {
            // A node may know the API server under more addresses than we do. Only port 443 is too common to go by.
            let family = if address.is_ipv4() { "ip" } else { "ip6" };
            let host =
                if address.port() == 443 { format!("{family} {far}addr {}", address.ip()) } else { String::new() };
            format!("{host} meta l4proto {{ 6, 17 }} th {far}port {} {verdict}", address.port())
        });
        let lifelines = lifeline.into_iter().map(|port| format!("tcp {near}port {port} accept"));
        // Neighbour discovery must go on, or IPv6 would lose the API server too.
        let rest = (link == Link::Storage).then(|| format!("meta l4proto != 58 {interface} {{ {uplinks} }} drop"));
        Vec::from_iter(lifelines.chain(to_api).chain(rest)).join("; ")
    };
    let script = format!(
        "table {} {{
            chain out {{ type filter hook postrouting priority 0; {}; }}
            chain in {{ type filter hook prerouting priority -200; {}; }}
        }}",
        table(link),
        rules("oifname", 'd', 's'),
        rules("iifname", 's', 'd'),
    );
    agent.run(&["nft", "-f", "-"], &script).await?;

    const DISCARD: u16 = 9;
    let probe = SocketAddr::new(first.ip(), if link == Link::Api { first.port() } else { DISCARD });
    ensure!(!agent.ask::<bool>(Request::CanSend(probe)).await?, "{} can still reach {link} after the cut", node.name());
    Ok(())
}

/// The command that ends a cut. It also succeeds if there is none.
pub(crate) fn reconnect_command(link: Link) -> [String; 2] {
    ["nft".into(), format!("add table {0}; delete table {0}", table(link))]
}

pub async fn reconnect(node: &dyn Node, link: Link) -> Result<()> {
    node.agent().run(&reconnect_command(link).each_ref().map(String::as_str), "").await.map(drop)
}

/// Whether the node has the programs that a cut needs.
pub async fn has_firewall(node: &dyn Node) -> bool {
    node.agent().run(&["sh", "-c", "command -v ip && nft list tables"], "").await.is_ok()
}

pub async fn set_out_of_service(client: &kube::Client, node: &str, on: bool) -> Result<()> {
    let api = Api::<core::Node>::all(client.clone());
    // The node controller changes the same list, so the patch names a version and may need another try.
    let patch = || async {
        let Some(object) = api.get_opt(node).await? else {
            ensure!(!on, "the node does not exist");
            return Ok(());
        };
        let mut taints = object.spec.and_then(|spec| spec.taints).unwrap_or_default();
        taints.retain(|taint| taint.key != OUT_OF_SERVICE);
        taints.extend(on.then(|| core::Taint {
            key: OUT_OF_SERVICE.into(),
            value: Some("nodeshutdown".into()),
            effect: "NoExecute".into(),
            time_added: None,
        }));
        let patch =
            json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "spec": {"taints": taints}});
        Ok(api.patch(node, &Default::default(), &Patch::Merge(patch)).await.map(drop)?)
    };
    poll_until("the taint to change", Duration::from_secs(10), patch).await
}

/// What a kubelet does not bring back when it registers its node again, as a patch for [`restore_node`].
pub async fn save_node(client: &kube::Client, node: &str) -> Result<String> {
    let object = Api::<core::Node>::all(client.clone()).get(node).await?;
    let mut taints = object.spec.and_then(|spec| spec.taints).unwrap_or_default();
    taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    Ok(json!({"metadata": {"labels": object.metadata.labels, "annotations": object.metadata.annotations}, "spec": {"taints": taints}}).to_string())
}

/// Waits for the kubelet to register the node.
pub(crate) async fn restore_node(client: &kube::Client, node: &str, saved: &str) -> Result<()> {
    let (api, patch) =
        (Api::<core::Node>::all(client.clone()), Patch::Merge(serde_json::from_str::<serde_json::Value>(saved)?));
    let restore = || async { Ok(api.patch(node, &Default::default(), &patch).await.map(drop)?) };
    poll_until(&format!("{node} to register"), Duration::from_mins(5), restore).await
}

/// A kubelet registers its node only when it starts.
pub async fn reregister(client: &kube::Client, node: &dyn Node, saved: &str) -> Result<()> {
    node.stop_kubelet(false).await?;
    node.start_kubelet().await?;
    restore_node(client, node.name(), saved).await
}

pub(crate) async fn answers(node: &dyn Node, within: Duration) -> bool {
    matches!(tokio::time::timeout(within, node.agent().ask::<()>(Request::Ping)).await, Ok(Ok(())))
}

pub async fn freeze(node: &dyn Node) -> Result<()> {
    node.set_frozen(true).await?;
    ensure!(!answers(node, Duration::from_millis(200)).await, "{} still answers after it was frozen", node.name());
    Ok(())
}

/// Halts through logind, which waits for the kubelet. The power stays on.
pub async fn begin_shutdown(node: &dyn Node) -> Result<()> {
    let locks = node.agent().run(&["systemd-inhibit", "--list"], "").await?;
    ensure!(locks.contains("kubelet"), "the kubelet of {} has not asked to delay a shutdown", node.name());
    node.agent().run(&["systemctl", "halt", "--no-block"], "").await.map(drop)
}

pub async fn await_halt(node: &dyn Node, slowness: u32) -> Result<()> {
    let silent = || async {
        ensure!(!answers(node, ANSWER * slowness).await, "it still answers");
        Ok(())
    };
    poll_until(&format!("{} to halt", node.name()), Duration::from_mins(2) * slowness, silent).await
}

/// Writes back the filesystem that holds the kubelet's state, as the kernel would within half a minute.
pub async fn sync_disk(node: &dyn Node) -> Result<()> {
    node.agent().ask(Request::SyncDisk).await
}
