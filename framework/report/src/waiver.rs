//! Accepting a failure for a stated reason, until a stated day.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use strum::Display;
use volquake_history::{Blame, Rule, Verdict};
use volquake_scenario::{
    Capability, InputError,
    yaml::{Part, Source},
};

use crate::{
    CaseResult, Report,
    gate::{Charge, Outcome, Ruling},
    text::listed,
};

const MAX_WAIVERS: usize = 1000;

/// Failures that do not fail the run, for now.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaiverFile {
    waivers: Option<Vec<Waiver>>,
}

/// It covers what matches all that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    /// With none, every scenario.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    /// A rule that is broken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// Whose fault that is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// A capability that is required but missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capability: Option<Capability>,
    /// A rule that is required but not checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<Rule>,
    pub reason: String,
    /// The last day on which it holds, in UTC, such as 2027-03-31.
    #[serde(deserialize_with = "day")]
    #[schemars(with = "String", regex(pattern = r"^\d{4}-\d\d-\d\d$"))]
    pub expires: Date,
}

fn day<'de, D: Deserializer<'de>>(input: D) -> Result<Date, D::Error> {
    let value = serde_json::Value::deserialize(input)?;
    let day = value.as_str().and_then(|text| text.trim().parse().ok());
    day.ok_or_else(|| D::Error::custom(format!("{value} is not a day; write it as YYYY-MM-DD, such as 2027-03-31")))
}

/// What became of a waiver in a run.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaiverUse {
    #[strum(to_string = "in use")]
    InUse,
    /// The run cannot tell whether it is needed.
    #[strum(to_string = "not tried in this run")]
    Untried,
    #[strum(to_string = "stale: it has expired")]
    Expired,
    #[strum(to_string = "stale: what it waives did not happen")]
    Unneeded,
}

impl WaiverUse {
    pub fn is_stale(self) -> bool {
        matches!(self, WaiverUse::Expired | WaiverUse::Unneeded)
    }
}

impl WaiverFile {
    pub fn parse(source: &Source) -> Result<Vec<Waiver>, InputError> {
        let mut all = Vec::new();
        for mut document in source.documents()? {
            let entries = document.value.as_object_mut().into_iter().flat_map(|file| file.values_mut());
            let fields = entries.filter_map(|list| list.as_array_mut()).flatten().filter_map(|one| one.as_object_mut());
            for (_, value) in fields.flatten().filter(|(key, _)| !key.eq_ignore_ascii_case("reason")) {
                if let serde_json::Value::String(name) = value {
                    *name = name.trim().to_lowercase();
                }
            }
            for (index, waiver) in document.parse::<WaiverFile>()?.waivers.into_iter().flatten().enumerate() {
                let too_many = (all.len() == MAX_WAIVERS).then(|| format!("a file has at most {MAX_WAIVERS} waivers"));
                if let Some(mistake) = too_many.as_deref().or(waiver.mistake()) {
                    return Err(document.error(&["waivers".into(), Part::Index(index)], mistake));
                }
                all.push(Waiver { reason: waiver.reason.trim().into(), ..waiver });
            }
        }
        Ok(all)
    }
}

impl Waiver {
    fn mistake(&self) -> Option<&'static str> {
        let kinds = [self.rule.is_some() || self.blame.is_some(), self.capability.is_some(), self.unchecked.is_some()];
        match kinds.iter().filter(|given| **given).count() {
            _ if self.reason.trim().is_empty() => Some("a waiver needs a reason"),
            0 if self.scenario.is_none() => {
                Some("a waiver needs a scenario, rule, blame, capability or unchecked rule")
            }
            0 | 1 => None,
            _ => Some(
                "a waiver is for a broken `rule`, a missing `capability` or an `unchecked` rule; write one for each",
            ),
        }
    }

    fn is_for(&self, result: &CaseResult) -> bool {
        self.scenario.as_ref().is_none_or(|name| name == result.base_name())
    }

    pub(crate) fn covers(&self, result: &CaseResult, charge: Charge) -> bool {
        let Waiver { rule, blame, capability, unchecked, .. } = *self;
        self.is_for(result)
            && match charge {
                _ if (rule, blame, capability, unchecked) == (None, None, None, None) => true,
                Charge::Broken(broken, blamed) => {
                    (capability, unchecked) == (None, None)
                        && rule.is_none_or(|rule| rule == broken)
                        && blame.is_none_or(|blame| blame == blamed)
                }
                Charge::Lacks(name) => capability.is_some_and(|capability| capability.to_string() == name),
                Charge::Unchecked(rule) => unchecked == Some(rule),
                Charge::Other => false,
            }
    }

    /// What it covers, in words.
    pub fn subject(&self) -> String {
        listed(
            [
                Some(self.scenario.clone().unwrap_or_else(|| "any scenario".into())),
                self.rule.map(|rule| format!("rule {rule}")),
                self.blame.map(|blame| format!("blame {blame}")),
                self.capability.map(|capability| format!("capability {capability}")),
                self.unchecked.map(|rule| format!("{rule} unchecked")),
            ]
            .into_iter()
            .flatten(),
        )
    }
}

impl Report {
    pub(crate) fn waiver_uses(&self) -> Vec<WaiverUse> {
        let rulings = Vec::from_iter(self.results.iter().map(|result| (result, self.gate.rulings(result))));
        let use_of = |waiver: &Waiver| {
            let its = || rulings.iter().filter(|(result, _)| waiver.is_for(result));
            let needed = its().any(|(result, rulings)| {
                // A waiver of a whole scenario is not kept alive by a gap that nobody requires.
                let named = waiver.capability.is_some() || waiver.unchecked.is_some();
                let relevant = |ruling: &&Ruling| {
                    named || ruling.outcome != Outcome::Harmless || matches!(ruling.charge, Charge::Broken(..))
                };
                rulings.iter().filter(relevant).any(|ruling| waiver.covers(result, ruling.charge))
            });
            let ended = |result: &CaseResult| matches!(result.judgement.verdict, Verdict::Passed | Verdict::Known);
            let tried = its().any(|(result, _)| ended(result))
                && its().all(|(result, _)| result.judgement.verdict != Verdict::Inconclusive)
                && (waiver.scenario.is_some() || self.shard.is_none());
            match (self.gate.honours(waiver), needed, tried) {
                (false, ..) => WaiverUse::Expired,
                (_, true, _) => WaiverUse::InUse,
                (_, _, true) => WaiverUse::Unneeded,
                _ => WaiverUse::Untried,
            }
        };
        self.gate.waivers.iter().map(use_of).collect()
    }
}
