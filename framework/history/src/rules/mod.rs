//! One file per rule. Each is a pure function of the facts.

mod binding;
mod call_order;
mod deadline;
mod durability;
mod in_use;
mod isolation;
mod reclaim;
mod single_writer;

pub use durability::lost_records;

use crate::*;

impl Rule {
    pub(crate) fn findings(self, facts: &Facts) -> Vec<Finding> {
        let mut findings = match self {
            Rule::Durability => durability::check(facts),
            Rule::SingleWriter => single_writer::check(facts),
            Rule::InUse => in_use::check(facts),
            Rule::CallOrder => call_order::check(facts),
            Rule::Binding => binding::check(facts),
            Rule::Reclaim => reclaim::check(facts),
            Rule::Isolation => isolation::check(facts),
            Rule::NoLeak | Rule::Recovery => Vec::new(),
        };
        findings.extend(deadline::check(facts, self));
        findings
    }

    /// The evidence that the rule needs and the history lacks.
    pub(crate) fn lacks(self, facts: &Facts) -> Option<&'static str> {
        let read_back = || facts.sessions.iter().any(|session| !session.reads.is_empty());
        let no_inventory = facts.inventories.is_empty();
        let no_controller_calls = facts.calls.iter().all(|call| call.call.method.is_node_call());
        match self {
            Rule::Durability | Rule::Isolation if !read_back() => Some("no volume was read back"),
            Rule::InUse | Rule::NoLeak if facts.mounts.is_empty() => Some("no mount table was read"),
            Rule::CallOrder if facts.calls.is_empty() => Some("no CSI call was recorded"),
            Rule::CallOrder if no_controller_calls => Some("no call to the controller plugin was recorded"),
            Rule::CallOrder if !facts.call_gaps.is_empty() => {
                Some("a plugin took calls before the proxy was in its place")
            }
            Rule::Reclaim if no_inventory && no_controller_calls => {
                Some("no backend inventory and no controller calls")
            }
            Rule::NoLeak if no_inventory => {
                Some("nodes and API objects were checked, but not the backend: the driver has no ListVolumes command")
            }
            _ => None,
        }
    }
}

/// Numbers as short ranges, such as "3-7, 9 and 12 more".
fn ranges(numbers: impl IntoIterator<Item = u64>) -> String {
    const SHOWN: usize = 6;
    let mut numbers: Vec<u64> = numbers.into_iter().collect();
    numbers.sort_unstable();
    let runs: Vec<&[u64]> = numbers.chunk_by(|a, b| b - a <= 1).collect();
    let show = |run: &&[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let shown = runs.iter().take(SHOWN).map(show).collect::<Vec<_>>().join(", ");
    match runs.iter().skip(SHOWN).map(|run| run.len()).sum() {
        0usize => shown,
        more => format!("{shown} and {more} more, up to {}", numbers[numbers.len() - 1]),
    }
}
