//! The lab's switch, and the only doors between the lab and the host.
//!
//! Each door is a TCP relay in the gateway's first process. So the host gets no link, route or firewall rule.

use std::{
    fs::File,
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::fd::AsFd,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};
use volquake_agent::Agent;

use crate::bootstrap::Member;

pub(crate) const SWITCH: &str = "switch";
const OUTWARD_PORT: u16 = 15_001;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Doors {
    /// Addresses in the lab, each to be offered on a port of the host's loopback.
    pub inward: Vec<SocketAddr>,
    /// Networks of the host that the lab may reach.
    pub outward: Vec<Ipv4Net>,
}

/// Runs `make` in a thread that is in that network namespace. A socket stays in the namespace where it was made.
fn in_network<T: Send>(namespace: &File, make: impl FnOnce() -> std::io::Result<T> + Send) -> Result<T> {
    let entered = || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
        make()
    };
    Ok(std::thread::scope(|scope| scope.spawn(entered).join().expect("a relay panicked"))?)
}

impl Doors {
    /// Returns the host's address for each inward door.
    pub(super) fn open(self, host: File) -> Result<Vec<SocketAddr>> {
        let mut addresses = Vec::new();
        for target in self.inward {
            let listener = in_network(&host, || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
            addresses.push(listener.local_addr()?);
            serve(listener, move |_| Ok(TcpStream::connect_timeout(&target, CONNECT_LIMIT)?));
        }
        if !self.outward.is_empty() {
            serve(TcpListener::bind((Ipv4Addr::UNSPECIFIED, OUTWARD_PORT))?, move |client| {
                let target = rustix::net::sockopt::ip_original_dst(client)?;
                let allowed =
                    !target.ip().is_loopback() && self.outward.iter().any(|network| network.contains(target.ip()));
                ensure!(allowed && SocketAddr::V4(target) != client.local_addr()?, "{target} is not allowed");
                in_network(&host, || TcpStream::connect_timeout(&target.into(), CONNECT_LIMIT))
            });
        }
        Ok(addresses)
    }
}

fn serve(listener: TcpListener, dial: impl Fn(&TcpStream) -> Result<TcpStream> + Send + Sync + 'static) {
    let dial = Arc::new(dial);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let dial = dial.clone();
            std::thread::spawn(move || dial(&client).map(|server| splice(&client, &server)));
        }
    });
}

fn splice(a: &TcpStream, b: &TcpStream) {
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let how = if std::io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
        let _ = to.shutdown(how);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pour(a, b));
        pour(b, a);
    });
}

pub(super) async fn make_switch(gateway: &Agent, allowed: &[Ipv4Net]) -> Result<()> {
    let member = Member::gateway();
    let script = format!(
        "link set lo up\nlink add {SWITCH} address {} type bridge\naddress add {}/{} dev {SWITCH}\nlink set {SWITCH} up\n",
        member.mac(),
        member.address,
        Member::PREFIX,
    );
    gateway.run(&["ip", "-batch", "-"], &script).await?;
    for network in allowed {
        // The switch may show its own frames to this hook, so only those sent to the gateway count.
        let rule = format!(
            "meta pkttype host ip daddr != {}/{} ip daddr {network} meta l4proto tcp redirect to :{OUTWARD_PORT}",
            member.address,
            Member::PREFIX
        );
        gateway
            .run(
                &["nft", "-f", "-"],
                &format!("table ip doors {{ chain out {{ type nat hook prerouting priority -100; {rule}; }}; }}"),
            )
            .await?;
    }
    Ok(())
}
