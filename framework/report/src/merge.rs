//! Putting the reports of a run's shards together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use volquake_history::Verdict;
use volquake_scenario::{Scenario, Shard};

use crate::{
    Report,
    text::{counted, listed},
};

/// A shard's place in its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub part: Shard,
    /// The names of the whole run's results, in its order.
    pub cases: Vec<String>,
    /// Of the contents of the whole run's scenarios.
    pub digest: String,
}

impl Share {
    pub fn new(part: Shard, scenarios: &[Scenario], cases: Vec<String>) -> Self {
        let by_name = BTreeMap::from_iter(scenarios.iter().map(|scenario| (&scenario.name, scenario)));
        let contents = serde_json::to_vec(&by_name).expect("a scenario is plain data");
        Share { part, cases, digest: hex::encode(&Sha256::digest(contents)[..8]) }
    }

    /// A seed that every shard of the run arrives at.
    pub fn seed(&self) -> u64 {
        self.digest.get(..8).and_then(|start| u64::from_str_radix(start, 16).ok()).unwrap_or_default()
    }
}

/// A shard's report, and where it came from.
struct Part<'a> {
    source: &'a str,
    report: &'a Report,
    share: &'a Share,
}

impl Part<'_> {
    /// What must be the same in each shard of a run.
    fn setup(&self) -> [(&'static str, String); 6] {
        let waivers =
            self.report.gate.waivers.iter().map(|waiver| format!("{} until {}", waiver.subject(), waiver.expires));
        [
            ("the number of shards", self.share.part.count.to_string()),
            ("the number of cases, by the selection and --repeat", self.share.cases.len().to_string()),
            ("the selected scenarios, by their digest", self.share.digest.clone()),
            ("the seed", self.report.seed.to_string()),
            ("the gate", self.report.gate.to_string()),
            ("the waivers", format!("[{}]", listed(waivers))),
        ]
    }

    /// A shard in which nothing came to a conclusion may not have learnt what it was to test.
    fn tested(&self, key: &str) -> Option<&str> {
        let ran = [Verdict::Passed, Verdict::Known].iter().any(|verdict| self.report.count(*verdict) > 0)
            || self.report.results.iter().any(|result| !result.judgement.findings.is_empty());
        self.report.tested.get(key).map(String::as_str).or(ran.then_some("none"))
    }
}

fn agree<'a>(what: &str, mut values: impl Iterator<Item = (&'a str, String)>) -> Result<()> {
    let Some((first, expected)) = values.next() else { return Ok(()) };
    match values.find(|(_, value)| *value != expected) {
        Some((other, value)) => bail!("the shards differ in {what}: {first} has {expected}, and {other} has {value}"),
        None => Ok(()),
    }
}

fn check(parts: &[Part]) -> Result<()> {
    let setups = Vec::from_iter(parts.iter().map(|part| (part.source, part.setup())));
    for (index, (what, _)) in setups[0].1.iter().enumerate() {
        agree(what, setups.iter().map(|(source, setup)| (*source, setup[index].1.clone())))?;
    }
    for key in BTreeSet::from_iter(parts.iter().flat_map(|part| part.report.tested.keys())) {
        agree(key, parts.iter().filter_map(|part| Some((part.source, part.tested(key)?.to_owned()))))?;
    }
    let mut sources = HashMap::new();
    for Part { source, share, .. } in parts {
        if let Some(other) = sources.insert(share.part.index, source) {
            bail!("shard {} is there twice, as {other} and as {source}", share.part);
        }
    }
    let count = parts[0].share.part.count;
    let missing = (1..=count).filter(|index| !sources.contains_key(index)).map(|index| Shard { index, count });
    let missing = listed(missing);
    ensure!(missing.is_empty(), "missing shards: {missing}");
    Ok(())
}

/// The report that one whole run would have given. Each shard comes with the name by which errors refer to it.
pub fn merge(shards: &[(String, Report)]) -> Result<Report> {
    let mut parts = Vec::new();
    for (source, report) in shards {
        let share = report.shard.as_ref().with_context(|| format!("{source} is not the report of a --shard run"))?;
        parts.push(Part { source, report, share });
    }
    parts.sort_by_key(|part| part.share.part.index);
    let first = parts.first().context("there is no shard to merge")?;
    check(&parts)?;

    const ADVICE: &str = "give every shard the same selection and --durations";
    let mut results = HashMap::new();
    for (source, result) in parts.iter().flat_map(|part| part.report.results.iter().map(|one| (part.source, one))) {
        if let Some((other, _)) = results.insert(&result.scenario, (source, result)) {
            bail!("{} is there twice, in {other} and in {source}; {ADVICE}", result.scenario);
        }
    }
    let in_order = first.share.cases.iter().map(|case| {
        let (_, result) =
            results.remove(case).with_context(|| format!("{case} is missing from every shard; {ADVICE}"))?;
        Ok(result.clone())
    });
    let in_order = in_order.collect::<Result<_>>()?;
    if let Some((case, (source, _))) = results.iter().next() {
        bail!("{source} has {case}, which is no part of the run");
    }
    let reports = || parts.iter().map(|part| part.report);
    let notes = BTreeSet::from_iter(reports().flat_map(|report| report.notes.clone()));
    Ok(Report {
        started: reports().filter_map(|report| report.started).min(),
        command: None,
        shard: None,
        tested: reports().flat_map(|report| report.tested.clone()).collect(),
        notes: notes.into_iter().chain([format!("merged from {}", counted(parts.len(), "shard"))]).collect(),
        cleanup_errors: reports().flat_map(|report| report.cleanup_errors.clone()).collect(),
        results: in_order,
        ..first.report.clone()
    })
}
