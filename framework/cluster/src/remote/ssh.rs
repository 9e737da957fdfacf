//! Reaching an agent by SSH. One channel runs it, and carries all of its connections.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use ssh2::{BlockDirections, Channel, CheckResult, ExtendedData, KnownHostFileKind, MethodType, Session};
use volquake_agent::{Dial, Stream};

use super::quote;
use crate::user_error;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const ANSWER_LIMIT_MS: u32 = 60_000;
/// A host has several keys, and the user may know only one of them.
const HOST_KEY_KINDS: [&str; 3] =
    ["ssh-ed25519", "ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521", "rsa-sha2-512,rsa-sha2-256"];

#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// With none, the SSH agent's keys are tried.
    pub key: Option<PathBuf>,
    pub sudo: bool,
    pub known_hosts: PathBuf,
    pub bastion: Option<Box<Login>>,
}

impl std::fmt::Display for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}@{}:{}", self.user, self.host, self.port)
    }
}

/// A session, and its socket to wait on.
struct Connection(Session, OwnedFd);

impl Login {
    fn socket(&self) -> Result<OwnedFd> {
        if let Some(bastion) = &self.bastion {
            let gate = bastion.connect()?;
            let tunnel = gate.0.channel_direct_tcpip(&self.host, self.port, None)?;
            return Ok(gate.into_stream(tunnel)?.into());
        }
        let mut attempts = (self.host.as_str(), self.port)
            .to_socket_addrs()?
            .map(|address| TcpStream::connect_timeout(&address, CONNECT_LIMIT));
        let first = attempts.next().context("the name has no address")?;
        let stream = first.or_else(|error| attempts.flatten().next().ok_or(error))?;
        stream.set_nodelay(true)?;
        Ok(stream.into())
    }

    /// Nothing is sent to a host, not even the user's name, until its key is found in the known hosts.
    fn connect(&self) -> Result<Connection> {
        let known = fs_err::read_to_string(&self.known_hosts)
            .map_err(|error| user_error!("cannot check the host key of {self}: {error}"))?;
        let (mut refusal, mut failure) = (None, None);
        for kinds in HOST_KEY_KINDS {
            let (socket, mut session) =
                (self.socket().with_context(|| format!("cannot reach {self}"))?, Session::new()?);
            session.set_timeout(ANSWER_LIMIT_MS);
            session.set_tcp_stream(socket.try_clone()?);
            if let Err(error) = session.method_pref(MethodType::HostKey, kinds).and_then(|()| session.handshake()) {
                failure = Some(error);
                continue;
            }
            let mut hosts = session.known_hosts()?;
            // A line of a kind that the library lacks must not hide the lines after it.
            known
                .trim_start_matches('\u{feff}')
                .lines()
                .for_each(|line| drop(hosts.read_str(line.trim(), KnownHostFileKind::OpenSSH)));
            match hosts.check_port(&self.host, self.port, session.host_key().context("the host sent no key")?.0) {
                CheckResult::Match => {
                    let accepted = match &self.key {
                        Some(key) => session.userauth_pubkey_file(&self.user, None, key, None),
                        None => log_in_with_agent(&session, &self.user),
                    };
                    return accepted
                        .map(|()| Connection(session, socket))
                        .map_err(|error| user_error!("cannot log in as {self}: {error}"));
                }
                CheckResult::Mismatch => refusal = Some("is not the one"),
                CheckResult::NotFound | CheckResult::Failure => refusal = refusal.or(Some("is not")),
            }
        }
        match (refusal, failure) {
            (Some(refusal), _) => {
                Err(user_error!("the host key of {self} {refusal} in {}", self.known_hosts.display()))
            }
            (None, failure) => Err(anyhow::anyhow!(
                "cannot reach {self}: {}",
                failure.map(|error| error.to_string()).unwrap_or_default()
            )),
        }
    }

    fn as_root(&self, script: &str) -> String {
        format!("{}sh -c {}", if self.sudo { "sudo -n " } else { "" }, quote(script))
    }
}

/// The library's own call tries only the agent's first key.
fn log_in_with_agent(session: &Session, user: &str) -> Result<(), ssh2::Error> {
    let mut agent = session.agent()?;
    agent.connect()?;
    agent.list_identities()?;
    let accepted = agent.identities()?.iter().any(|key| agent.userauth(user, key).is_ok());
    if accepted { Ok(()) } else { session.userauth_agent(user) }
}

