//! A broken rule, and whose fault it is.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::At;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    Durability,
    SingleWriter,
    InUse,
    CallOrder,
    Binding,
    Reclaim,
    NoLeak,
    Isolation,
    Recovery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Blame {
    Driver,
    Kubernetes,
    Unknown,
}

/// A danger that no supported Kubernetes release has removed and that no driver can prevent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Hazard {
    ImportedVolumeDeleted,
    SharedFilesystemWriters,
}

impl Hazard {
    pub fn explanation(self) -> &'static str {
        match self {
            Hazard::ImportedVolumeDeleted => {
                "Kubernetes releases an imported PV whose claim UID it does not know, and the Delete policy then destroys the volume"
            }
            Hazard::SharedFilesystemWriters => {
                "Kubernetes enforces ReadWriteOnce only in the attach step, which this driver of a shared filesystem does not have"
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub blame: Blame,
    pub message: String,
    /// The time of the offending event in the history.
    pub t: At,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hazard: Option<Hazard>,
}

impl Finding {
    pub(crate) fn new(rule: Rule, blame: Blame, t: At, message: String) -> Self {
        Finding { rule, blame, message, t, hazard: None }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (blame: {}): {}", self.rule, self.blame, self.message)
    }
}
