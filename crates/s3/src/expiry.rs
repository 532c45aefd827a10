//! The headers that tell when a lifecycle rule will remove an object or abort an upload.

use http::{HeaderMap, HeaderValue};
use onefold_objects::{Bucket, Rule, Summary, TagSet, UploadId};

use crate::percent;
use crate::response::date_header;

/// For a current version.
pub fn add_to_object(headers: &mut HeaderMap, bucket: &Bucket, key: &[u8], object: &Summary, tags: &TagSet) {
    if let Some((time, rule)) = bucket.lifecycle.expiry(key, object, tags) {
        let date = date_header(time);
        let parts = [&b"expiry-date=\""[..], date.as_bytes(), b"\", rule-id=\"", &encoded_id(rule), b"\""];
        headers.insert("x-amz-expiration", printable(parts.concat()));
    }
}

pub fn add_to_upload(headers: &mut HeaderMap, bucket: &Bucket, key: &[u8], upload: UploadId) {
    if let Some((time, rule)) = bucket.lifecycle.abortion(key, upload.created()) {
        headers.insert("x-amz-abort-date", date_header(time));
        headers.insert("x-amz-abort-rule-id", printable(encoded_id(rule)));
    }
}

fn encoded_id(rule: &Rule) -> Vec<u8> {
    let mut id = Vec::new();
    percent::encode(rule.id.as_bytes(), &mut id);
    id
}

fn printable(bytes: Vec<u8>) -> HeaderValue {
    HeaderValue::try_from(bytes).expect("dates and encoded text are printable")
}
