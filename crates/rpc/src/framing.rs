//! One gRPC message on an HTTP/2 stream, with its bulk kept away from the codec.
//!
//! tonic copies a message once to encode it and once to decode it. So a message's `bulk` field stays empty,
//! and its bytes ride beside it as a [`Bulk`] extension. They are spliced in here as the first field, and
//! cut out again on arrival. What crosses the wire is ordinary gRPC.

use std::collections::VecDeque;
use std::convert::Infallible;

use bytes::{Buf, BufMut, Bytes};
use h2::{RecvStream, SendStream};
use http::{Extensions, HeaderMap};
use http_body::Frame;
use http_body_util::StreamBody;
use onefold_block::Buffer;
use prost::encoding::{decode_varint, encode_varint};
use tonic::Status;

/// Room for a run's fragments or a batch of log records, of 17 MiB at most, several times over.
pub(crate) const LONGEST_MESSAGE: usize = 64 << 20;

/// Flow control only has to keep a fast link full: memory is bounded by the callers, and by the server.
pub(crate) const STREAM_WINDOW: u32 = 16 << 20;
pub(crate) const CONNECTION_WINDOW: u32 = 32 << 20;
/// A fragment that arrives in one frame is handed on without a copy.
pub(crate) const LONGEST_FRAME: u32 = 2 << 20;

/// A flag for compression, and the length.
const PREFIX: usize = 5;
/// Field 15, of bytes.
const BULK_TAG: u8 = 15 << 3 | 2;
const LONGEST_HEAD: usize = PREFIX + 1 + 10;
/// Up to here, a copy costs less than a frame of its own, or than keeping a larger buffer alive.
const SMALL: usize = 16 << 10;

/// The pieces of a message's `bulk` field. A message that has arrived has one.
#[derive(Clone, Default)]
pub(crate) struct Bulk(pub Vec<Bytes>);

impl Bulk {
    pub fn take(extensions: &mut Extensions) -> Self {
        extensions.remove().unwrap_or_default()
    }

    pub fn arrived(extensions: &mut Extensions) -> Bytes {
        Self::take(extensions).0.pop().unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }
}

/// Where bulk should lie once it has arrived.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placing {
    Anywhere,
    /// So that a disk can write it from there.
    Aligned,
}

/// A body that is all there.
pub(crate) type Whole =
    StreamBody<futures::stream::Iter<std::vec::IntoIter<Result<Frame<Bytes>, Infallible>>>>;

pub(crate) fn whole(encoded: Bytes, trailers: Option<HeaderMap>) -> Whole {
    let data = (!encoded.is_empty()).then(|| Frame::data(encoded));
    let frames: Vec<_> = data.into_iter().chain(trailers.map(Frame::trailers)).map(Ok).collect();
    StreamBody::new(futures::stream::iter(frames))
}

/// The frames of the message that tonic has `encoded`, with `bulk` in it. None of them is empty.
pub(crate) fn splice(encoded: Bytes, bulk: Bulk) -> Result<Vec<Bytes>, Status> {
    let len = bulk.len();
    if len + encoded.len() + LONGEST_HEAD > LONGEST_MESSAGE {
        return Err(Status::invalid_argument(format!("a message of {len} bytes is too long")));
    } else if encoded.len() < PREFIX {
        return Ok(Vec::new());
    } else if len == 0 {
        return Ok(vec![encoded]);
    }
    let rest = encoded.slice(PREFIX..);
    let mut head = Vec::with_capacity(LONGEST_HEAD + if len <= SMALL { len + rest.len() } else { 0 });
    head.put_u8(0);
    head.put_u32((1 + prost::length_delimiter_len(len) + len + rest.len()) as u32);
    head.put_u8(BULK_TAG);
    encode_varint(len as u64, &mut head);
    let pieces = bulk.0.into_iter().chain([rest]).filter(|piece| !piece.is_empty());
    if len <= SMALL {
        pieces.for_each(|piece| head.extend_from_slice(&piece));
        return Ok(vec![head.into()]);
    }
    Ok([head.into()].into_iter().chain(pieces).collect())
}

/// Queues the frames, and ends the stream with the last of them unless there are trailers.
pub(crate) fn send(
    stream: &mut SendStream<Bytes>,
    frames: Vec<Bytes>,
    trailers: Option<HeaderMap>,
) -> Result<(), h2::Error> {
    let count = frames.len();
    for (at, frame) in frames.into_iter().enumerate() {
        stream.send_data(frame, at + 1 == count && trailers.is_none())?;
    }
    trailers.map_or(Ok(()), |trailers| stream.send_trailers(trailers))
}

