//! Serving the store, with a thread per connection.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use rustix::fs::{FallocateFlags, fallocate};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{catalogue::Catalogue, protocol::*};
use crate::Defect;

/// How long a lease lasts after its holder was last heard.
const LEASE: Duration = Duration::from_secs(10);
/// How long the status report stands still under [`Fault::LagStatus`].
const LAG: Duration = Duration::from_secs(30);

pub(super) struct Store {
    catalogue: RwLock<Catalogue>,
    secret: String,
    node_secret: String,
    started: Instant,
    /// For each generation, when it was last heard and on which connection.
    heard: Mutex<HashMap<u64, (Instant, u64)>>,
    connections: AtomicU64,
    fail_reads: AtomicBool,
    stale_status: Mutex<Option<(Instant, Value)>>,
}

pub(crate) fn serve(listen: SocketAddr, folder: PathBuf, secret: String, node_secret: String) -> anyhow::Result<()> {
    Store::open(folder, secret, node_secret)?.serve(TcpListener::bind(listen)?);
    Ok(())
}

impl Store {
    pub(super) fn open(folder: PathBuf, secret: String, node_secret: String) -> io::Result<Self> {
        let catalogue = RwLock::new(Catalogue::open(folder)?);
        let (heard, connections, fail_reads, stale_status) = Default::default();
        Ok(Store {
            catalogue,
            secret,
            node_secret,
            started: Instant::now(),
            heard,
            connections,
            fail_reads,
            stale_status,
        })
    }

    pub(super) fn serve(&self, listener: TcpListener) {
        std::thread::scope(|scope| {
            for stream in listener.incoming().flatten() {
                scope.spawn(move || self.converse(stream));
            }
        });
    }

    fn converse(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // A client that is alive speaks every few seconds.
        stream.set_read_timeout(Some(Duration::from_secs(600)))?;
        let mut input = BufReader::new(&stream);
        let Hello { secret, request } = receive(&mut input, MAX_HELLO)?;
        // Comparing hashes tells a guesser nothing by its timing.
        let is = |known: &str| Sha256::digest(known) == Sha256::digest(&secret);
        let for_nodes = matches!(
            request,
            Request::Register(_)
                | Request::Lease { .. }
                | Request::EndLease { .. }
                | Request::Open(_)
                | Request::SetFormatting { .. }
        );
        if !(is(&self.secret) || for_nodes && is(&self.node_secret)) {
            return send(&stream, &Err::<(), _>(Error::Denied));
        }
        let Request::Open(attachment) = request else { return send(&stream, &self.answer(request)) };
        let connection = self.connections.fetch_add(1, SeqCst);
        let opened = (|| {
            let catalogue = self.catalogue.write();
            let volume = catalogue.admit(&attachment)?.clone();
            Ok::<_, Error>((File::options().read(true).write(true).open(catalogue.path(&volume.id))?, volume))
        })();
        send(&stream, &opened.as_ref().map(|(_, volume)| volume))?;
        let Ok((file, _)) = opened else { return Ok(()) };
        loop {
            let io = Io::decode(&mut input)?;
            let mut data = vec![0; if io.op == Op::Write { io.length as usize } else { 0 }];
            input.read_exact(&mut data)?;
            let reply = match self.perform(&attachment, connection, &file, io, &data) {
                Ok(reply) => [&[IoStatus::Done as u8], reply.as_slice()].concat(),
                Err(Error::Broken(_)) => vec![IoStatus::Failed as u8],
                Err(_) => vec![IoStatus::Fenced as u8],
            };
            (&stream).write_all(&reply)?;
        }
    }

