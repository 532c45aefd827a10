//! The `aws-chunked` framing, decoded as it streams by.
//!
//! No chunk is buffered, so a large one costs no memory. Its bytes are passed on before its signature
//! is checked: nothing may be made visible until [`Decoder::finish`] has succeeded.

use bytes::{Buf, Bytes};
use http::StatusCode;
use sha2::{Digest, Sha256};

use super::signing::Chain;
use crate::error::{Error, Result, error};

/// Bounds what is stored on the strength of a signature that is still to be checked. Only the declared length
/// bounds an unsigned chunk: some SDKs send a whole part as one.
const MAX_SIGNED_CHUNK: u64 = 16 << 20;

const MAX_LINE: usize = 256;
const MAX_TRAILER: usize = 1024;

enum State {
    /// Before a chunk's size and signature.
    Opening,
    Data {
        left: u64,
    },
    /// Before the line break that follows a chunk's data.
    Closing,
    /// After the chunk of size zero.
    Trailer,
}

pub struct Decoder {
    state: State,
    /// Of the declared length, what no chunk has claimed yet.
    unclaimed: u64,
    /// The unfinished line, or the trailer so far.
    text: Vec<u8>,
    signed: Option<Signed>,
    /// The name of the trailer that must come.
    trailer: Option<String>,
}

struct Signed {
    chain: Chain,
    hash: Sha256,
    signature: Vec<u8>,
}

impl Decoder {
    pub fn new(len: u64, chain: Option<Chain>, trailer: Option<String>) -> Self {
        let signed = chain.map(|chain| Signed { chain, hash: Sha256::new(), signature: Vec::new() });
        Self { state: State::Opening, unclaimed: len, text: Vec::new(), signed, trailer }
    }

    /// The next piece of data in `input`, or `None` once `input` is used up.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Option<Bytes>> {
        while !input.is_empty() {
            match self.state {
                State::Opening => {
                    if self.read_line(input)? {
                        self.open_chunk()?;
                    }
                }
                State::Closing => match self.read_line(input)? {
                    true if self.text.is_empty() => self.close_chunk(State::Opening)?,
                    true => return Err(bad_framing()),
                    false => {}
                },
                State::Data { left } => {
                    let data = input.split_to(left.min(input.len() as u64) as usize);
                    let left = left - data.len() as u64;
                    self.state = if left == 0 { State::Closing } else { State::Data { left } };
                    if let Some(signed) = &mut self.signed {
                        signed.hash.update(&data);
                    }
                    return Ok(Some(data));
                }
                State::Trailer if self.text.len() + input.len() > MAX_TRAILER => return Err(bad_trailer()),
                State::Trailer => self.text.extend_from_slice(&std::mem::take(input)),
            }
        }
        Ok(None)
    }

    /// Checks that the body ended where it should, and gives the value of its trailer.
    pub fn finish(&mut self) -> Result<Option<String>> {
        if !matches!(self.state, State::Trailer) {
            return Err(wrong_length());
        }
        // Clients differ in their line breaks and blank lines here.
        let text = str::from_utf8(&self.text).map_err(|_| bad_trailer())?;
        let mut lines = text.lines().filter(|line| !line.is_empty());
        let mut field = |name: &str| match lines.next().and_then(|line| line.split_once(':')) {
            Some((given, value)) if given.eq_ignore_ascii_case(name) => Ok(value.trim()),
            _ => Err(bad_trailer()),
        };
        let value = self.trailer.as_deref().map(&mut field).transpose()?;
        if let (Some(name), Some(value), Some(signed)) = (&self.trailer, value, &mut self.signed) {
            let hash = Sha256::digest(format!("{name}:{value}\n"));
            signed.chain.check_trailer(hash.into(), field("x-amz-trailer-signature")?.as_bytes())?;
        }
        if lines.next().is_some() {
            return Err(bad_trailer());
        }
        Ok(value.map(String::from))
    }

    /// Whether `text` now holds a whole line, less its line break.
    fn read_line(&mut self, input: &mut Bytes) -> Result<bool> {
        let end = input.iter().take(MAX_LINE).position(|&byte| byte == b'\n');
        let len = end.map_or(input.len(), |end| end + 1);
        if self.text.len() + len > MAX_LINE {
            return Err(bad_framing());
        }
        self.text.extend_from_slice(&input[..len]);
        input.advance(len);
        if end.is_some() {
            let line = self.text.strip_suffix(b"\r\n").ok_or_else(bad_framing)?;
            self.text.truncate(line.len());
        }
        Ok(end.is_some())
    }

    fn open_chunk(&mut self) -> Result<()> {
        let line = str::from_utf8(&self.text).map_err(|_| bad_framing())?;
        let size = match &mut self.signed {
            Some(signed) => {
                let (size, signature) = line.split_once(";chunk-signature=").ok_or_else(bad_framing)?;
                signature.as_bytes().clone_into(&mut signed.signature);
                size
            }
            None => line,
        };
        let size = u64::from_str_radix(size, 16).map_err(|_| bad_framing())?;
        self.text.clear();
        if self.signed.is_some() && size > MAX_SIGNED_CHUNK {
            let message = format!("A signed chunk is at most {} MiB.", MAX_SIGNED_CHUNK >> 20);
            return Err(Error::custom("InvalidChunkSizeError", StatusCode::BAD_REQUEST, message));
        }
        self.unclaimed = self.unclaimed.checked_sub(size).ok_or_else(wrong_length)?;
        match (size, self.unclaimed) {
            (0, 0) => self.close_chunk(State::Trailer)?,
            (0, _) => return Err(wrong_length()),
            (left, _) => self.state = State::Data { left },
        }
        Ok(())
    }

    fn close_chunk(&mut self, next: State) -> Result<()> {
        self.state = next;
        let Some(Signed { chain, hash, signature }) = &mut self.signed else { return Ok(()) };
        chain.check_chunk(hash.finalize_reset().into(), signature)
    }
}

