//! The `multipart/form-data` framing of a POST upload: a few fields, which are buffered, then a file, which
//! is not.

use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};
use memchr::memmem::{self, Finder};

use super::MAX_DATA;
use crate::error::{Error, Result, error};

/// The most that may come before the file's bytes, and after them.
const MAX_FIELDS: usize = 20 << 10;
const MAX_BOUNDARY: usize = 70;
const FILE: &str = "file";

pub fn malformed() -> Error {
    error!(MalformedPOSTRequest, "The body is not well-formed multipart/form-data.")
}

fn not_one_file() -> Error {
    error!(IncorrectNumberOfFilesInPostRequest, "A form holds exactly one field named file.")
}

fn too_long() -> Error {
    error!(
        MaxPostPreDataLengthExceededError,
        "A form's fields before the file, or after it, are at most 20 KiB."
    )
}

/// The value of `name` in a header such as `form-data; name="key"`. Browsers escape nothing with a backslash.
fn attribute<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut rest = header.split_once(';')?.1;
    loop {
        let (given, after) = rest.split_once('=')?;
        let (value, after) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(';').map_or((after.trim(), ""), |(value, after)| (value.trim(), after)),
        };
        if given.trim_matches([';', ' ', '\t']).eq_ignore_ascii_case(name) {
            return Some(value);
        }
        rest = after;
    }
}

/// The head of one part.
struct Opening<'a> {
    /// In lower case.
    name: String,
    filename: &'a str,
    len: usize,
}

impl<'a> Opening<'a> {
    /// `text` follows a delimiter. `None` if the head is not all there.
    fn parse(text: &'a [u8]) -> Result<Option<Self>> {
        let Some(end) = memmem::find(text, b"\r\n\r\n") else { return Ok(None) };
        let head = str::from_utf8(&text[..end]).map_err(|_| malformed())?;
        let head = head.trim_start_matches([' ', '\t']).strip_prefix("\r\n").ok_or_else(malformed)?;
        let mut headers = head.lines().filter_map(|line| line.split_once(':'));
        let found = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-disposition"));
        let (_, disposition) = found.ok_or_else(malformed)?;
        let name = attribute(disposition, "name").ok_or_else(malformed)?.to_ascii_lowercase();
        Ok(Some(Self {
            name,
            filename: attribute(disposition, "filename").unwrap_or_default(),
            len: end + 4,
        }))
    }
}

/// A form up to its file.
pub struct Preamble {
    delimiter: Finder<'static>,
    text: Vec<u8>,
    /// Where the search for the next part starts.
    parsed: usize,
    /// Names are in lower case.
    pub fields: Vec<(String, String)>,
    pub filename: String,
}

impl Preamble {
    pub fn new(content_type: &str) -> Result<Self> {
        let boundary =
            attribute(content_type, "boundary").filter(|it| (1..=MAX_BOUNDARY).contains(&it.len()));
        let delimiter = Finder::new(&format!("\r\n--{}", boundary.ok_or_else(malformed)?)).into_owned();
        // The first delimiter need not follow a line break.
        Ok(Self { delimiter, text: b"\r\n".into(), parsed: 0, fields: Vec::new(), filename: String::new() })
    }

    /// Whether the file has begun. If so, `input` is left at its first byte.
    pub fn read(&mut self, input: &mut Bytes) -> Result<bool> {
        let before = self.text.len();
        self.text.extend_from_slice(&input[..input.len().min(MAX_FIELDS + 2 - before)]);
        while let Some(at) = self.delimiter.find(&self.text[self.parsed..]) {
            let part = self.parsed + at + self.delimiter.needle().len();
            if self.text[part..].starts_with(b"--") {
                return Err(not_one_file());
            }
            let Some(Opening { name, filename, len }) = Opening::parse(&self.text[part..])? else { break };
            if name == FILE {
                self.filename = filename.into();
                input.advance(part + len - before);
                return Ok(true);
            }
            let rest = &self.text[part + len..];
            let Some(end) = self.delimiter.find(rest) else { break };
            self.fields.push((name, str::from_utf8(&rest[..end]).map_err(|_| malformed())?.into()));
            self.parsed = part + len + end;
        }
        if self.text.len() > MAX_FIELDS + 1 { Err(too_long()) } else { Ok(false) }
    }

    /// `rest` is the length of the body from the file's first byte.
    pub fn file(&self, rest: u64) -> File {
        let most = rest.saturating_sub((self.delimiter.needle().len() + "--".len()) as u64);
        let delimiter = self.delimiter.clone();
        File { delimiter, most, allowed: 0..=MAX_DATA, len: 0, held: Vec::new(), ended: false }
    }
}

/// A form from its file's first byte. The file's length is known only when it ends.
pub struct File {
    delimiter: Finder<'static>,
    most: u64,
    allowed: RangeInclusive<u64>,
    len: u64,
    /// What may be the start of a delimiter. Once the file has ended, all that followed it.
    held: Vec<u8>,
    ended: bool,
}

