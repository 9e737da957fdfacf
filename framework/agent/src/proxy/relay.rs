//! Carrying gRPC between one client and the driver. Bodies and metadata pass through byte for byte.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use http::{HeaderMap, Request, Response, request};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn::http2::SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::UnixStream, sync::mpsc};
use tonic::{Status, body::Body};
use volquake_history::Code;

use super::{Command, Report, Switchboard, socket::Place, summary};

/// Ends when either side hangs up, so that a client sees the driver die as it would without the proxy.
pub(super) async fn relay(client: UnixStream, place: Arc<Place>, board: Arc<Switchboard>) -> Result<()> {
    let stream = TokioIo::new(place.dial_driver().await?);
    let (driver, upstream) = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    let service = hyper::service::service_fn(move |request| forward(request, driver.clone(), board.clone()));
    let downstream = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(volquake_csi::with_valid_authority(client)), service);
    let mut downstream = std::pin::pin!(downstream);
    tokio::select! {
        ended = &mut downstream => Ok(ended?),
        _ = upstream => {
            downstream.as_mut().graceful_shutdown();
            Ok(downstream.await?)
        }
    }
}

async fn forward(
    request: Request<Incoming>,
    mut driver: SendRequest<Body>,
    board: Arc<Switchboard>,
) -> Result<Response<Body>> {
    let Some(method) = summary::method(request.uri().path()) else {
        return Ok(match driver.send_request(request.map(Body::new)).await {
            Ok(response) => response.map(Body::new),
            Err(error) => Status::unavailable(error.to_string()).into_http(),
        });
    };
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let Some(summary) = summary::of_request(method, &body) else {
        return Ok(attempt(driver, head, body).await.into_response());
    };

    let mut call = OpenCall::new(&board);
    board.report(Report::Called { call: call.id, summary });
    let mut answers: Vec<Option<Answer>> = Vec::new();
    let mut attempts = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some((number, answer)) = attempts.next() => {
                let answer: Answer = answer;
                let (code, message) = answer.status();
                let created = summary::created(method, &answer.body);
                board.report(Report::Answered { call: call.id, attempt: number, code, message, created });
                answers[number] = Some(answer);
            }
            command = call.commands.recv() => match command.context("the runner is gone")? {
                Command::Attempt => {
                    let (number, sent) = (answers.len(), attempt(driver.clone(), head.clone(), body.clone()));
                    answers.push(None);
                    attempts.push(async move { (number, sent.await) });
                }
                Command::Deliver(number) => {
                    return Ok(answers.get_mut(number).and_then(Option::take).context("no such answer")?.into_response());
                }
                Command::Refuse(code) => return Ok(Status::new((code as i32).into(), "injected by Volquake").into_http()),
                Command::KillPlugin => {}
            },
        }
    }
}

/// A call's line to the runner.
struct OpenCall<'a> {
    id: u64,
    commands: mpsc::UnboundedReceiver<Command>,
    board: &'a Switchboard,
}

impl<'a> OpenCall<'a> {
    fn new(board: &'a Switchboard) -> Self {
        let (sender, commands) = mpsc::unbounded_channel();
        let (last, waiting) = &mut *board.waiting.lock();
        *last += 1;
        waiting.insert(*last, sender);
        OpenCall { id: *last, commands, board }
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.board.waiting.lock().1.remove(&self.id);
        self.board.report(Report::Closed { call: self.id });
    }
}

/// The driver's whole answer to a unary call.
struct Answer {
    head: Response<()>,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

async fn attempt(mut driver: SendRequest<Body>, head: request::Parts, body: Bytes) -> Answer {
    let exchange = async {
        let (head, body) =
            driver.send_request(Request::from_parts(head, Body::new(Full::new(body)))).await?.into_parts();
        let body = body.collect().await?;
        hyper::Result::Ok(Answer {
            head: Response::from_parts(head, ()),
            trailers: body.trailers().cloned(),
            body: body.to_bytes(),
        })
    };
    exchange.await.unwrap_or_else(|error| Answer {
        head: Status::unavailable(format!("the connection to the plugin broke: {error}")).into_http(),
        body: Bytes::new(),
        trailers: None,
    })
}

impl Answer {
    fn status(&self) -> (Code, String) {
        match Status::from_header_map(self.trailers.as_ref().unwrap_or(self.head.headers())) {
            Some(status) => {
                (Code::from_repr(status.code() as i32).unwrap_or(Code::Unknown), status.message().to_owned())
            }
            None => (Code::Unknown, "the answer had no gRPC status".to_owned()),
        }
    }

    fn into_response(self) -> Response<Body> {
        self.head.map(|()| match self.trailers {
            Some(trailers) => Body::new(Full::new(self.body).with_trailers(std::future::ready(Some(Ok(trailers))))),
            None => Body::new(Full::new(self.body)),
        })
    }
}
