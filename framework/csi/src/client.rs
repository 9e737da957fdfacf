//! Calling a plugin.

use std::path::Path;

use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};

use crate::{Rpc, Status};

/// Connects on first use, and again after the plugin restarts.
#[derive(Clone)]
pub struct Client(Channel);

impl Client {
    pub fn new(socket: &Path) -> Self {
        let socket = socket.to_owned();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        Client(Endpoint::from_static("http://localhost").connect_with_connector_lazy(connector))
    }

    pub async fn call<R: Rpc>(&self, request: R) -> Result<R::Reply, Status> {
        let mut grpc = tonic::client::Grpc::new(self.0.clone());
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let path = PathAndQuery::from_static(R::PATH);
        Ok(grpc.unary(tonic::Request::new(request), path, tonic_prost::ProstCodec::default()).await?.into_inner())
    }
}