impl File {
    /// Narrows the lengths that it may have, and gives the greatest that it still can.
    pub fn limit(&mut self, allowed: RangeInclusive<u64>) -> Result<u64> {
        self.allowed = *allowed.start()..=MAX_DATA.min(*allowed.end());
        self.check_most(self.most.saturating_sub(MAX_FIELDS as u64))?;
        Ok(self.most.min(*self.allowed.end()))
    }

    fn check_most(&self, len: u64) -> Result<()> {
        match *self.allowed.end() {
            most if len > most => Err(error!(EntityTooLarge, "The file may be at most {most} bytes.")),
            _ => Ok(()),
        }
    }

    /// The next piece of the file in `input`, or `None` once `input` is used up.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Option<Bytes>> {
        let mut data = Bytes::new();
        if !self.ended {
            if !self.held.is_empty() {
                *input = [&std::mem::take(&mut self.held)[..], &input[..]].concat().into();
            }
            let (delimiter, found) = (self.delimiter.needle(), self.delimiter.find(input));
            let mut tail = input.len().saturating_sub(delimiter.len())..input.len();
            let end = found.or_else(|| tail.find(|&at| delimiter.starts_with(&input[at..])));
            (data, self.ended) = (input.split_to(end.unwrap_or(input.len())), found.is_some());
            self.len += data.len() as u64;
            self.check_most(self.len)?;
        }
        if self.held.len() + input.len() > MAX_FIELDS {
            return Err(too_long());
        }
        self.held.extend_from_slice(&std::mem::take(input));
        Ok(Some(data).filter(|data| !data.is_empty()))
    }

    /// Checks that the form ended where it should. As on AWS, fields after the file count for nothing.
    pub fn finish(&self) -> Result<()> {
        for at in self.delimiter.find_iter(&self.held) {
            let part = &self.held[at + self.delimiter.needle().len()..];
            match *self.allowed.start() {
                _ if !part.starts_with(b"--") => {}
                least if self.len < least => {
                    return Err(error!(EntityTooSmall, "The file must be at least {least} bytes."));
                }
                _ => return Ok(()),
            }
            if Opening::parse(part)?.ok_or_else(malformed)?.name == FILE {
                return Err(not_one_file());
            }
        }
        Err(malformed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code_of;

    const START: &str = "--b0\r\nContent-Disposition: form-data; name=Key\r\n\r\na\r\n--b\r\n--b0 \r\n\
        content-disposition: form-data; filename=\"x; name=y\"; name=\"file\"\r\nContent-Type: a/b\r\n\r\n";

    fn file_of(form: &str, step: usize) -> Result<Vec<u8>> {
        let mut pieces = form.as_bytes().chunks(step).map(Bytes::copy_from_slice);
        let mut preamble = Preamble::new("multipart/form-data; charset=utf-8; boundary=\"b0\"")?;
        let mut input = pieces.next().unwrap();
        while !preamble.read(&mut input)? {
            input = pieces.next().unwrap();
        }
        assert_eq!(preamble.fields, [("key".to_owned(), "a\r\n--b".to_owned())]);
        assert_eq!(preamble.filename, "x; name=y");
        let (mut file, mut bytes) = (preamble.file(1000), Vec::new());
        for mut input in [input].into_iter().chain(pieces) {
            while let Some(data) = file.decode(&mut input)? {
                bytes.extend(data);
            }
        }
        file.finish().map(|()| bytes)
    }

    #[test]
    fn a_file_is_the_same_wherever_the_body_is_cut() {
        let submit = "\r\n--b0\r\nContent-Disposition: form-data; name=submit\r\n\r\nUpload";
        for (file, after) in [("", ""), ("\r\r\n--b\r\n--\r\n--b1\r", ""), ("--b0\r\n", submit)] {
            let form = format!("{START}{file}{after}\r\n--b0--\r\n");
            for step in 1..=form.len() {
                assert_eq!(file_of(&form, step).unwrap(), file.as_bytes(), "{file:?} in steps of {step}");
            }
        }
    }

    #[test]
    fn a_form_must_end_properly_after_one_file() {
        let second = "a\r\n--b0\r\nContent-Disposition: form-data; name=file\r\n\r\nb\r\n--b0--";
        for (end, code) in [
            ("data", "MalformedPOSTRequest"),
            ("data\r\n--b0", "MalformedPOSTRequest"),
            ("data\r\n--b0x\r\n\r\nmore\r\n--b0--", "MalformedPOSTRequest"),
            (second, "IncorrectNumberOfFilesInPostRequest"),
            (&format!("\r\n--b0--{}", " ".repeat(MAX_FIELDS)), "MaxPostPreDataLengthExceededError"),
        ] {
            assert_eq!(code_of(file_of(&format!("{START}{end}"), 7)), code);
        }
    }
}
