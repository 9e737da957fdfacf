//! Serving a plugin.

use std::{collections::HashMap, convert::Infallible, io, path::Path, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixListener;

use crate::{Rpc, Status, with_valid_authority};

type Handler =
    Box<dyn Fn(http::Request<Incoming>) -> BoxFuture<'static, http::Response<tonic::body::Body>> + Send + Sync>;

/// The methods that a socket answers. Any other gets `Unimplemented`.
pub struct Router<S> {
    state: Arc<S>,
    handlers: HashMap<&'static str, Handler>,
}

impl<S: Send + Sync + 'static> Router<S> {
    pub fn new(state: Arc<S>) -> Self {
        Router { state, handlers: HashMap::new() }
    }

    /// A handler may block. It runs to its end even if the caller hangs up, so it never leaves work half done.
    pub fn route<R: Rpc>(mut self, handle: fn(&S, R) -> Result<R::Reply, Status>) -> Self {
        let state = self.state.clone();
        let service = tower::service_fn(move |request: tonic::Request<R>| {
            let state = state.clone();
            tokio::task::spawn_blocking(move || handle(&state, request.into_inner()).map(tonic::Response::new))
                .map(|joined| joined.unwrap_or_else(|panic| Err(Status::internal(panic.to_string()))))
        });
        let handler = move |request| {
            let service = service.clone();
            async move { tonic::server::Grpc::new(tonic_prost::ProstCodec::default()).unary(service, request).await }
                .boxed()
        };
        self.handlers.insert(R::PATH, Box::new(handler));
        self
    }

    /// Replaces any socket at `path`, and serves until the process ends.
    pub async fn serve(self, path: &Path) -> io::Result<()> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let listener = UnixListener::bind(path)?;
        let handlers = Arc::new(self.handlers);
        loop {
            let (stream, _) = listener.accept().await?;
            let handlers = handlers.clone();
            let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
                let reply = match handlers.get(request.uri().path()) {
                    Some(handler) => handler(request),
                    None => std::future::ready(Status::unimplemented(request.uri().path()).into_http()).boxed(),
                };
                reply.map(Ok::<_, Infallible>)
            });
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(with_valid_authority(stream)), service),
            );
        }
    }
}
