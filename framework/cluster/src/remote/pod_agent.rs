//! The agent in a privileged pod, and the credentials that guard it.
//!
//! The API server's pod proxy dials the pod itself. So, unlike `kubectl exec`, the connection outlives the kubelet.
//! Inside it runs TLS with certificates made for this lab, since the port is open to the node's network.

use std::{collections::BTreeMap, os::fd::AsFd, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use volquake_agent::Server;

use crate::bootstrap::pki::Authority;

pub(super) const SERVER_NAME: &str = "agent";
pub(super) const PROTOCOL: &str = "volquake";
pub(super) const MOUNTED_AT: &str = "/credentials";
const GREETING_LIMIT: Duration = Duration::from_secs(30);
const LONGEST_GREETING: usize = 16 << 10;

/// The files of the lab's Secret. Both ends present the one certificate.
pub(super) struct Credentials(pub BTreeMap<String, Vec<u8>>);

impl Credentials {
    const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

    pub(super) fn new() -> Result<Self> {
        let authority = Authority::new()?;
        let identity = authority.issue(SERVER_NAME, "volquake", &[SERVER_NAME.into()])?;
        let contents = [authority.certificate(), identity.certificate, identity.key].map(String::into_bytes);
        Ok(Credentials(Self::FILES.map(String::from).into_iter().zip(contents).collect()))
    }

    fn parse(&self) -> Result<(Arc<RootCertStore>, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let [authority, certificate, key] =
            Self::FILES.map(|name| self.0.get(name).context("the agent's credentials are incomplete"));
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority?)?)?;
        Ok((roots.into(), vec![CertificateDer::from_pem_slice(certificate?)?], PrivateKeyDer::from_pem_slice(key?)?))
    }

    pub(super) fn connector(&self) -> Result<TlsConnector> {
        let (roots, chain, key) = self.parse()?;
        let builder =
            ClientConfig::builder_with_provider(crate::cryptography().into()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_root_certificates(roots).with_client_auth_cert(chain, key)?).into())
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let (roots, chain, key) = self.parse()?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, crate::cryptography().into()).build()?;
        let builder =
            ServerConfig::builder_with_provider(crate::cryptography().into()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)?).into())
    }
}

/// Moves into the node's mount namespace, which only a process with one thread can do, and serves there.
pub fn serve_in_pod(address: std::net::SocketAddr, server: Server) -> Result<()> {
    let read = |name: &str| anyhow::Ok((name.to_owned(), fs_err::read(Path::new(MOUNTED_AT).join(name))?));
    let acceptor = Credentials(Credentials::FILES.into_iter().map(read).collect::<Result<_>>()?).acceptor()?;
    move_into_link_name_space(fs_err::File::open("/proc/1/ns/mnt")?.as_fd(), Some(LinkNameSpaceType::Mount))?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(address).await?;
        // Ending the runtime takes every proxy out.
        tokio::select! {
            failed = accept(listener, acceptor, server) => failed,
            ended = volquake_agent::workload::pause() => ended,
        }
    })
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, server: Server) -> Result<()> {
    loop {
        let ((stream, _), acceptor, server) = (listener.accept().await?, acceptor.clone(), server.clone());
        tokio::spawn(async move {
            let greeted = async { anyhow::Ok(acceptor.accept(upgrade(stream).await?).await?) };
            server.serve_multiplexed(tokio::time::timeout(GREETING_LIMIT, greeted).await??).await
        });
    }
}

/// Answers the proxy's HTTP request, whatever it is, by switching protocols.
async fn upgrade(mut stream: TcpStream) -> Result<TcpStream> {
    stream.set_nodelay(true)?;
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n") {
        anyhow::ensure!(request.len() < LONGEST_GREETING);
        request.push(stream.read_u8().await?);
    }
    stream
        .write_all(
            format!("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {PROTOCOL}\r\n\r\n")
                .as_bytes(),
        )
        .await?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use volquake_agent::{Agent, Multiplexer, Request, Stream};

    use super::*;

    async fn ping(address: std::net::SocketAddr, connector: TlsConnector) -> Result<()> {
        let link = Multiplexer::new(Box::new(move || {
            let connector = connector.clone();
            let dial = async move {
                let mut stream = TcpStream::connect(address).await?;
                stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await?;
                stream.read_buf(&mut Vec::with_capacity(200)).await?;
                Ok(Box::new(connector.connect(SERVER_NAME.try_into()?, stream).await?) as Box<dyn Stream>)
            };
            dial.boxed()
        }));
        Agent::new("node", move || link.clone().connect()).ask(Request::Ping).await
    }

    #[tokio::test]
    async fn only_the_labs_own_certificate_reaches_the_agent() {
        let (ours, mut theirs) = (Credentials::new().unwrap(), Credentials::new().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(accept(listener, ours.acceptor().unwrap(), Server::new("/nowhere".into(), None)));
        ping(address, ours.connector().unwrap()).await.unwrap();
        theirs.0.insert("ca.crt".into(), ours.0["ca.crt"].clone());
        ping(address, theirs.connector().unwrap()).await.unwrap_err();
    }
}
