//! A cluster's addresses and settings, and the network that follows from them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Result;
use volquake_history::Site;

use super::{Release, pki::Authority};
use crate::{Timers, controller::StorageController};

pub(super) const SERVICES: &str = "10.96.0.0/16";
pub(super) const API_SERVICE: &str = "10.96.0.1";
pub(super) const PODS: &str = "10.64.0.0/14";

/// A machine of a lab. All share 10.77.0.0/16, which has no route out.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub address: Ipv4Addr,
}

impl Member {
    pub const PREFIX: u8 = 16;

    /// The machine that holds the lab's switch and its backend.
    pub fn gateway() -> Self {
        Member { name: "gateway".into(), address: Ipv4Addr::new(10, 77, 0, 1) }
    }

    pub fn control(site: Site) -> Self {
        Member { name: format!("control-{site}"), address: Ipv4Addr::new(10, 77, 1 + site as u8, 1) }
    }

    /// Node names differ between sites, since both attach to one backend.
    pub fn nodes(site: Site, count: u8) -> Vec<Self> {
        let prefix = if site == Site::First { "node" } else { "second" };
        let node = |number| Member {
            name: format!("{prefix}-{number}"),
            address: Ipv4Addr::new(10, 77, 1 + site as u8, 10 + number),
        };
        (1..=count).map(node).collect()
    }

    pub fn api(site: Site) -> SocketAddr {
        (Member::control(site).address, 6443).into()
    }

    /// It follows from the address, so that a neighbour's ARP cache stays right across a reboot.
    pub fn mac(&self) -> String {
        let [a, b, c, d] = self.address.octets();
        format!("02:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
    }

    pub(super) fn pods(&self) -> String {
        let [_, _, site, number] = self.address.octets();
        format!("10.{}.{number}.0/24", 64 + site)
    }
}

pub struct Plan {
    pub site: Site,
    pub release: Release,
    pub timers: Timers,
    /// How many times slower than hardware the nodes are.
    pub slowness: u32,
    pub nodes: Vec<Member>,
    pub pause_image: String,
    /// The file names of the image archives that every node imports.
    pub archives: Vec<String>,
    /// Networks outside the lab that the gateway relays to.
    pub allowed: Vec<ipnet::Ipv4Net>,
    pub controller: StorageController,
    /// Whether the nodes run it, and so can shut down gracefully.
    pub systemd: bool,
    pub(super) authority: Authority,
}

impl Plan {
    pub fn new(site: Site, release: Release, timers: Timers, node_count: u8, pause_image: String) -> Result<Self> {
        let nodes = Member::nodes(site, node_count);
        Ok(Plan {
            site,
            release,
            timers,
            slowness: 1,
            nodes,
            pause_image,
            archives: Vec::new(),
            allowed: Vec::new(),
            controller: StorageController::Kubernetes,
            systemd: false,
            authority: Authority::new()?,
        })
    }

    pub fn restarts_promptly(&self) -> bool {
        self.timers == Timers::Fast && self.release.minor >= 32
    }

    /// The host's name servers that the lab may reach.
    pub(super) fn name_servers(&self) -> Vec<String> {
        let files = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"].map(std::fs::read_to_string);
        let lines = files.iter().flatten().flat_map(|text| text.lines());
        let servers = lines.filter_map(|line| line.strip_prefix("nameserver")?.trim().parse::<IpAddr>().ok());
        let allowed = |server: &IpAddr| matches!(server, IpAddr::V4(v4) if !v4.is_loopback() && self.allowed.iter().any(|net| net.contains(v4)));
        servers.filter(allowed).map(|server| server.to_string()).collect()
    }

    /// The input of `ip -batch` that gives a machine of this cluster its address and routes.
    pub fn network(&self, member: &Member) -> String {
        let mut script =
            format!("link set lo up\naddress add {}/{} dev eth0\nlink set eth0 up\n", member.address, Member::PREFIX);
        // kube-proxy rewrites a packet to a Service only if it has some route.
        script += &format!("route add {SERVICES} dev eth0\n");
        for other in self.nodes.iter().filter(|other| other.address != member.address) {
            script += &format!("route add {} via {}\n", other.pods(), other.address);
        }
        for network in &self.allowed {
            script += &format!("route add {network} via {}\n", Member::gateway().address);
        }
        script
    }
}
