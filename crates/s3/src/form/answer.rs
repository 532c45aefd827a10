//! Turns PutObject's answer into the one that a form asks for: a status, a document or a redirect.

use bytes::Bytes;
use http::header::{ETAG, HOST, LOCATION};
use http::{HeaderValue, StatusCode, Uri};

use super::Fields;
use crate::head::Head;
use crate::percent;
use crate::response::Response;
use crate::xml::Xml;

/// What a redirect adds to its URL.
pub const REDIRECT_PARAMETERS: [&str; 3] = ["bucket", "key", "etag"];

pub struct Answer {
    bucket: String,
    key: Bytes,
    location: String,
    status: StatusCode,
    redirect: Option<String>,
}

fn encoded(bytes: &[u8]) -> String {
    let mut text = Vec::new();
    percent::encode(bytes, &mut text);
    String::from_utf8_lossy(&text).into()
}

/// A fragment is cut off before `Uri` looks at it, so the whole is checked too.
fn is_web_address(url: &str) -> bool {
    HeaderValue::from_str(url).is_ok()
        && url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
}

impl Answer {
    /// As on AWS, a status or a redirect that makes no sense counts as none.
    pub(super) fn new(fields: &Fields, head: &Head) -> Self {
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let (scheme, path) =
            (if head.secure { "https" } else { "http" }, head.uri.path().trim_end_matches('/'));
        let redirect = fields.get("success_action_redirect").or(fields.get("redirect"));
        Self {
            bucket: head.bucket.clone(),
            key: head.key.clone(),
            location: format!("{scheme}://{host}{path}/{}", encoded(&head.key)),
            status: match fields.get("success_action_status").map(String::as_str) {
                Some("200") => StatusCode::OK,
                Some("201") => StatusCode::CREATED,
                _ => StatusCode::NO_CONTENT,
            },
            redirect: redirect.filter(|url| is_web_address(url)).cloned(),
        }
    }

    pub fn after(self, mut put: Response) -> Response {
        let Self { bucket, key, mut location, mut status, redirect } = self;
        let etag = put.headers().get(ETAG).map_or(&[][..], HeaderValue::as_bytes);
        if let Some(url) = redirect {
            let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
            let (joint, key, etag) =
                (if url.contains('?') { '&' } else { '?' }, encoded(&key), encoded(etag));
            location = format!("{url}{joint}bucket={bucket}&key={key}&etag={etag}{fragment}");
            status = StatusCode::SEE_OTHER;
        } else if status == StatusCode::CREATED {
            let mut created = Xml::plain_document("PostResponse", |xml| {
                xml.text("Location", &location);
                xml.text("Bucket", &bucket);
                xml.text("Key", &key);
                xml.text("ETag", etag);
            });
            created.headers_mut().extend(put.into_parts().0.headers);
            put = created;
        }
        *put.status_mut() = status;
        put.headers_mut().extend(HeaderValue::try_from(location).ok().map(|location| (LOCATION, location)));
        put
    }
}
