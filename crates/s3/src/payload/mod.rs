//! A request's body in any of SigV4's five forms, or the file of a POST upload, as plain bytes.
//!
//! The end of a payload is reported only once its length, its hash or signatures, and its trailer have
//! proved right. Until then its bytes are unproven.

mod chunked;
mod multipart;
mod signing;

use std::ops::RangeInclusive;

use bytes::Bytes;
use http::StatusCode;
use http_body::Body;
use http_body_util::BodyExt;
use prometheus_client::metrics::counter::Counter;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, error};
use crate::guard::{CONTENT_SHA256, Claim};
use crate::head::{self, Head};
use crate::server::RequestBody;
use chunked::Decoder;
pub use multipart::Preamble;
use signing::Chain;
pub use signing::{SigningKey, hex};

pub const TRAILER: &str = "x-amz-trailer";
pub const DECODED_LENGTH: &str = "x-amz-decoded-content-length";

/// The most that one PUT, part or copy may hold.
pub const MAX_DATA: u64 = 5 << 30;

/// Room for 10,000 parts, or for 1,000 keys of the greatest length with every character escaped.
const MAX_DOCUMENT: u64 = 8 << 20;

enum Form {
    Unsigned,
    Hashed { hash: Sha256, expected: [u8; 64] },
    Chunked(Box<Decoder>),
    File(Box<multipart::File>),
}

pub struct Payload {
    body: RequestBody,
    form: Form,
    len: Option<u64>,
    /// What has arrived and is not decoded yet.
    input: Bytes,
    received: Counter,
    /// The value of the declared trailer, once the payload has ended.
    pub trailer: Option<String>,
}

impl Payload {
    /// `signer` is a claim and the secret key with which it has been verified.
    pub fn new(
        head: &Head,
        body: RequestBody,
        signer: Option<(&Claim, &str)>,
        received: Counter,
    ) -> Result<Self> {
        let trailer = head.restored_header(TRAILER)?.map(str::to_ascii_lowercase);
        let chain = || match signer {
            Some((Claim::V4(claim), secret_key)) => {
                Ok(Some(Chain::new(SigningKey::new(secret_key, &claim.time, claim.scope), claim.signature)))
            }
            _ => Err(error!(InvalidRequest, "Signed chunks need a request that is signed in version 4.")),
        };
        let mut len =
            body.size_hint().exact().filter(|_| head.headers.contains_key(http::header::CONTENT_LENGTH));
        let decoded_len =
            head.restored_header(DECODED_LENGTH)?.map(|len| head::parse(DECODED_LENGTH, len)).transpose()?;
        let mut chunked = |chain, trailer| {
            len = decoded_len;
            let len =
                len.ok_or_else(|| error!(MissingContentLength, "aws-chunked needs {DECODED_LENGTH}."))?;
            Ok::<_, Error>(Form::Chunked(Box::new(Decoder::new(len, chain, trailer))))
        };
        let form = match (head.restored_header(CONTENT_SHA256)?, trailer) {
            (Some("STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), None) => chunked(chain()?, None)?,
            (Some("STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"), trailer @ Some(_)) => {
                chunked(chain()?, trailer)?
            }
            (Some("STREAMING-UNSIGNED-PAYLOAD-TRAILER"), trailer @ Some(_)) => chunked(None, trailer)?,
            (None | Some("UNSIGNED-PAYLOAD"), None) => Form::Unsigned,
            (Some(hash), None) if let Ok(expected) = hash.as_bytes().try_into() => {
                Form::Hashed { hash: Sha256::new(), expected }
            }
            _ => return Err(error!(InvalidRequest, "{CONTENT_SHA256} and {TRAILER} do not go together.")),
        };
        if decoded_len.is_some() && decoded_len != len {
            return Err(error!(
                InvalidRequest,
                "{DECODED_LENGTH} is given, but the payload is not aws-chunked."
            ));
        }
        Ok(Self { body, form, len, input: Bytes::new(), received, trailer: None })
    }

    /// Reads a form's fields. From then on the payload is the form's file.
    pub async fn read_to_file(&mut self, preamble: &mut Preamble) -> Result<()> {
        let mut rest =
            self.len.ok_or_else(|| error!(MissingContentLength, "A form needs a Content-Length."))?;
        while let Some(mut piece) = self.next().await? {
            rest -= piece.len() as u64;
            if preamble.read(&mut piece)? {
                self.form = Form::File(Box::new(preamble.file(rest + piece.len() as u64)));
                self.input = piece;
                return Ok(());
            }
        }
        Err(multipart::malformed())
    }

    pub fn limit_file(&mut self, sizes: RangeInclusive<u64>) -> Result<()> {
        if let Form::File(file) = &mut self.form {
            self.len = Some(file.limit(sizes)?);
        }
        Ok(())
    }

    /// The length of an object or part, known and within bounds before any of it is read. A form's file may
    /// prove up to 20 KiB shorter.
    pub fn data_len(&self) -> Result<u64> {
        match self.len {
            None => Err(error!(MissingContentLength, "An upload needs a Content-Length.")),
            Some(len) if len > MAX_DATA => Err(error!(EntityTooLarge, "One PUT or part is at most 5 GiB.")),
            Some(len) => Ok(len),
        }
    }

    /// The next piece. Do not call it again after `None` or an error.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let decoded = match &mut self.form {
                Form::Chunked(decoder) => decoder.decode(&mut self.input)?,
                Form::File(file) => file.decode(&mut self.input)?,
                Form::Unsigned | Form::Hashed { .. } => None,
            };
            if decoded.is_some() {
                return Ok(decoded);
            }
            let Some(frame) = self.body.frame().await else { return self.finish().map(|()| None) };
            let Ok(bytes) = frame?.into_data() else { continue };
            self.received.inc_by(bytes.len() as u64);
            match &mut self.form {
                Form::Unsigned => return Ok(Some(bytes)),
                Form::Hashed { hash, .. } => {
                    hash.update(&bytes);
                    return Ok(Some(bytes));
                }
                Form::Chunked(_) | Form::File(_) => self.input = bytes,
            }
        }
    }

    /// The whole of a payload that is a request's XML.
    pub async fn collect(&mut self) -> Result<Vec<u8>> {
        let check = |len| match len {
            0..=MAX_DOCUMENT => Ok(()),
            _ => Err(error!(MaxMessageLengthExceeded, "A request's XML is at most 8 MiB.")),
        };
        check(self.len.unwrap_or(0))?;
        let mut document = Vec::new();
        while let Some(piece) = self.next().await? {
            check((document.len() + piece.len()) as u64)?;
            document.extend_from_slice(&piece);
        }
        Ok(document)
    }

    fn finish(&mut self) -> Result<()> {
        match &mut self.form {
            Form::Unsigned => {}
            Form::Hashed { hash, expected } => {
                if hex(hash.finalize_reset().into()) != *expected {
                    let message = "The body's SHA-256 is not that in x-amz-content-sha256.";
                    return Err(Error::custom("XAmzContentSHA256Mismatch", StatusCode::BAD_REQUEST, message));
                }
            }
            Form::Chunked(decoder) => self.trailer = decoder.finish()?,
            Form::File(file) => file.finish()?,
        }
        Ok(())
    }
}
