//! Many connections to an agent over one byte stream, such as an SSH channel. Each is an HTTP/2 `CONNECT` stream.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::Empty;
use hyper::{
    body::Incoming,
    client::conn::http2::{SendRequest, handshake},
    upgrade,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{Server, Stream, Wire};

/// Many tasks want a node that is down, and none should hammer it.
const AFTER_FAILURE: Duration = Duration::from_millis(500);

/// Calls to a driver wait for the runner, so one that is suspended or cut off for this long is given up.
const SILENCE: Duration = Duration::from_secs(80);

impl Server {
    /// Serves until the stream ends.
    pub async fn serve_multiplexed(self, stream: impl Stream + 'static) -> Result<()> {
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let server = self.clone();
            tokio::spawn(async move { server.handle(Wire::new(TokioIo::new(upgrade::on(request).await?))).await });
            async { Ok::<_, Infallible>(http::Response::new(Empty::<Bytes>::new())) }
        });
        let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(SILENCE / 8).keep_alive_timeout(SILENCE);
        Ok(builder.max_concurrent_streams(None).serve_connection(TokioIo::new(stream), service).await?)
    }
}

pub type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<Box<dyn Stream>>> + Send + Sync>;

/// Dials when it is first used, and again after the stream has ended.
pub struct Multiplexer {
    dial: Dial,
    sender: Mutex<Option<SendRequest<Empty<Bytes>>>>,
    /// Dropping it closes the stream.
    carrier: parking_lot::Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Multiplexer {
    pub fn new(dial: Dial) -> Arc<Self> {
        Arc::new(Multiplexer { dial, sender: Mutex::default(), carrier: parking_lot::Mutex::default() })
    }

    /// Ends every connection. A node that loses its power says no goodbye.
    pub fn hang_up(&self) {
        self.carrier.lock().take();
    }

    async fn sender(&self) -> Result<SendRequest<Empty<Bytes>>> {
        let mut slot = self.sender.lock().await;
        if let Some(sender) = slot.as_ref().filter(|sender| !sender.is_closed() && self.carrier.lock().is_some()) {
            return Ok(sender.clone());
        }
        let mut stream = match (self.dial)().await {
            Ok(stream) => stream,
            Err(error) => {
                tokio::time::sleep(AFTER_FAILURE).await;
                return Err(error);
            }
        };
        // The library's own tasks hold their end, so the stream is kept where it can be dropped.
        let (ours, mut theirs) = tokio::io::duplex(256 << 10);
        let carrier = tokio::spawn(async move { drop(crate::wire::splice(&mut stream, &mut theirs).await) });
        *self.carrier.lock() = Some(AbortOnDropHandle::new(carrier));
        let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(ours)).await?;
        tokio::spawn(connection);
        Ok(slot.insert(sender).clone())
    }

    pub async fn connect(self: Arc<Self>) -> Result<Wire> {
        let response = self.sender().await?.send_request(http::Request::connect("agent:1").body(Empty::new())?).await?;
        Ok(Wire::new(TokioIo::new(upgrade::on(response).await?)))
    }
}
