//! The runner's end of a node's agent.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;

use crate::{Request, Wire};

/// Importing a large image into an emulated guest is the slowest request.
const ANSWER_LIMIT: std::time::Duration = std::time::Duration::from_mins(10);

/// A place to run commands and probes. Providers differ only in how they open a connection to it.
#[derive(Clone)]
pub struct Agent {
    machine: String,
    connect: Arc<dyn Fn() -> BoxFuture<'static, Result<Wire>> + Send + Sync>,
}

impl Agent {
    pub fn new<F>(machine: &str, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Wire>> + Send + 'static,
    {
        Agent { machine: machine.to_owned(), connect: Arc::new(move || connect().boxed()) }
    }

    /// The first answer, and the connection for whatever follows.
    pub async fn open<T: DeserializeOwned>(&self, request: Request) -> Result<(T, Wire)> {
        let exchange = async {
            let mut wire = (self.connect)().await.context("cannot reach the agent")?;
            wire.send(&request).await?;
            let answer: Result<T, String> = wire.receive().await?;
            anyhow::Ok((answer.map_err(|message| anyhow!(message))?, wire))
        };
        tokio::time::timeout(ANSWER_LIMIT, exchange)
            .await
            .context("no answer")
            .flatten()
            .with_context(|| format!("on {}", self.machine))
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        Ok(self.open(request).await?.0)
    }

    /// Runs a command with no shell. If it fails, the error has its arguments and its output.
    pub async fn run(&self, argv: &[&str], input: &str) -> Result<String> {
        self.ask(Request::Run { argv: argv.iter().map(|word| word.to_string()).collect(), input: input.to_owned() })
            .await
    }
}
