//! Writes a response's XML straight into its body.

use std::fmt::Display;
use std::io::Write;

use http::HeaderValue;
use http::header::CONTENT_TYPE;
use onefold_objects::{Account, AccountId, ETag, Timestamp};
use s3s::dto::TimestampFormat;

use crate::percent;
use crate::response::{Response, wire_time};

/// How a listing spells keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Url,
}

pub struct Xml(Vec<u8>);

impl Xml {
    pub fn document(root: &str, content: impl FnOnce(&mut Self)) -> Response {
        Self::with_root(root, r#" xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#, content)
    }

    /// Without the namespace, as errors are.
    pub fn plain_document(root: &str, content: impl FnOnce(&mut Self)) -> Response {
        Self::with_root(root, "", content)
    }

    /// A plain document that is the bytes of an object.
    pub fn file(root: &str, content: impl FnOnce(&mut Self)) -> Vec<u8> {
        Self::write(root, "", content)
    }

    fn with_root(root: &str, attributes: &str, content: impl FnOnce(&mut Self)) -> Response {
        let mut response = Response::new(Self::write(root, attributes, content).into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
        response
    }

    fn write(root: &str, attributes: &str, content: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut xml = Self(Vec::with_capacity(512));
        xml.raw(&["<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<", root, attributes, ">"]);
        content(&mut xml);
        xml.raw(&["</", root, ">"]);
        xml.0
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.0.reserve(bytes);
    }

    #[inline]
    pub fn element(&mut self, name: &str, content: impl FnOnce(&mut Self)) {
        self.raw(&["<", name, ">"]);
        content(self);
        self.raw(&["</", name, ">"]);
    }

    /// `attributes` are of the server's own making, and start with a space.
    pub fn element_with(&mut self, name: &str, attributes: &str, content: impl FnOnce(&mut Self)) {
        self.raw(&["<", name, attributes, ">"]);
        content(self);
        self.raw(&["</", name, ">"]);
    }

    pub fn text(&mut self, name: &str, text: impl AsRef<[u8]>) {
        self.element(name, |xml| xml.escape(text.as_ref()));
    }

    pub fn key(&mut self, name: &str, key: impl AsRef<[u8]>, encoding: Encoding) {
        match encoding {
            Encoding::Text => self.text(name, key),
            Encoding::Url => self.element(name, |xml| percent::encode(key.as_ref(), &mut xml.0)),
        }
    }

    /// A value of the server's own making, which needs no escaping.
    pub fn value(&mut self, name: &str, value: impl Display) {
        self.element(name, |xml| xml.display(value));
    }

    pub fn etag(&mut self, etag: ETag) {
        self.value("ETag", format_args!("&quot;{etag}&quot;"));
    }

    pub fn time(&mut self, name: &str, time: Timestamp) {
        let format = |xml: &mut Self| wire_time(time).format(TimestampFormat::DateTime, &mut xml.0);
        self.element(name, |xml| format(xml).expect("a time is written into memory"));
    }

    /// An account that has been removed has no name.
    pub fn identity(&mut self, id: AccountId, account: Option<&Account>) {
        self.value("ID", id);
        account.into_iter().for_each(|account| self.text("DisplayName", &account.name));
    }

    /// Control characters become references, as on AWS. Parsers would change a bare carriage return.
    pub fn escape(&mut self, mut text: &[u8]) {
        while let Some(at) = text.iter().position(|byte| matches!(byte, ..0x20 | b'&' | b'<' | b'>')) {
            self.0.extend_from_slice(&text[..at]);
            match text[at] {
                b'&' => self.raw(&["&amp;"]),
                b'<' => self.raw(&["&lt;"]),
                b'>' => self.raw(&["&gt;"]),
                control => self.display(format_args!("&#x{control:x};")),
            }
            text = &text[at + 1..];
        }
        self.0.extend_from_slice(text);
    }

    fn display(&mut self, value: impl Display) {
        write!(self.0, "{value}").expect("text is written into memory");
    }

    #[inline]
    fn raw(&mut self, pieces: &[&str]) {
        pieces.iter().for_each(|piece| self.0.extend_from_slice(piece.as_bytes()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_control_characters_are_escaped() {
        let mut xml = Xml(Vec::new());
        xml.text("Key", "</Key>&\r\0é");
        assert_eq!(xml.0, "<Key>&lt;/Key&gt;&amp;&#xd;&#x0;é</Key>".as_bytes());
    }
}
