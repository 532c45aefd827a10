//! The five forms of a SigV4 payload, and the ways to spoil the chunked ones.

use bytes::Bytes;

use super::sign::Scope;
use super::{Checksum, Request, sha256_hex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Unsigned,
    Signed,
    SignedChunks,
    SignedChunksWithTrailer(Checksum),
    UnsignedChunksWithTrailer(Checksum),
}

/// A mistake in an aws-chunked body. Everything else about the request stays right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The body ends cleanly after this many chunks, with no final one.
    EndsAfterChunks(usize),
    WrongChunkSignature,
    MissingTrailer,
    WrongTrailerChecksum,
    WrongTrailerSignature,
}

impl Payload {
    pub const ALL: [Self; 5] = [
        Self::Unsigned,
        Self::Signed,
        Self::SignedChunks,
        Self::SignedChunksWithTrailer(Checksum::Crc32c),
        Self::UnsignedChunksWithTrailer(Checksum::Crc64Nvme),
    ];

    pub fn is_chunked(self) -> bool {
        !matches!(self, Self::Unsigned | Self::Signed)
    }

    pub(super) fn trailer(self) -> Option<Checksum> {
        match self {
            Self::SignedChunksWithTrailer(checksum) | Self::UnsignedChunksWithTrailer(checksum) => {
                Some(checksum)
            }
            _ => None,
        }
    }

    /// The value of `x-amz-content-sha256`.
    pub(super) fn content_sha256(self, body: &[Bytes]) -> String {
        match self {
            Self::Unsigned => "UNSIGNED-PAYLOAD".into(),
            Self::Signed => sha256_hex(&body.concat()),
            Self::SignedChunks => "STREAMING-AWS4-HMAC-SHA256-PAYLOAD".into(),
            Self::SignedChunksWithTrailer(_) => "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER".into(),
            Self::UnsignedChunksWithTrailer(_) => "STREAMING-UNSIGNED-PAYLOAD-TRAILER".into(),
        }
    }
}

/// The request's body as aws-chunks, whose signatures chain from the request's own.
pub(super) fn chunked(request: &Request, scope: &Scope, mut previous: String) -> Bytes {
    let signed = !matches!(request.payload, Payload::UnsignedChunksWithTrailer(_));
    let digest =
        |data: &[u8], flaw| sha256_hex(if request.flaw == Some(flaw) { b"other bytes" } else { data });
    let data = request.body.concat();
    let mut out = Vec::new();

    for (index, chunk) in data.chunks(request.chunk_size).chain([&[][..]]).enumerate() {
        if request.flaw == Some(Flaw::EndsAfterChunks(index)) {
            return out.into();
        }
        out.extend(format!("{:x}", chunk.len()).bytes());
        if signed {
            let subject =
                format!("{previous}\n{}\n{}", sha256_hex(b""), digest(chunk, Flaw::WrongChunkSignature));
            previous = scope.sign("AWS4-HMAC-SHA256-PAYLOAD", &subject);
            out.extend(format!(";chunk-signature={previous}").bytes());
        }
        out.extend(b"\r\n");
        if !chunk.is_empty() {
            out.extend_from_slice(chunk);
            out.extend(b"\r\n");
        }
    }

    if let Some(checksum) = request.payload.trailer().filter(|_| request.flaw != Some(Flaw::MissingTrailer)) {
        let wrong = request.flaw == Some(Flaw::WrongTrailerChecksum);
        let trailer =
            format!("{}:{}", checksum.header(), checksum.of(if wrong { b"other bytes" } else { &data }));
        out.extend(format!("{trailer}\r\n").bytes());
        if signed {
            let digest = digest(format!("{trailer}\n").as_bytes(), Flaw::WrongTrailerSignature);
            let signature = scope.sign("AWS4-HMAC-SHA256-TRAILER", &format!("{previous}\n{digest}"));
            out.extend(format!("x-amz-trailer-signature:{signature}\r\n").bytes());
        }
    }
    out.extend(b"\r\n");
    out.into()
}
