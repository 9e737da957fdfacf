//! Faults that need nothing of a node but its agent. Each checks that it took effect.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use volquake_agent::Request;
use volquake_scenario::Link;

use crate::Node;

fn table(link: Link) -> String {
    format!("inet volquake-{link}")
}

/// Drops packets without an answer, in both directions. Traffic inside the node goes on.
///
/// Storage is whatever is not the API server, so the cut also works for a backend whose address we do not know.
pub async fn cut(node: &dyn Node, link: Link, api: SocketAddr) -> Result<()> {
    let agent = node.agent();
    let (host, port) = (api.ip(), api.port());
    let route = agent.run(&["ip", "route", "get", &host.to_string()], "").await?;
    let uplink = route.split_whitespace().skip_while(|word| *word != "dev").nth(1).context("no route to the API server")?;
    let family = if api.is_ipv4() { "ip" } else { "ip6" };
    let rules = |interface: &str, end: char| {
        let api = format!("{family} {end}addr {host} meta l4proto {{ 6, 17 }} th {end}port {port}");
        match link {
            Link::Api => format!("{api} drop"),
            Link::Storage => format!("{api} accept; {interface} \"{uplink}\" drop"),
        }
    };
    let script = format!(
        "table {} {{
            chain out {{ type filter hook postrouting priority 0; {}; }}
            chain in {{ type filter hook prerouting priority -200; {}; }}
        }}",
        table(link),
        rules("oifname", 'd'),
        rules("iifname", 's'),
    );
    agent.run(&["nft", "-f", "-"], &script).await?;

    const DISCARD: u16 = 9;
    let probe = SocketAddr::new(host, if link == Link::Api { port } else { DISCARD });
    ensure!(!agent.ask::<bool>(Request::CanSend(probe)).await?, "{} can still reach {link} after the cut", node.name());
    Ok(())
}

pub async fn reconnect(node: &dyn Node, link: Link) -> Result<()> {
    node.agent().run(&["nft", "-f", "-"], &format!("delete table {}", table(link))).await.map(drop)
}

pub async fn freeze(node: &dyn Node) -> Result<()> {
    node.set_frozen(true).await?;
    let ping = tokio::time::timeout(Duration::from_millis(200), node.agent().ask::<()>(Request::Ping)).await;
    ensure!(!matches!(ping, Ok(Ok(()))), "{} still answers after it was frozen", node.name());
    Ok(())
}

/// Writes back the filesystem that holds the kubelet's state, as the kernel would within half a minute.
pub async fn sync_disk(node: &dyn Node) -> Result<()> {
    node.agent().ask(Request::SyncDisk).await
}