fn bad_framing() -> Error {
    error!(IncompleteBody, "The body is not valid aws-chunked.")
}

fn wrong_length() -> Error {
    error!(IncompleteBody, "The chunks do not add up to x-amz-decoded-content-length.")
}

fn bad_trailer() -> Error {
    Error::custom("MalformedTrailerError", StatusCode::BAD_REQUEST, "The trailer is not the one declared.")
}

#[cfg(test)]
mod tests {
    use super::super::signing::SigningKey;
    use super::*;
    use crate::error::code_of;

    fn run(mut decoder: Decoder, body: &str, step: usize) -> Result<(Vec<u8>, Option<String>)> {
        let mut data = Vec::new();
        for piece in body.as_bytes().chunks(step) {
            let mut piece = Bytes::copy_from_slice(piece);
            while let Some(decoded) = decoder.decode(&mut piece)? {
                data.extend(decoded);
            }
        }
        Ok((data, decoder.finish()?))
    }

    fn unsigned(len: u64) -> Decoder {
        Decoder::new(len, None, Some("x-amz-checksum-crc32".into()))
    }

    const BODY: &str = "3\r\nabc\r\n2\r\n\r\n\r\n0\r\nx-amz-checksum-crc32:AAAA\r\n\r\n";

    #[test]
    fn a_body_decodes_however_it_is_cut_into_reads() {
        for step in 1..=BODY.len() {
            assert_eq!(run(unsigned(5), BODY, step).unwrap(), (b"abc\r\n".into(), Some("AAAA".into())));
        }
    }

    #[test]
    fn a_body_of_another_length_or_without_its_trailer_is_refused() {
        for len in [4, 6] {
            assert_eq!(code_of(run(unsigned(len), BODY, 7)), "IncompleteBody");
        }
        for end in 0..=BODY.find(':').unwrap() {
            assert!(run(unsigned(5), &BODY[..end], 7).is_err(), "{end}");
        }
        for body in
            [BODY.replace("crc32", "sha1"), format!("{BODY}more:1\r\n"), BODY.to_owned() + &"\n".repeat(2000)]
        {
            assert_eq!(code_of(run(unsigned(5), &body, 7)), "MalformedTrailerError");
        }
    }

    #[test]
    fn neither_a_huge_chunk_nor_an_endless_line_is_buffered() {
        let mut start = Bytes::from("100000000\r\nab");
        assert_eq!(unsigned(1 << 32).decode(&mut start).unwrap().unwrap(), "ab");
        assert_eq!(code_of(unsigned(1 << 32).decode(&mut "100000001\r\n".into())), "IncompleteBody");
        assert_eq!(code_of(unsigned(5).decode(&mut vec![b'0'; 300].into())), "IncompleteBody");
    }

    /// The example of "Signature calculations for trailing headers" in Amazon S3's API reference.
    #[test]
    fn signed_chunks_and_trailer_are_checked() {
        let decoder = || {
            let (secret, scope) =
                ("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "20130524/us-east-1/s3/aws4_request");
            let seed = "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e";
            let chain = Chain::new(SigningKey::new(secret, "20130524T000000Z", scope), seed);
            Decoder::new(66560, Some(chain), Some("x-amz-checksum-crc32c".into()))
        };
        let body = format!(
            "10000;chunk-signature=b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2\r\n{}\r\n\
             400;chunk-signature=1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7\r\n{}\r\n\
             0;chunk-signature=2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992\r\n\
             x-amz-checksum-crc32c:sOO8/Q==\r\n\
             x-amz-trailer-signature:d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n\r\n",
            "a".repeat(65536),
            "a".repeat(1024)
        );
        assert_eq!(run(decoder(), &body, 1000).unwrap(), (vec![b'a'; 66560], Some("sOO8/Q==".into())));
        for (from, to) in [("\r\naaaa", "\r\naaab"), ("2ca2", "2ca3"), ("sOO8", "sOO9")] {
            assert_eq!(code_of(run(decoder(), &body.replace(from, to), 1000)), "SignatureDoesNotMatch");
        }
    }
}
