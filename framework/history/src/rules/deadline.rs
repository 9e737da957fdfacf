//! `recovery` and `no-leak`, and the half of `reclaim` that is about time: what was pending at a missed deadline.

use crate::*;

const SHOWN: usize = 4;

pub(super) fn check(facts: &Facts, rule: Rule) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stall in &facts.stalls {
        for blame in [Blame::Driver, Blame::Kubernetes, Blame::Unknown] {
            let pending = stall.pending.iter().filter(|item| item.rule == Some(rule) && item.blame == blame);
            let items: Vec<&str> = pending.map(|item| item.what.as_str()).collect();
            if !items.is_empty() {
                let mut message =
                    format!("at the deadline, {}: {}", stall.at, items[..items.len().min(SHOWN)].join("; "));
                if items.len() > SHOWN {
                    message += &format!("; and {} more", items.len() - SHOWN);
                }
                findings.push(Finding::new(rule, blame, stall.at, message));
            }
        }
    }
    findings
}
