//! Talking to the store.

use std::{
    io::{self, BufReader, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;

use super::protocol::*;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// How long I/O waits for a store that is out of reach, before it fails.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Client {
    pub address: String,
    pub secret: String,
}

impl Client {
    fn connect<T: DeserializeOwned>(&self, request: Request) -> Result<(T, BufReader<TcpStream>), Error> {
        let exchange = || {
            let address = self.address.to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
            let stream = TcpStream::connect_timeout(&address, CONNECT_LIMIT)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(ANSWER_LIMIT))?;
            send(&stream, &Hello { secret: self.secret.clone(), request })?;
            let mut stream = BufReader::new(stream);
            io::Result::Ok((receive::<Result<T, Error>>(&mut stream, u64::MAX)?, stream))
        };
        let (answer, stream) = exchange().map_err(|error| Error::Unreachable(error.to_string()))?;
        Ok((answer?, stream))
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        Ok(self.connect(request)?.0)
    }
}

/// An attached volume.
pub(crate) struct Disk {
    client: Client,
    attachment: Attachment,
    stream: Option<BufReader<TcpStream>>,
}

impl Disk {
    pub(crate) fn new(client: Client, attachment: Attachment) -> Self {
        Disk { client, attachment, stream: None }
    }

    /// Sends `data`, and fills `reply`. A request that loses its connection is sent again on a new one.
    pub(crate) fn request(&mut self, io: Io, data: &[u8], reply: &mut [u8]) -> Result<(), Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.attempt(io, data, reply) {
                Err(Error::Unreachable(_)) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(100))
                }
                result => return result,
            }
        }
    }

    fn attempt(&mut self, io: Io, data: &[u8], reply: &mut [u8]) -> Result<(), Error> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.client.connect::<Volume>(Request::Open(self.attachment.clone()))?.1,
        };
        let mut exchange = || {
            stream.get_mut().write_all(&[io.encode().as_slice(), data].concat())?;
            let mut status = [0];
            stream.read_exact(&mut status)?;
            let status = IoStatus::from_repr(status[0]).ok_or(io::ErrorKind::InvalidData)?;
            if status == IoStatus::Done {
                stream.read_exact(reply)?;
            }
            io::Result::Ok(status)
        };
        let status = exchange().map_err(|error| Error::Unreachable(error.to_string()))?;
        self.stream = Some(stream);
        match status {
            IoStatus::Done => Ok(()),
            IoStatus::Failed => Err(Error::Broken("an I/O error".into())),
            IoStatus::Fenced => Err(Error::Fenced),
        }
    }

    pub(crate) fn size(&mut self) -> Result<u64, Error> {
        let mut size = [0; 8];
        self.request(Io { op: Op::Size, offset: 0, length: 0 }, &[], &mut size)?;
        Ok(u64::from_be_bytes(size))
    }
}
