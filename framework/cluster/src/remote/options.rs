//! How a cluster is visited, and what follows from that.

use std::time::Duration;

use volquake_scenario::Capability;

use super::Inventory;
use crate::{Consent, Risk};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    Pod,
    Ssh,
}

#[derive(Clone)]
pub struct Options {
    pub access: Access,
    pub inventory: Inventory,
    /// Nothing for a cluster that we create.
    pub consent: Option<Consent>,
    /// The agent's.
    pub image: String,
    pub pull_secret: Option<String>,
    /// How long after the runner's last sign of life a fault undoes itself.
    pub fault_timer: Duration,
    /// How many times slower than usual the nodes are.
    pub slowness: u32,
}

impl Options {
    /// Why a cluster that is visited lacks a capability, if it does. `switchable` nodes can be powered off and frozen
    /// without the user's commands.
    pub fn lacks(&self, capability: Capability, switchable: bool) -> Option<String> {
        let needs = |risk: Risk| {
            self.consent
                .as_ref()
                .filter(|consent| !consent.risks.contains(&risk))
                .map(|_| format!("it needs `--allow {risk}`"))
        };
        match capability {
            Capability::Disrupt => self
                .consent
                .as_ref()
                .filter(|consent| consent.nodes.is_none())
                .map(|_| "--disrupt-nodes names no node".into()),
            Capability::Power if !switchable && !self.inventory.has_power() => {
                Some("--nodes gives no power commands".into())
            }
            Capability::Power => needs(Risk::PowerOff),
            Capability::Freeze if !switchable => Some("this provider cannot freeze a node".into()),
            // A frozen node cannot run the timer that would undo it.
            Capability::Freeze => needs(Risk::PowerOff),
            Capability::DeleteNode => needs(Risk::DeleteNode),
            Capability::ControlPlane => Some("this provider does not run the control plane".into()),
            Capability::OwnCluster => {
                self.consent.as_ref().map(|_| "it uses the nodes' own disks, and Volquake did not make them".into())
            }
            _ => None,
        }
    }
}
