//! A small plugin and a real agent, each in threads of its own.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tokio::{net::UnixStream, runtime::Runtime};
use volquake_agent::{Agent, Request, Wire, proxy::Report};
use volquake_csi::{Router, Rpc, Status, controller::*};

/// `CreateVolume` as a newer client would send it, with fields that Volquake does not declare.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Create {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(btree_map = "string, string", tag = "5")]
    pub secrets: volquake_csi::Map,
    #[prost(string, tag = "99")]
    pub novelty: String,
}

impl Rpc for Create {
    const PATH: &'static str = CreateVolume::PATH;
    type Reply = OneVolume;
}

/// A call that no CSI release has. It answers with its request.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Echo {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl Rpc for Echo {
    const PATH: &'static str = "/vendor.Extra/Echo";
    type Reply = Echo;
}

pub fn create(name: &str) -> Create {
    Create { name: name.into(), secrets: [("key".into(), "hunter2".into())].into(), novelty: "new".into() }
}

/// Ends when it is dropped.
pub struct Background(Option<Runtime>);

impl Background {
    fn run(task: impl Future<Output: Send> + Send + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { drop(task.await) });
        Background(Some(runtime))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
    }
}

/// Its volume ids tell how many calls it has had, and what they held.
pub fn plugin(socket: &Path) -> Background {
    let router =
        Router::new(Arc::new(AtomicUsize::new(0))).route(|_, echo: Echo| Ok(echo)).route(|calls, request: Create| {
            let volume_id = format!("{}-{}-{}", calls.fetch_add(1, SeqCst), request.secrets.len(), request.novelty);
            match request.name.as_str() {
                "bad" => Err(Status::out_of_range("too big")),
                _ => Ok(OneVolume { volume: Some(Volume { volume_id, ..Volume::default() }) }),
            }
        });
    let socket = socket.to_owned();
    Background::run(async move { router.serve(&socket).await })
}

pub struct Stand {
    pub socket: PathBuf,
    pub plugin: Background,
    _agent: Background,
    _folder: tempfile::TempDir,
}

impl Stand {
    /// With the runner's end of the proxy, which is in place.
    pub async fn new() -> (Stand, Wire) {
        let folder = tempfile::tempdir().unwrap();
        let (root, address, socket) =
            (folder.path().to_owned(), folder.path().join("agent"), folder.path().join("csi.sock"));
        let listener = std::os::unix::net::UnixListener::bind(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let _agent = Background::run(async {
            volquake_agent::Server::new(root, None).serve(listener.try_into().unwrap()).await
        });
        let agent = Agent::new("node", move || {
            let address = address.clone();
            async { Ok(Wire::new(UnixStream::connect(address).await?)) }
        });
        let ((), mut wire) = agent.open(Request::Proxy("csi.sock".into())).await.unwrap();
        let plugin = plugin(&socket);
        std::assert_matches!(wire.receive().await.unwrap(), Report::InPlace { .. });
        (Stand { socket, plugin, _agent, _folder: folder }, wire)
    }
}