impl Connection {
    /// Returns the command's output, or fails with it.
    fn run(&self, command: &str, input: &[u8]) -> Result<String> {
        let (mut channel, mut output) = (self.0.channel_session()?, Vec::new());
        channel.handle_extended_data(ExtendedData::Merge)?;
        channel.exec(command)?;
        channel.write_all(input)?;
        channel.send_eof()?;
        channel.read_to_end(&mut output)?;
        channel.wait_close()?;
        let output = String::from_utf8_lossy(&output).into_owned();
        ensure!(channel.exit_status()? == 0, "`{command}` failed: {}", output.trim());
        Ok(output)
    }

    /// The channel as a socket. A thread carries the bytes, since the library has one lock for both directions.
    fn into_stream(self, channel: Channel) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        self.0.set_blocking(false);
        std::thread::spawn(move || self.pump(channel, ours));
        Ok(theirs)
    }

    fn pump(&self, mut channel: Channel, mut local: UnixStream) -> io::Result<()> {
        let (mut inward, mut outward) = (Vec::new(), Vec::new());
        loop {
            if !(pour(&mut channel, &mut inward, &mut local)? | pour(&mut local, &mut outward, &mut channel)?) {
                let when = |condition: bool, flag| if condition { flag } else { PollFlags::empty() };
                let sending = matches!(self.0.block_directions(), BlockDirections::Outbound | BlockDirections::Both);
                let remote = when(inward.is_empty(), PollFlags::IN) | when(sending, PollFlags::OUT);
                let near = when(outward.is_empty(), PollFlags::IN) | when(!inward.is_empty(), PollFlags::OUT);
                // The library may have read ahead while it wrote, and then the socket stays quiet.
                let limit = if outward.is_empty() {
                    Timespec { tv_sec: 1, tv_nsec: 0 }
                } else {
                    Timespec { tv_sec: 0, tv_nsec: 10_000_000 }
                };
                let _ = poll(&mut [PollFd::new(&self.1, remote), PollFd::new(&local.as_fd(), near)], Some(&limit));
            }
        }
    }
}

/// Moves what it can without waiting, and says whether anything moved. The end of the input is an error.
fn pour(from: &mut impl Read, pending: &mut Vec<u8>, to: &mut impl Write) -> io::Result<bool> {
    let moved = if pending.is_empty() {
        let mut buffer = [0; 32 << 10];
        from.read(&mut buffer).inspect(|length| pending.extend(&buffer[..*length]))
    } else {
        to.write(pending).inspect(|length| drop(pending.drain(..*length))).map(|length| length.max(1))
    };
    match moved {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        moved => moved.map(|_| true),
    }
}

/// Makes the archive that [`crate::image::bundle`] describes.
pub(crate) type Bundle = Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>;

/// Runs the agent from `folder` on the node, after putting the bundle there if it is missing.
pub(crate) fn dial(login: Login, folder: String, kubelet_root: PathBuf, bundle: Option<Bundle>) -> Dial {
    let open = Arc::new(move || {
        let (connection, folder) = (login.connect()?, quote(&folder));
        if let Some(bundle) = &bundle {
            let present = connection.run(&login.as_root(&format!("! test -e {folder}/whole || echo present")), &[]);
            if !present.map_err(|error| user_error!("{login} cannot act as root: {error:#}"))?.contains("present") {
                let unpack = format!(
                    "mkdir -p -m 700 {folder} && tar -xmC {folder} && sync -f {folder} && touch {folder}/whole"
                );
                connection.run(&login.as_root(&unpack), &bundle()?)?;
            }
        }
        let mut channel = connection.0.channel_session()?;
        channel.handle_extended_data(ExtendedData::Ignore)?;
        let agent = format!(
            "PATH=$PATH:/usr/sbin:/sbin exec {folder}/run internal stdio-agent {}",
            quote(&kubelet_root.to_string_lossy())
        );
        // The last word of that variable is the port that sshd listens on, which address translation may hide from us.
        channel.exec(&format!("{} sh \"${{SSH_CONNECTION##* }}\"", login.as_root(&format!("{agent} \"$1\""))))?;
        let stream = connection.into_stream(channel)?;
        stream.set_nonblocking(true)?;
        anyhow::Ok(stream)
    });
    Box::new(move || {
        let (open, (opened, stream)) = (open.clone(), tokio::sync::oneshot::channel());
        // A plain thread, so that a host that does not answer cannot hold up the end of the run.
        std::thread::spawn(move || opened.send(open()));
        async { Ok(Box::new(tokio::net::UnixStream::from_std(stream.await??)?) as Box<dyn Stream>) }.boxed()
    })
}
