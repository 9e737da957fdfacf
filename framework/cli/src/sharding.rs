//! From the shard options to a part of the selection.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use clap::Args;
use volquake_cluster::user_error;
use volquake_report::{ReportFolder, Standing};
use volquake_scenario::{Scenario, Shard};

/// Kubernetes sets it in each pod of an Indexed Job, counting from 0.
const JOB_INDEX: &str = "JOB_COMPLETION_INDEX";

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct ShardOptions {
    /// Only the Kth of N parts, which are balanced by expected time. In an Indexed Job, `job/N` takes K from the pod
    #[arg(long, value_name = "K/N", value_parser = parse_shard)]
    pub shard: Option<Shard>,
    /// Balance the shards by the times in this earlier report
    #[arg(long, value_name = "REPORT", requires = "shard")]
    durations: Option<PathBuf>,
}

fn parse_shard(text: &str) -> Result<Shard> {
    let Some(count) = text.strip_prefix("job/") else { return Ok(text.parse()?) };
    let index = std::env::var(JOB_INDEX).ok().and_then(|index| index.parse::<u32>().ok());
    let index = index.ok_or_else(|| user_error!("{JOB_INDEX} holds no number, so this is not an Indexed Job"))?;
    Ok(format!("{}/{count}", u64::from(index) + 1).parse()?)
}

impl ShardOptions {
    pub fn take(&self, scenarios: &[Scenario]) -> Result<Vec<Scenario>> {
        let Some(shard) = self.shard else { return Ok(scenarios.to_vec()) };
        let earlier = self.durations.as_deref().map(ReportFolder::read).transpose();
        let earlier = earlier.map_err(|error| user_error!("--durations: {error:#}"))?.unwrap_or_default();
        // The time of a scenario that stopped early says nothing. One that was skipped will be again.
        let whole = earlier.scenarios().into_iter().filter(|rounds| rounds.standing() >= Standing::Known);
        let measured = whole.map(|rounds| (rounds.name.to_owned(), rounds.seconds() / rounds.results.len() as f64));
        Ok(shard.take(scenarios, &HashMap::from_iter(measured)))
    }
}
