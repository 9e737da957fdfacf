//! `recovery` and `no-leak`, and the half of `reclaim` that is about time: what was pending at a missed deadline.

use std::collections::BTreeMap;

use crate::*;

const SHOWN: usize = 4;

pub(super) fn check(facts: &Facts, rule: Rule) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stall in &facts.stalls {
        let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for item in stall.pending.iter().filter(|item| item.rule == Some(rule)) {
            groups.entry((item.blame, item.hazard)).or_default().push(&item.what);
        }
        for ((blame, hazard), items) in groups {
            let mut message = format!("at the deadline, {}: {}", stall.at, items[..items.len().min(SHOWN)].join("; "));
            if items.len() > SHOWN {
                message += &format!("; and {} more", items.len() - SHOWN);
            }
            findings.push(Finding { hazard, ..Finding::new(rule, blame, stall.at, message) });
        }
    }
    findings
}
