//! Taking the place of a driver's socket, again after each restart of the driver, and giving it back.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::File,
    mem::MaybeUninit,
    os::{
        fd::OwnedFd,
        linux::net::SocketAddrExt,
        unix::{
            fs::{FileTypeExt, MetadataExt},
            net::SocketAddr,
        },
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use procfs::process::{FDTarget, Process};
use rustix::{
    fs::{RenameFlags, inotify, renameat_with},
    io::Errno,
    process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};
use tokio::{
    io::Interest,
    net::{UnixListener, UnixStream},
    task::JoinSet,
};

use super::{Report, Switchboard, relay};
use crate::{
    probe::watch_fd,
    server::{LOOK_AGAIN, kill_peer, peer, short_path},
};

/// A driver's socket, and the name that it has while the proxy has its place.
pub(super) struct Place {
    folder: File,
    public: OsString,
    hidden: OsString,
}

impl Place {
    fn open(path: &Path) -> Result<Self> {
        let (folder, name) = path.parent().zip(path.file_name()).context("not the path of a socket")?;
        let hidden = [name, OsStr::new("volquake")].join(OsStr::new("."));
        Ok(Place { folder: File::open(folder)?, public: name.to_owned(), hidden })
    }

    fn path(&self, name: &OsStr) -> PathBuf {
        short_path(&self.folder, name)
    }

    fn public_inode(&self) -> Option<u64> {
        let metadata = std::fs::symlink_metadata(self.path(&self.public)).ok();
        metadata.filter(|metadata| metadata.file_type().is_socket()).map(|metadata| metadata.ino())
    }

    pub(super) async fn dial_driver(&self) -> std::io::Result<UnixStream> {
        UnixStream::connect(self.path(&self.hidden)).await
    }
}

/// The proxy's socket in the driver's place. Dropping it puts the driver's socket back.
struct StandIn {
    place: Arc<Place>,
    listener: UnixListener,
    inode: u64,
}

impl StandIn {
    fn take(place: Arc<Place>) -> Result<Self> {
        let (public, hidden) = (place.path(&place.public), place.path(&place.hidden));
        let _ = std::fs::remove_file(&hidden);
        let listener = UnixListener::bind(&hidden)?;
        let theirs = std::fs::metadata(public)?;
        std::fs::set_permissions(&hidden, theirs.permissions())?;
        std::os::unix::fs::chown(&hidden, Some(theirs.uid()), Some(theirs.gid()))?;
        let inode = std::fs::metadata(&hidden)?.ino();
        // One atomic swap, so that no client finds the path empty.
        renameat_with(&place.folder, &place.hidden, &place.folder, &place.public, RenameFlags::EXCHANGE)?;
        Ok(StandIn { place, listener, inode })
    }

    fn is_current(&self) -> bool {
        self.place.public_inode() == Some(self.inode)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let hidden = self.place.path(&self.place.hidden);
        let _ = match self.is_current() {
            true => std::fs::rename(hidden, self.place.path(&self.place.public)),
            false => std::fs::remove_file(hidden),
        };
    }
}

pub(super) async fn stand_in(path: &Path, board: Arc<Switchboard>) -> Result<()> {
    let place = loop {
        match Place::open(path) {
            Ok(place) => break Arc::new(place),
            Err(_) => tokio::time::sleep(LOOK_AGAIN).await,
        }
    };
    // The hidden name may be the driver's only one, so one proxy at a time has a socket. The lock dies with its process.
    let folder = place.folder.metadata()?;
    let name =
        format!("volquake-{}-{}-{}", folder.dev(), folder.ino(), crc32fast::hash(place.public.as_encoded_bytes()));
    let _lock = std::os::unix::net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
        .context("another proxy has this socket")?;
    if place.dial_driver().await.is_ok() && UnixStream::connect(place.path(&place.public)).await.is_err() {
        // A proxy was killed before it could put the socket back.
        std::fs::rename(place.path(&place.hidden), place.path(&place.public))?;
    }
    let changes =
        watch_fd(inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC)?, Interest::READABLE)?;
    let watched = inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO | inotify::WatchFlags::DELETE;
    inotify::add_watch(&changes, place.path(OsStr::new(".")), watched)?;

    let mut current: Option<StandIn> = None;
    // A driver that listens already may have answered calls.
    let (mut connections, mut first_look) = (JoinSet::new(), true);
    loop {
        current = current.filter(StandIn::is_current);
        // The swap fails if the driver removes its socket meanwhile, and then another change follows.
        if current.is_none()
            && place.public_inode().is_some()
            && let Ok(stand_in) = StandIn::take(place.clone())
        {
            current = Some(stand_in);
            let evicted = evict_clients(&place).await;
            board.report(Report::InPlace { late: evicted.is_ok_and(|evicted| evicted || first_look) });
        }
        first_look = false;
        tokio::select! {
            ready = changes.readable() => {
                ready?.clear_ready();
                while rustix::io::read(&changes, &mut [MaybeUninit::<u8>::uninit(); 4096]).is_ok() {}
            }
            Some(accepted) = async { Some(current.as_ref()?.listener.accept().await) } => {
                connections.spawn(relay::relay(accepted?.0, place.clone(), board.clone()));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Closes the connections that the driver already has, so that their clients come back through the proxy.
/// Returns whether there were any.
async fn evict_clients(place: &Place) -> Result<bool> {
    // A socket exists a moment before it listens. One that never does is left over from a driver that died.
    let mut probe = place.dial_driver().await;
    for _ in 0..10 {
        if probe.is_err() {
            tokio::time::sleep(Duration::from_millis(2)).await;
            probe = place.dial_driver().await;
        }
    }
    let probe = probe?;
    let (pid, address) = (peer(&probe)?, probe.peer_addr()?);
    let process = Process::new(pid.as_raw_nonzero().get())?;
    let accepted: HashSet<u64> = (process.unix()?.into_iter())
        .filter(|entry| {
            entry.state == procfs::net::UnixState::CONNECTED && entry.path.as_deref() == address.as_pathname()
        })
        .map(|entry| entry.inode)
        .collect();
    let mut late = false;
    let is_accepted = |target: &FDTarget| matches!(target, FDTarget::Socket(inode) if accepted.contains(inode));
    let is_ours = |connection: &OwnedFd| {
        rustix::net::sockopt::socket_peercred(connection).is_ok_and(|client| client.pid == rustix::process::getpid())
    };
    for open in process.fd()?.flatten().filter(|open| is_accepted(&open.target)) {
        let handle = pidfd_open(pid, PidfdFlags::empty());
        late |= match handle.and_then(|handle| pidfd_getfd(handle, open.fd, PidfdGetfdFlags::empty())) {
            Ok(connection) => {
                !is_ours(&connection) && rustix::net::shutdown(&connection, rustix::net::Shutdown::Both).is_ok()
            }
            // The connection stays, and its calls will be missed.
            Err(error) => [Errno::NOSYS, Errno::PERM].contains(&error),
        };
    }
    Ok(late)
}

/// Kills the process that listens on the driver's socket. One that is already dead is left alone.
pub(super) async fn kill_plugin(path: &Path) -> Result<()> {
    match Place::open(path)?.dial_driver().await {
        Ok(stream) => kill_peer(&stream),
        Err(_) => Ok(()),
    }
}
