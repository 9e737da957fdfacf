//! A relay between the storage controller and the API server, which can hold its watches back or stop it at a write.
//!
//! It listens on the loopback of the control plane's machine. Each [`Order`] comes on a connection of its own, and holds
//! until that closes.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, BodyStream, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::{Client, Config};
use serde::{Deserialize, Serialize};
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc, watch},
    time::Instant,
};
use volquake_agent::Wire;

pub(crate) const API: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 6080));
pub(crate) const ORDERS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 6081));
/// Writes to anything else, such as events, leases and tokens, are not counted.
const COUNTED: [&str; 5] = ["persistentvolumes", "persistentvolumeclaims", "volumeattachments", "nodes", "pods"];

/// The tap answers once when the order holds, and again when it has first had an effect.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Delays each change that a watch of the resource shows. With no delay, none gets through.
    Lag { resource: String, by: Option<Duration> },
    /// Lets this many writes succeed. The answer to the last is kept back, and no later one is sent on.
    StopAfter(usize),
}

type Effects = mpsc::Sender<()>;
type Body = UnsyncBoxBody<Bytes, kube::Error>;

struct Tap {
    /// With the controller's certificate, and with none for requests that bring a token.
    clients: [Client; 2],
    lags: watch::Sender<HashMap<String, (Option<Duration>, Effects)>>,
    writes_left: Mutex<Option<(usize, Effects)>>,
}

/// The plural in `/api/v1/[namespaces/N/]plural/...` or `/apis/group/v1/[namespaces/N/]plural/...`.
fn resource(path: &str) -> &str {
    let parts = Vec::from_iter(path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }));
    match parts[..] {
        ["namespaces", _, plural, ..] | [plural, ..] => plural,
        [] => "",
    }
}

/// `KUBECONFIG` has the controller's credentials.
pub async fn serve() -> Result<()> {
    let mut config = Config::infer().await?;
    config.default_retry = false;
    let mut anonymous = config.clone();
    anonymous.auth_info = Default::default();
    let clients = [config.try_into()?, anonymous.try_into()?];
    let tap = Arc::new(Tap { clients, lags: Default::default(), writes_left: Mutex::default() });
    let (api, orders) = (TcpListener::bind(API).await?, TcpListener::bind(ORDERS).await?);
    loop {
        let tap = tap.clone();
        tokio::select! {
            accepted = api.accept() => {
                let (stream, _) = accepted?;
                stream.set_nodelay(true)?;
                let relay = service_fn(move |request| tap.clone().relay(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), relay));
            }
            accepted = orders.accept() => drop(tokio::spawn(tap.obey(Wire::new(accepted?.0)))),
        }
    }
}

impl Tap {
    async fn obey(self: Arc<Self>, mut wire: Wire) -> Result<()> {
        let (order, (effects, mut effect)) = (wire.receive().await?, mpsc::channel(1));
        match &order {
            Order::Lag { resource, by } => {
                self.lags.send_modify(|lags| drop(lags.insert(resource.clone(), (*by, effects.clone()))))
            }
            Order::StopAfter(writes) => *self.writes_left.lock().await = Some((*writes, effects.clone())),
        }
        let holding = async {
            wire.send(&()).await?;
            tokio::select! {
                _ = effect.recv() => wire.send(&()).await?,
                () = wire.interrupted() => return Ok(()),
            }
            wire.interrupted().await;
            Ok(())
        };
        let held = holding.await;
        // A later order may have taken this one's place.
        self.lags.send_modify(|lags| lags.retain(|_, (_, owner)| !owner.same_channel(&effects)));
        self.writes_left.lock().await.take_if(|(_, owner)| owner.same_channel(&effects));
        held
    }

    async fn relay(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let client = &self.clients[usize::from(head.headers.contains_key(header::AUTHORIZATION))];
        let resource = resource(head.uri.path()).to_owned();
        let watches = head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let counted = head.method != Method::GET && COUNTED.contains(&resource.as_str());
        let sent = client.send(Request::from_parts(head, body.collect().await?.to_bytes().into()));
        let response = match counted {
            true => self.count(sent).await?,
            false => sent.await?,
        };
        Ok(response.map(|body| if watches { self.lagging(body.boxed_unsync(), resource) } else { body.boxed_unsync() }))
    }

    /// While an order stands, writes go one at a time. One that is kept back waits until its sender is dead.
    async fn count<B>(&self, write: impl Future<Output = kube::Result<Response<B>>>) -> Result<Response<B>> {
        let mut order = self.writes_left.lock().await;
        let Some((left, effects)) = order.as_mut() else {
            drop(order);
            return Ok(write.await?);
        };
        if *left > 0 {
            let response = write.await?;
            *left -= usize::from(response.status().is_success());
            if *left > 0 {
                return Ok(response);
            }
            let _ = effects.try_send(());
        }
        drop(order);
        std::future::pending().await
    }

    fn lagging(self: Arc<Self>, body: Body, resource: String) -> Body {
        // Reading ahead gives each piece its time of arrival, so that delays do not add up.
        let (arrivals, mut arrived) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let pieces = BodyStream::new(body).take_until(arrivals.closed());
            pieces.for_each(|piece| async { _ = arrivals.send((Instant::now(), piece)) }).await
        });
        let held = futures::stream::poll_fn(move |context| arrived.poll_recv(context)).then(move |(at, piece)| {
            let (tap, resource) = (self.clone(), resource.clone());
            async move {
                tap.hold(&resource, at).await;
                piece
            }
        });
        StreamBody::new(held).boxed_unsync()
    }

    async fn hold(&self, resource: &str, arrived: Instant) {
        let mut lags = self.lags.subscribe();
        let Some((by, effects)) = lags.borrow().get(resource).cloned() else { return };
        let _ = effects.try_send(());
        let lifted = async { lags.wait_for(|lags| !lags.contains_key(resource)).await.map(drop) };
        match by {
            Some(by) => drop(tokio::time::timeout_at(arrived + by, lifted).await),
            None => drop(lifted.await),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_names_its_resource() {
        for (path, plural) in [
            ("/api/v1/pods", "pods"),
            ("/api/v1/namespaces/pods/persistentvolumeclaims/x/status", "persistentvolumeclaims"),
            ("/api/v1/namespaces/pods", "namespaces"),
            ("/apis/storage.k8s.io/v1/volumeattachments/nodes", "volumeattachments"),
            ("/healthz", ""),
        ] {
            assert_eq!(super::resource(path), plural);
        }
    }
}
