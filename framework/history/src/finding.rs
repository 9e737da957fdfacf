//! A broken rule, and whose fault it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::{At, Hazard};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[derive(JsonSchema)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Blame {
    Driver,
    Kubernetes,
    /// A storage controller that stands in for Kubernetes' own.
    Controller,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub blame: Blame,
    pub message: String,
    /// The time of the offending event in the history.
    #[serde(default)]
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
