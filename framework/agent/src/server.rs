//! The node's end: one request per connection.

use std::{path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use tokio::{
    io::AsyncWriteExt,
    net::{UnixListener, UnixStream},
    process::Command,
};

use crate::{Request, Wire, probe, proxy, services::Services, workload};

/// How often to look for a socket whose folder does not exist yet, and so cannot be watched.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Server {
    kubelet_root: PathBuf,
    lifeline: Option<u16>,
    services: Arc<Services>,
}

/// Sends the first line of an answer.
pub(crate) async fn answer(wire: &mut Wire, result: Result<impl Serialize>) -> Result<()> {
    wire.send(&result.map_err(|error| format!("{error:#}"))).await
}

impl Server {
    pub fn new(kubelet_root: PathBuf, lifeline: Option<u16>) -> Self {
        Server { kubelet_root, lifeline, services: Arc::default() }
    }

    pub async fn serve(self, listener: UnixListener) -> Result<()> {
        loop {
            let ((stream, _), server) = (listener.accept().await?, self.clone());
            tokio::spawn(async move { server.handle(Wire::new(stream)).await });
        }
    }

    pub(crate) async fn handle(&self, mut wire: Wire) -> Result<()> {
        self.obey(&mut wire).await?;
        wire.close().await
    }

    async fn obey(&self, wire: &mut Wire) -> Result<()> {
        match wire.receive().await? {
            Request::Ping => answer(wire, Ok(())).await,
            Request::Run { argv, input } => answer(wire, run(&argv, &input).await).await,
            Request::CanSend(address) => answer(wire, probe::can_send(address)).await,
            Request::Lifeline => answer(wire, Ok(self.lifeline)).await,
            Request::WatchMounts => probe::watch_mounts(wire).await,
            Request::Survey => answer(wire, probe::survey(&self.kubelet_root)).await,
            Request::SyncDisk => {
                let root = self.kubelet_root.clone();
                let sync = move || anyhow::Ok(rustix::fs::syncfs(fs_err::File::open(root)?)?);
                answer(wire, tokio::task::spawn_blocking(sync).await?).await
            }
            Request::CheckFilesystem(path) => answer(wire, probe::check_filesystem(&path).await).await,
            Request::PlantCanary(folder) => answer(wire, workload::plant_canary(folder)).await,
            Request::HoldOpen(path) => {
                let held = fs_err::File::open(path).map_err(anyhow::Error::from);
                answer(wire, held.as_ref().map(drop).map_err(|error| anyhow::anyhow!("{error}"))).await?;
                wire.interrupted().await;
                Ok(())
            }
            Request::Workload(pod) => {
                let mut workload = loop {
                    match self.dial_workload(&pod).await {
                        Ok(stream) => break stream,
                        Err(_) if tokio::time::timeout(LOOK_AGAIN, wire.interrupted()).await.is_ok() => return Ok(()),
                        Err(_) => {}
                    }
                };
                answer(wire, Ok(())).await?;
                wire.splice(&mut workload).await
            }
            Request::Dial(address) => match tokio::net::TcpStream::connect(address).await {
                Ok(mut stream) => {
                    answer(wire, Ok(())).await?;
                    wire.splice(&mut stream).await
                }
                Err(error) => answer(wire, Err::<(), _>(error.into())).await,
            },
            Request::KillWorkload(pod) => {
                let killed = async { kill_peer(&self.dial_workload(&pod).await?) };
                answer(wire, killed.await).await
            }
            Request::Proxy(socket) => proxy::run(self.kubelet_root.join(socket), wire).await,
            Request::Describe(socket) => {
                let socket = self.kubelet_root.join(socket);
                let described = tokio::time::timeout(Duration::from_secs(20), proxy::describe(&socket)).await;
                answer(wire, described.context("the plugin does not answer").flatten()).await
            }
            Request::PingRuntime(socket) => answer(wire, crate::runtime::ping(&socket).await).await,
            Request::Start(service) => answer(wire, self.services.start(service)).await,
            Request::Stop { name, kill } => answer(wire, self.services.stop(&name, kill).await).await,
            Request::WatchCrashes => self.services.report_crashes(wire).await,
        }
    }

    async fn dial_workload(&self, pod: &str) -> Result<UnixStream> {
        let folder = self.kubelet_root.join("pods").join(pod).join("volumes/kubernetes.io~empty-dir");
        let folder = std::fs::File::open(folder.join(workload::CONTROL_VOLUME))?;
        Ok(UnixStream::connect(short_path(&folder, workload::CONTROL_SOCKET)).await?)
    }
}

/// A path to `name` in an open folder that fits in a socket address, however deep the folder is.
pub(crate) fn short_path(folder: &std::fs::File, name: impl AsRef<std::path::Path>) -> PathBuf {
    use std::os::fd::AsRawFd;
    PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)
}

pub(crate) fn peer(stream: &UnixStream) -> Result<Pid> {
    stream.peer_cred()?.pid().and_then(Pid::from_raw).context("the socket's process is outside this node")
}

pub(crate) fn kill_peer(stream: &UnixStream) -> Result<()> {
    Ok(kill_process(peer(stream)?, Signal::KILL)?)
}

async fn run(argv: &[String], input: &str) -> Result<String> {
    let (program, arguments) = argv.split_first().context("an empty command")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let mut stdin = child.stdin.take().expect("piped above");
    let (_, output) = tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
    let output = output?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success(),
        "`{}` ended with {}: {}{}",
        argv.join(" "),
        output.status,
        stdout,
        stderr.trim_end()
    );
    Ok(stdout.into_owned())
}
