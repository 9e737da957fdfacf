//! Waiting for a state that announces no event, and for a watch that broke.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::runtime::utils::Backoff;
use tokio::time::{Instant, sleep};

/// Tries again until `attempt` succeeds. At the limit, the error is the last attempt's.
pub async fn poll_until<T, F: Future<Output = Result<T>>>(
    what: &str,
    limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(2);
    loop {
        match tokio::time::timeout(limit, attempt()).await.context("no answer").flatten() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() >= deadline => {
                return Err(error.context(format!("waited {limit:?} for {what}")));
            }
            Err(_) => sleep(pause).await,
        }
        pause = (pause * 2).min(Duration::from_millis(60));
    }
}

/// Scenarios kill the API server, and a watch must be back as soon as it is.
pub struct Steady;

impl Iterator for Steady {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(Duration::from_millis(200))
    }
}

impl Backoff for Steady {
    fn reset(&mut self) {}
}
