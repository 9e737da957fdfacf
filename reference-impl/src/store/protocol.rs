//! A connection starts with one line of JSON, a [`Hello`], and gets one line back, a `Result`.
//!
//! After [`Request::Open`] it carries I/O instead: an [`Io`] header, then a write's data. The answer is one byte, an
//! [`IoStatus`], followed on success by a read's data or by the size.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use strum::FromRepr;

pub(crate) const MAX_HELLO: u64 = 64 << 10;
pub(crate) const MAX_IO: u32 = 32 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub secret: String,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Asking again for a name gives the same volume.
    Create {
        name: String,
        bytes: u64,
        source: Option<Source>,
        leased: bool,
    },
    Delete(String),
    Get(String),
    List,
    /// Like `List`, but from a report that may lag.
    Status,
    Resize {
        volume: String,
        bytes: u64,
    },
    /// Answers with the generation.
    Attach {
        volume: String,
        node: String,
        shared: bool,
    },
    /// From that node, or from all.
    Detach {
        volume: String,
        node: Option<String>,
    },
    Snapshot {
        name: String,
        volume: String,
    },
    DeleteSnapshot(String),
    ListSnapshots,
    SetFault {
        fault: Fault,
        on: bool,
    },

    // A node's secret allows only these.
    Register(String),
    /// Like `Attach`, for a volume that was created as leased. A holder that has gone silent loses its lease.
    Lease {
        volume: String,
        node: String,
        shared: bool,
    },
    EndLease {
        volume: String,
        node: String,
    },
    /// Answers with the volume.
    Open(Attachment),
    /// Marks a format as begun or finished. One that was cut short may be done again.
    SetFormatting {
        attachment: Attachment,
        on: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Volume(String),
    Snapshot(String),
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Fault {
    FailReads,
    LagStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub volume: String,
    pub node: String,
    pub generation: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Volume {
    pub id: String,
    pub name: String,
    pub bytes: u64,
    pub source: Option<Source>,
    pub leased: bool,
    pub formatting: bool,
    /// The generation of each node that may do I/O.
    pub attachments: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub id: String,
    pub name: String,
    pub volume: String,
    pub bytes: u64,
    pub unix_time: u64,
}

#[derive(Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub(crate) enum Error {
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0} exists with other properties")]
    Conflict(String),
    #[error("the volume is in use on {0}")]
    InUse(String),
    #[error("the size is out of range")]
    Size,
    #[error("this node's attachment is no longer current")]
    Fenced,
    #[error("the secret does not allow this")]
    Denied,
    #[error("the store failed: {0}")]
    Broken(String),
    #[error("the store is unreachable: {0}")]
    Unreachable(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Error::Broken(error.to_string())
    }
}

pub(crate) fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

pub(crate) fn receive<T: DeserializeOwned>(stream: impl BufRead, limit: u64) -> io::Result<T> {
    let mut line = Vec::new();
    stream.take(limit).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

#[derive(Clone, Copy, Debug, PartialEq, FromRepr)]
#[repr(u8)]
pub(crate) enum Op {
    Read,
    Write,
    Zero,
    /// Answered once every earlier write is durable.
    Flush,
    /// Also keeps a lease alive.
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq, FromRepr)]
#[repr(u8)]
pub(crate) enum IoStatus {
    Done,
    Failed,
    Fenced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Io {
    pub op: Op,
    pub offset: u64,
    pub length: u32,
}

impl Io {
    pub(crate) fn encode(&self) -> Vec<u8> {
        [&[self.op as u8][..], &self.offset.to_be_bytes(), &self.length.to_be_bytes()].concat()
    }

    pub(crate) fn decode(mut stream: impl Read) -> io::Result<Io> {
        let ([mut op], mut offset, mut length) = ([[0]], [0; 8], [0; 4]);
        [&mut op[..], &mut offset, &mut length].into_iter().try_for_each(|field| stream.read_exact(field))?;
        let io = Op::from_repr(op[0]).map(|op| Io {
            op,
            offset: u64::from_be_bytes(offset),
            length: u32::from_be_bytes(length),
        });
        io.filter(|io| io.op == Op::Zero || io.length <= MAX_IO).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}