/// Reads a stream's message to its end. Gives what is left for tonic to decode, and the bulk.
pub(crate) async fn receive(stream: &mut RecvStream, placing: Placing) -> Result<(Bytes, Bulk), Status> {
    let mut frames = Frames::default();
    while let Some(frame) = stream.data().await {
        let frame = frame.map_err(crate::status::broken)?;
        stream.flow_control().release_capacity(frame.len()).map_err(crate::status::broken)?;
        frames.len += frame.len();
        frames.queue.push_back(frame);
        if frames.len > LONGEST_MESSAGE {
            return Err(Status::invalid_argument("the message is too long"));
        }
    }
    frames.cut(placing).ok_or_else(|| Status::invalid_argument("the message is not as long as it says"))
}

#[derive(Default)]
struct Frames {
    queue: VecDeque<Bytes>,
    len: usize,
}

impl Frames {
    fn cut(mut self, placing: Placing) -> Option<(Bytes, Bulk)> {
        let head: Vec<u8> = self.queue.iter().flatten().copied().take(LONGEST_HEAD).collect();
        let Some((&[0, a, b, c, d, BULK_TAG], mut after)) = head.split_first_chunk() else {
            return Some((self.take(self.len, Placing::Anywhere), Bulk::default()));
        };
        let len = usize::try_from(decode_varint(&mut after).ok()?).ok()?;
        let head_len = head.len() - after.len();
        if u32::from_be_bytes([a, b, c, d]) as usize + PREFIX != self.len || len > self.len - head_len {
            return None;
        }
        self.copy_to(&mut [0; LONGEST_HEAD][..head_len]);
        let bulk = self.take(len, placing);
        let mut encoded = vec![0; PREFIX + self.len];
        encoded[1..PREFIX].copy_from_slice(&(self.len as u32).to_be_bytes());
        self.copy_to(&mut encoded[PREFIX..]);
        Some((encoded.into(), Bulk(vec![bulk])))
    }

    fn take(&mut self, len: usize, placing: Placing) -> Bytes {
        if len <= SMALL {
            let mut bytes = vec![0; len];
            self.copy_to(&mut bytes);
            return bytes.into();
        }
        match self.queue.front_mut() {
            Some(frame) if frame.len() >= len && placing == Placing::Anywhere => {
                self.len -= len;
                frame.split_to(len)
            }
            _ => {
                let mut buffer = Buffer::new(len);
                self.copy_to(&mut buffer);
                buffer.freeze()
            }
        }
    }

    fn copy_to(&mut self, mut target: &mut [u8]) {
        self.len -= target.len();
        while let Some(frame) = self.queue.front_mut().filter(|_| !target.is_empty()) {
            let (now, later) = target.split_at_mut(target.len().min(frame.len()));
            frame.copy_to_slice(now);
            target = later;
            if frame.is_empty() {
                self.queue.pop_front();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::proto::WriteRequest;

    fn framed(message: &WriteRequest) -> Bytes {
        [&[0], &(message.encoded_len() as u32).to_be_bytes()[..], &message.encode_to_vec()].concat().into()
    }

    fn frames(wire: &[u8], step: usize) -> Frames {
        Frames { queue: wire.chunks(step).map(Bytes::copy_from_slice).collect(), len: wire.len() }
    }

    #[test]
    fn bulk_is_an_ordinary_field_on_the_wire_however_the_frames_fall() {
        let lean = WriteRequest { disk: 7, ..WriteRequest::default() };
        for len in [1, 127, 128, SMALL, SMALL + 1, 100_000] {
            let bulk: Bytes = (0..len).map(|at| (at % 251) as u8).collect();
            let pieces = Bulk(vec![bulk.slice(..len / 2), Bytes::new(), bulk.slice(len / 2..)]);
            let wire = splice(framed(&lean), pieces).unwrap().concat();
            let full = WriteRequest { bulk: bulk.clone(), ..lean.clone() };
            assert_eq!(WriteRequest::decode(&wire[PREFIX..]).unwrap(), full);
            assert_eq!(wire[..PREFIX], framed(&full)[..PREFIX]);

            for step in [1, 7, 4096, usize::MAX] {
                let (encoded, arrived) = frames(&wire, step).cut(Placing::Aligned).unwrap();
                assert_eq!((encoded, &arrived.0[0]), (framed(&lean), &bulk));
                assert!(len <= SMALL || arrived.0[0].as_ptr().addr() % onefold_block::ALIGN == 0);
            }
            assert!(frames(&wire[..wire.len() - 1], 9).cut(Placing::Anywhere).is_none());
        }
    }
}