    fn perform(
        &self,
        attachment: &Attachment,
        connection: u64,
        file: &File,
        io: Io,
        data: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let catalogue = self.catalogue.read();
        let bytes = match catalogue.admit(attachment) {
            // With this defect the fence stops new connections only.
            Err(Error::Fenced) if Defect::ZombieWriter.is_on() => file.metadata()?.len(),
            volume => volume?.bytes,
        };
        // A request that was delayed on an old connection must not land after its repeat on a new one.
        let mut heard = self.heard.lock();
        let last = heard.entry(attachment.generation).or_insert((self.started, connection));
        if last.1 > connection {
            return Err(Error::Fenced);
        }
        *last = (Instant::now(), connection);
        drop(heard);

        let (offset, length) = (io.offset, u64::from(io.length));
        if offset.checked_add(length).is_none_or(|end| end > bytes) || io.op == Op::Read && self.fail_reads.load(SeqCst)
        {
            return Err(Error::Broken("the request cannot be served".into()));
        }
        let mut reply = vec![0; if io.op == Op::Read { io.length as usize } else { 0 }];
        match io.op {
            Op::Read => file.read_exact_at(&mut reply, offset)?,
            Op::Write => file.write_all_at(data, offset)?,
            Op::Zero => fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, length)
                .map_err(io::Error::from)?,
            Op::Flush => file.sync_data()?,
            Op::Size => reply.extend(bytes.to_be_bytes()),
        }
        Ok(reply)
    }

    /// An attachment counts until it is ended, and a lease only while its holder is heard.
    fn in_use(&self, volume: &Volume, generation: u64) -> bool {
        !volume.leased || self.heard.lock().get(&generation).map_or(self.started, |(at, _)| *at).elapsed() < LEASE
    }

    fn answer(&self, request: Request) -> Result<Value, Error> {
        let mut catalogue = self.catalogue.write();
        let in_use = |volume: &Volume, generation| self.in_use(volume, generation);
        let list = |catalogue: &Catalogue| json!(Vec::from_iter(catalogue.volumes.values()));
        let answer = match request {
            Request::Get(id) => return Ok(json!(catalogue.volume(&id)?)),
            Request::List => return Ok(list(&catalogue)),
            Request::ListSnapshots => return Ok(json!(Vec::from_iter(catalogue.snapshots.values()))),
            Request::Status => {
                let stale = self.stale_status.lock().clone().filter(|(since, _)| since.elapsed() < LAG);
                return Ok(stale.map_or_else(|| list(&catalogue), |(_, status)| status));
            }
            Request::SetFault { fault: Fault::FailReads, on } => json!(self.fail_reads.store(on, SeqCst)),
            Request::SetFault { fault: Fault::LagStatus, on } => {
                *self.stale_status.lock() = on.then(|| (Instant::now(), list(&catalogue)));
                Value::Null
            }
            Request::Create { name, bytes, source, leased } => json!(catalogue.create(name, bytes, source, leased)?),
            Request::Delete(id) => json!(catalogue.delete(&id, in_use)?),
            Request::Resize { volume, bytes } => json!(catalogue.resize(&volume, bytes)?),
            Request::Attach { volume, node, shared } => json!(catalogue.attach(&volume, node, shared, in_use)?),
            Request::Detach { volume, node } => json!(catalogue.detach(&volume, node.as_deref())),
            Request::Snapshot { name, volume } => json!(catalogue.snapshot(name, volume)?),
            Request::DeleteSnapshot(id) => json!(catalogue.delete_snapshot(&id)?),
            Request::Register(node) => json!(catalogue.nodes.insert(node)),
            Request::Lease { volume, .. } | Request::EndLease { volume, .. } if !catalogue.volume(&volume)?.leased => {
                return Err(Error::Denied);
            }
            Request::Lease { volume, node, shared } => {
                let generation = catalogue.attach(&volume, node, shared, in_use)?;
                self.heard.lock().entry(generation).or_insert((self.started, 0)).0 = Instant::now();
                json!(generation)
            }
            Request::EndLease { volume, node } => json!(catalogue.detach(&volume, Some(&node))),
            Request::SetFormatting { attachment, on } => {
                catalogue.admit(&attachment)?;
                catalogue.volume(&attachment.volume)?.formatting = on;
                Value::Null
            }
            Request::Open(_) => return Err(Error::Denied),
        };
        catalogue.save()?;
        Ok(answer)
    }
}
