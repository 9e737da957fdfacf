//! Accepting clients that send a socket's path as the HTTP/2 `:authority`.
//!
//! The kubelet does so when it registers a plugin, and so do older gRPC libraries on every call. The `h2` crate resets
//! such a stream, and has no setting for it, so the header is put right before `h2` sees it.

use std::io;

use bytes::{Buf, BufMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::UnixStream,
};

const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
/// The largest frame that every HTTP/2 peer accepts.
const MAX_FRAME: usize = 16 << 10;
const MAX_HEADER_BLOCK: usize = 1 << 20;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

/// The server's side of a connection, on which every `:authority` is valid.
pub fn with_valid_authority(stream: UnixStream) -> impl AsyncRead + AsyncWrite + Unpin + Send + 'static {
    let (from_client, to_client) = stream.into_split();
    let (mended, to_server) = tokio::io::duplex(64 << 10);
    tokio::spawn(mend(BufReader::new(from_client), to_server));
    tokio::io::join(mended, to_client)
}

async fn mend(mut input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidData);
    let (mut decoder, mut encoder) = (loona_hpack::Decoder::new(), loona_hpack::Encoder::new());
    let mut frame = vec![0; PREFACE];
    input.read_exact(&mut frame).await?;
    output.write_all(&frame).await?;
    let (mut block, mut end_stream) = (Vec::new(), 0);
    loop {
        frame.resize(FRAME_HEADER, 0);
        input.read_exact(&mut frame).await?;
        let mut header = frame.as_slice();
        let (length, kind, flags, stream) =
            (header.get_uint(3) as usize, header.get_u8(), header.get_u8(), header.get_u32());
        frame.resize(FRAME_HEADER + length, 0);
        input.read_exact(&mut frame[FRAME_HEADER..]).await?;
        let mut payload = &frame[FRAME_HEADER..];
        match kind {
            HEADERS => {
                let padding = if flags & PADDED == 0 { 0 } else { payload.try_get_u8()?.into() };
                let start = if flags & PRIORITY == 0 { 0 } else { 5 };
                block = payload
                    .len()
                    .checked_sub(padding)
                    .and_then(|end| payload.get(start..end))
                    .ok_or_else(invalid)?
                    .to_vec();
                end_stream = flags & END_STREAM;
            }
            CONTINUATION if block.len() < MAX_HEADER_BLOCK => block.extend(payload),
            CONTINUATION => return Err(invalid()),
            _ => {
                output.write_all(&frame).await?;
                continue;
            }
        }
        if flags & END_HEADERS != 0 {
            let fields = decoder.decode(&block).map_err(|_| invalid())?;
            let mended = encoder.encode(fields.iter().map(|(name, value)| {
                let bad = name == b":authority" && http::uri::Authority::try_from(value.as_slice()).is_err();
                (name.as_slice(), if bad { b"localhost" } else { value.as_slice() })
            }));
            let (mut frames, last) = (Vec::new(), mended.len().saturating_sub(1) / MAX_FRAME);
            for index in 0..=last {
                let part = &mended[index * MAX_FRAME..mended.len().min((index + 1) * MAX_FRAME)];
                let (kind, flags) = if index == 0 { (HEADERS, end_stream) } else { (CONTINUATION, 0) };
                frames.put_uint(part.len() as u64, 3);
                frames.put_slice(&[kind, flags | if index == last { END_HEADERS } else { 0 }]);
                frames.put_u32(stream);
                frames.put_slice(part);
            }
            output.write_all(&frames).await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    #[tokio::test]
    async fn a_path_becomes_localhost_and_the_rest_is_kept() {
        let fields: [(&[u8], &[u8]); 2] = [(b":authority", b"/var/lib/kubelet/x.sock"), (b"x-token", b"kept")];
        let block = loona_hpack::Encoder::new().encode(fields);
        let data = frame(0, END_STREAM, b"body");
        let first = [&[2][..], &block[..5], &[0, 0]].concat();
        let input = [
            vec![7; PREFACE],
            frame(HEADERS, PADDED, &first),
            frame(CONTINUATION, END_HEADERS, &block[5..]),
            data.clone(),
        ]
        .concat();
        let mut output = Vec::new();
        assert_eq!(mend(input.as_slice(), &mut output).await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);

        let headers = output.strip_suffix(data.as_slice()).unwrap().strip_prefix(&[7; PREFACE]).unwrap();
        assert_eq!(headers, frame(HEADERS, END_HEADERS, &headers[FRAME_HEADER..]));
        let fields = loona_hpack::Decoder::new().decode(&headers[FRAME_HEADER..]).unwrap();
        assert_eq!(fields, [(b":authority".to_vec(), b"localhost".to_vec()), (b"x-token".to_vec(), b"kept".to_vec())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_frames_are_passed_on_or_refused(
            frames in prop::collection::vec((prop_oneof![Just(HEADERS), Just(CONTINUATION), any::<u8>()], any::<u8>(), prop::collection::vec(any::<u8>(), 0..12)), 0..5),
        ) {
            let input = Vec::from_iter([7; PREFACE].into_iter().chain(frames.iter().flat_map(|(kind, flags, payload)| frame(*kind, *flags, payload))));
            let (runtime, mut output) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), Vec::new());
            prop_assert!(runtime.block_on(mend(input.as_slice(), &mut output)).is_err());
            prop_assert!(output == input || frames.iter().any(|(kind, ..)| [HEADERS, CONTINUATION].contains(kind)));
        }
    }
}
