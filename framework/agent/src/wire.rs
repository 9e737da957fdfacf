//! JSON lines over any byte stream.

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    line: Vec<u8>,
}

impl Wire {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Wire { stream: BufReader::new(Box::new(stream)), line: Vec::new() }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.stream.write_all(&line).await?;
        Ok(self.stream.flush().await?)
    }

    /// Safe to cancel: a line that has partly arrived is kept for the next call.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.stream.read_until(b'\n', &mut self.line).await?;
        let line = std::mem::take(&mut self.line);
        Ok(serde_json::from_slice(line.strip_suffix(b"\n").context("the connection closed")?)?)
    }

    /// Waits until the other side hangs up or sends something.
    pub async fn interrupted(&mut self) {
        let _ = self.stream.fill_buf().await;
    }

    /// Waits until the other side has read everything. Dropping a multiplexed connection would discard what is in flight.
    pub(crate) async fn close(mut self) -> Result<()> {
        self.stream.shutdown().await?;
        tokio::time::timeout(
            std::time::Duration::from_secs(60),
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()),
        )
        .await??;
        Ok(())
    }

    /// Carries raw bytes from here on.
    pub async fn splice(&mut self, other: &mut impl Stream) -> Result<()> {
        splice(&mut self.stream, other).await
    }
}

/// Ends as soon as either side does.
pub(crate) async fn splice(here: &mut impl Stream, there: &mut impl Stream) -> Result<()> {
    let ((mut from_here, mut to_here), (mut from_there, mut to_there)) =
        (tokio::io::split(here), tokio::io::split(there));
    tokio::select! {
        copied = tokio::io::copy(&mut from_here, &mut to_there) => copied?,
        copied = tokio::io::copy(&mut from_there, &mut to_here) => copied?,
    };
    Ok(())
}
