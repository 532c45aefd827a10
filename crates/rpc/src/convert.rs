//! The store's types as protobuf messages, and back.

use bytes::Bytes;
use onefold_block::{Address, Fingerprint, Generation, RunId, Serial};
use onefold_derrick::Class;
use onefold_disk::{FragmentHead, FragmentKey, PAGE, Payload, Shape};
use tonic::Status;

use crate::framing::Bulk;
use crate::proto;

/// A type that has a message.
pub(crate) trait Wire: Sized {
    type Message;

    fn to_wire(&self) -> Self::Message;
    /// None if a field is missing or out of range.
    fn from_wire(message: Self::Message) -> Option<Self>;
}

pub(crate) fn malformed() -> Status {
    Status::invalid_argument("the message is malformed")
}

pub(crate) fn required<T: Wire>(message: Option<T::Message>) -> Result<T, Status> {
    message.and_then(T::from_wire).ok_or_else(malformed)
}

pub(crate) fn each<T: Wire>(messages: Vec<T::Message>) -> Result<Vec<T>, Status> {
    messages.into_iter().map(|message| required(Some(message))).collect()
}

impl Wire for Serial {
    type Message = proto::Serial;

    fn to_wire(&self) -> proto::Serial {
        proto::Serial { incarnation: self.incarnation, count: self.count }
    }

    fn from_wire(message: proto::Serial) -> Option<Self> {
        Some(Self { incarnation: message.incarnation, count: message.count })
    }
}

impl Wire for RunId {
    type Message = proto::RunId;

    fn to_wire(&self) -> proto::RunId {
        proto::RunId { position: self.position, serial: Some(self.serial.to_wire()) }
    }

    fn from_wire(message: proto::RunId) -> Option<Self> {
        Some(Self { position: message.position, serial: Serial::from_wire(message.serial?)? })
    }
}

impl Wire for Address {
    type Message = proto::Address;

    fn to_wire(&self) -> proto::Address {
        let fingerprint = Bytes::copy_from_slice(&self.fingerprint.0);
        proto::Address { run: Some(self.run.to_wire()), number: self.number, fingerprint }
    }

    fn from_wire(message: proto::Address) -> Option<Self> {
        let fingerprint = Fingerprint(message.fingerprint[..].try_into().ok()?);
        Some(Self { run: RunId::from_wire(message.run?)?, number: message.number, fingerprint })
    }
}

impl Wire for Vec<Fingerprint> {
    type Message = Bytes;

    fn to_wire(&self) -> Bytes {
        self.iter().map(|fingerprint| fingerprint.0).collect::<Vec<_>>().into_flattened().into()
    }

    fn from_wire(message: Bytes) -> Option<Self> {
        let (whole, rest) = message.as_chunks();
        rest.is_empty().then(|| whole.iter().copied().map(Fingerprint).collect())
    }
}

impl Wire for FragmentKey {
    type Message = proto::FragmentKey;

    fn to_wire(&self) -> proto::FragmentKey {
        proto::FragmentKey {
            run: Some(self.run.to_wire()),
            round: self.generation.round,
            serial: Some(self.generation.serial.to_wire()),
            index: self.index.into(),
        }
    }

    fn from_wire(message: proto::FragmentKey) -> Option<Self> {
        Some(Self {
            run: RunId::from_wire(message.run?)?,
            generation: Generation { round: message.round, serial: Serial::from_wire(message.serial?)? },
            index: message.index.try_into().ok()?,
        })
    }
}

impl Wire for FragmentHead {
    type Message = proto::FragmentHead;

    fn to_wire(&self) -> proto::FragmentHead {
        let Shape { class, data, parity, fragment_len, body_len, manifest_len, manifest_checksum, digests } =
            self.shape;
        let class = match class {
            Class::Data => proto::Class::Data,
            Class::Tree => proto::Class::Tree,
        };
        proto::FragmentHead {
            key: Some(self.key.to_wire()),
            class: class.into(),
            data: data.into(),
            parity: parity.into(),
            fragment_len,
            body_len,
            manifest_len,
            manifest_checksum,
            digests: digests.into(),
        }
    }

    fn from_wire(message: proto::FragmentHead) -> Option<Self> {
        let proto::FragmentHead { fragment_len, body_len, manifest_len, manifest_checksum, .. } = message;
        let class = match proto::Class::try_from(message.class).ok()? {
            proto::Class::Data => Class::Data,
            proto::Class::Tree => Class::Tree,
        };
        let (data, parity): (u8, u8) = (message.data.try_into().ok()?, message.parity.try_into().ok()?);
        let digests = message.digests.try_into().ok()?;
        let shape =
            Shape { class, data, parity, fragment_len, body_len, manifest_len, manifest_checksum, digests };
        let key = FragmentKey::from_wire(message.key?)?;
        (data > 0 && usize::from(data) + usize::from(parity) <= digests.len()).then_some(Self { key, shape })
    }
}

pub(crate) fn pack(payloads: Vec<Payload>) -> (Vec<proto::Payload>, Bulk) {
    let part = |Payload { bytes, checksums }| (proto::Payload { len: bytes.len() as u32, checksums }, bytes);
    let (messages, pieces) = payloads.into_iter().map(part).unzip();
    (messages, Bulk(pieces))
}

pub(crate) fn unpack(messages: Vec<proto::Payload>, mut bulk: Bytes) -> Result<Vec<Payload>, Status> {
    let paged = |part: &proto::Payload| part.checksums.len() == (part.len as usize).div_ceil(PAGE);
    if messages.iter().map(|part| part.len as usize).sum::<usize>() != bulk.len()
        || !messages.iter().all(paged)
    {
        return Err(malformed());
    }
    let payload =
        |proto::Payload { len, checksums }| Payload { bytes: bulk.split_to(len as usize), checksums };
    Ok(messages.into_iter().map(payload).collect())
}
