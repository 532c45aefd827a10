//! One gRPC message on an HTTP/2 stream, with its bulk kept away from the codec.
//!
//! tonic copies a message once to encode it and once to decode it. So a message's `bulk` field stays empty,
//! and its bytes ride beside it as a [`Bulk`] extension. They are spliced in here as the first field, and
//! cut out again on arrival. What crosses the wire is ordinary gRPC.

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
/// Bulk that arrives in one frame is handed on without a copy.
pub(crate) const REPLY_FRAME: u32 = 2 << 20;
/// A request's bulk must be copied to where a disk can write it. In frames this short, it comes from the cache.
pub(crate) const REQUEST_FRAME: u32 = 128 << 10;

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
    let mut message = Arriving::new(placing);
    while let Some(frame) = stream.data().await {
        let frame = frame.map_err(crate::status::broken)?;
        stream.flow_control().release_capacity(frame.len()).map_err(crate::status::broken)?;
        message.push(frame)?;
    }
    message.finish()
}

struct Arriving {
    placing: Placing,
    /// The prefix, and all that is not bulk.
    encoded: Vec<u8>,
    bulk: Filling,
}

enum Filling {
    /// Too little has come to tell whether there is bulk.
    Unknown,
    Absent,
    /// None of this many bytes has come.
    Announced(usize),
    /// With the number of bytes that have come.
    Partial(Buffer, usize),
    Whole(Bytes),
}

fn wrong_length() -> Status {
    Status::invalid_argument("the message is not as long as it says")
}

impl Arriving {
    fn new(placing: Placing) -> Self {
        Self { placing, encoded: Vec::new(), bulk: Filling::Unknown }
    }

    fn push(&mut self, mut frame: Bytes) -> Result<(), Status> {
        while !frame.is_empty() {
            self.bulk = match std::mem::replace(&mut self.bulk, Filling::Unknown) {
                Filling::Unknown => {
                    self.encoded.push(frame.get_u8());
                    self.read_head()?
                }
                Filling::Announced(len) if frame.len() >= len && len <= SMALL => {
                    Filling::Whole(Bytes::copy_from_slice(&frame.split_to(len)))
                }
                Filling::Announced(len) if frame.len() >= len && self.placing == Placing::Anywhere => {
                    Filling::Whole(frame.split_to(len))
                }
                Filling::Announced(len) => Filling::Partial(Buffer::new(len), 0),
                Filling::Partial(mut buffer, filled) => {
                    let end = buffer.len().min(filled + frame.len());
                    frame.copy_to_slice(&mut buffer[filled..end]);
                    if end < buffer.len() {
                        Filling::Partial(buffer, end)
                    } else {
                        Filling::Whole(buffer.freeze())
                    }
                }
                _ if self.encoded.len() + frame.len() > LONGEST_MESSAGE => return Err(wrong_length()),
                done @ (Filling::Absent | Filling::Whole(_)) => {
                    self.encoded.put(&mut frame);
                    done
                }
            };
        }
        Ok(())
    }

    /// Once the bulk's length has come, leaves the prefix that the message would have without the bulk.
    fn read_head(&mut self) -> Result<Filling, Status> {
        match self.encoded[..] {
            [0, a, b, c, d, BULK_TAG, .., last] if last < 0x80 => {
                let len = decode_varint(&mut &self.encoded[PREFIX + 1..]).map_err(|_| wrong_length())?;
                let whole = u32::from_be_bytes([a, b, c, d]);
                if whole as usize > LONGEST_MESSAGE {
                    return Err(Status::invalid_argument("the message is too long"));
                }
                let field = len.saturating_add((self.encoded.len() - PREFIX) as u64);
                let rest = u64::from(whole).checked_sub(field).ok_or_else(wrong_length)?;
                self.encoded.truncate(1);
                self.encoded.put_u32(rest as u32);
                Ok(if len == 0 { Filling::Whole(Bytes::new()) } else { Filling::Announced(len as usize) })
            }
            [0, _, _, _, _, BULK_TAG, ..] if self.encoded.len() < LONGEST_HEAD => Ok(Filling::Unknown),
            _ => Ok(if self.encoded.len() <= PREFIX { Filling::Unknown } else { Filling::Absent }),
        }
    }

    fn finish(self) -> Result<(Bytes, Bulk), Status> {
        let rest = (self.encoded.len().saturating_sub(PREFIX) as u32).to_be_bytes();
        match self.bulk {
            Filling::Unknown | Filling::Absent => Ok((self.encoded.into(), Bulk::default())),
            Filling::Whole(bulk) if self.encoded[1..PREFIX] == rest => {
                Ok((self.encoded.into(), Bulk(vec![bulk])))
            }
            _ => Err(wrong_length()),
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

    fn arrive(wire: &[u8], step: usize, placing: Placing) -> Result<(Bytes, Bulk), Status> {
        let mut message = Arriving::new(placing);
        wire.chunks(step).try_for_each(|frame| message.push(Bytes::copy_from_slice(frame)))?;
        message.finish()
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
                let (encoded, arrived) = arrive(&wire, step, Placing::Aligned).unwrap();
                assert_eq!((encoded, &arrived.0[0]), (framed(&lean), &bulk));
                assert!(len <= SMALL || arrived.0[0].as_ptr().addr() % onefold_block::ALIGN == 0);
            }
            assert_eq!(arrive(&wire, usize::MAX, Placing::Anywhere).unwrap().1.0, [bulk]);
            for wrong in [&wire[..wire.len() - 1], &wire[..PREFIX + 4], &[&wire[..], &[0]].concat()] {
                assert!(arrive(wrong, 9, Placing::Anywhere).is_err());
            }
        }
    }
}
