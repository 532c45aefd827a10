//! An answer, and the assertions that tests make about one.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::HeaderMap;

use super::Xml;

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn try_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| str::from_utf8(value.as_bytes()).expect("a UTF-8 header"))
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let Some(value) = self.try_header(name) else { panic!("no header {name} in {self:?}") };
        value
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    #[track_caller]
    pub fn xml(&self) -> Xml {
        match Xml::parse(&self.body) {
            Ok(xml) => xml,
            Err(error) => panic!("not well-formed XML ({error}): {self:?}"),
        }
    }

    /// S3's error code, if the body is an error document.
    pub fn code(&self) -> Option<String> {
        let xml = Xml::parse(&self.body).ok().filter(|xml| xml.name == "Error")?;
        xml.try_text("Code").map(String::from)
    }

    /// Asserts the status 200.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.has_status(200)
    }

    #[track_caller]
    pub fn has_status(self, status: u16) -> Self {
        assert!(self.status == status, "wanted {status}, got {self:?}");
        self
    }

    /// Asserts the whole body, without printing megabytes when it differs.
    #[track_caller]
    pub fn has_body(self, body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref();
        if self.body != body {
            let same = self.body.iter().zip(body).take_while(|(got, wanted)| got == wanted).count();
            panic!("wanted {} bytes, got others from offset {same}: {self:?}", body.len());
        }
        self
    }

    /// Asserts an S3 error.
    #[track_caller]
    pub fn fails(self, status: u16, code: &str) -> Self {
        self.fails_with_one_of(&[(status, code)])
    }

    /// For cases where AWS documents no single answer.
    #[track_caller]
    pub fn fails_with_one_of(self, errors: &[(u16, &str)]) -> Self {
        let code = self.code().unwrap_or_default();
        assert!(errors.contains(&(self.status, &code)), "wanted {errors:?}, got {self:?}");
        self
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.body[..self.body.len().min(400)].escape_ascii();
        write!(f, "{} {:?} and {} bytes: {start}", self.status, self.headers, self.body.len())
    }
}
