//! Uploads from HTML forms. A form becomes the PutObject that it stands for, with its fields as headers, and
//! so is described, authorized and encrypted by the same code.
//!
//! Only the fields are read before the request is authorized.

mod answer;
mod policy;
mod signature;

use std::collections::BTreeMap;
use std::time::SystemTime;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method};
use prometheus_client::metrics::counter::Counter;
use s3s::dto::Tagging;

use crate::error::{Result, error};
use crate::guard::CONTENT_SHA256;
use crate::head::{Head, Level, is_amz, key_too_long};
use crate::payload::{DECODED_LENGTH, Payload, Preamble, TRAILER};
use crate::server::RequestBody;
use crate::{percent, xml};
use answer::Answer;
pub use answer::REDIRECT_PARAMETERS;
use policy::Policy;
pub use signature::Claim;

const MAX_KEY: usize = 1024;

/// Fields that are the headers of the same names, as are those that start with `x-amz-`.
const HEADERS: [&str; 9] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-md5",
    "content-type",
    "expires",
    "if-match",
    "if-none-match",
];
/// As headers, these would make it another operation, or speak of another body than the file.
const NEVER_FIELDS: [&str; 4] = ["x-amz-copy-source", CONTENT_SHA256, DECODED_LENGTH, TRAILER];

/// By name in lower case. The values of a repeated field make one list.
type Fields = BTreeMap<String, String>;

pub fn has_form_type(head: &Head) -> bool {
    let is_form = |kind: &[u8]| kind.eq_ignore_ascii_case(b"multipart/form-data");
    head.method == Method::POST
        && head.headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().get(..19).is_some_and(is_form))
}

pub fn is_upload(head: &Head) -> bool {
    has_form_type(head) && head.level() == Level::Bucket && head.parameters.is_empty()
}

pub struct Form(Fields);

impl Form {
    /// Also gives the file, none of which has been taken yet.
    pub async fn read(head: &Head, body: RequestBody, received: Counter) -> Result<(Self, Payload)> {
        let outside = |name: &&HeaderName| is_amz(name.as_str()) || name.as_str().starts_with("if-");
        if let Some(name) = head.headers.keys().find(|name| outside(name) || *name == AUTHORIZATION) {
            return Err(error!(
                InvalidArgument,
                "A form's signature and settings are fields, not the header {name}."
            ));
        }
        let mut preamble = Preamble::new(head.header(CONTENT_TYPE)?.unwrap_or_default())?;
        let mut payload = Payload::new(head, body, None, received)?;
        payload.read_to_file(&mut preamble).await?;

        // Some browsers send the file's whole path.
        let filename = preamble.filename.rsplit(['/', '\\']).next().unwrap_or_default();
        if filename.len() > MAX_KEY {
            return Err(error!(InvalidArgument, "A file's name is at most 1,024 bytes."));
        }
        let mut fields = Fields::new();
        for (name, value) in preamble.fields {
            fields.entry(name).and_modify(|list| list.extend([",", &value])).or_insert(value);
        }
        let mut room = 4 * MAX_KEY;
        for value in fields.values_mut() {
            room = (room.checked_sub(value.matches("${filename}").count() * filename.len())).ok_or_else(
                || error!(InvalidArgument, "${{filename}} may stand for at most 4 KiB in all."),
            )?;
            *value = value.replace("${filename}", filename);
        }
        match fields.get("key").map_or(0, String::len) {
            0 => Err(error!(InvalidArgument, "A form needs a field named key, before its file.")),
            1..=MAX_KEY => Ok((Self(fields), payload)),
            _ => Err(key_too_long()),
        }
    }

    /// None for an anonymous form.
    pub fn claim(&self) -> Result<Option<Claim<'_>>> {
        Claim::of(&self.0)
    }

    /// Holds the form and its file to the policy, and makes `head` that of a PutObject. The claim must have been
    /// verified.
    pub fn into_put(self, head: &mut Head, payload: &mut Payload, now: SystemTime) -> Result<Answer> {
        let mut fields = self.0;
        if fields.insert("bucket".into(), head.bucket.clone()).is_some_and(|named| named != head.bucket) {
            return Err(error!(AccessDenied, "The form names another bucket than the one it is sent to."));
        }
        let policy = fields.get("policy").map(|policy| Policy::parse(policy)).transpose()?;
        policy.iter().try_for_each(|policy| policy.check(&fields, now))?;
        payload.limit_file(policy.map_or(0..=u64::MAX, |policy| policy.sizes))?;

        // The request's own describe the form, not the file.
        for name in HEADERS {
            head.headers.remove(name);
        }
        for (name, value) in &fields {
            let (header, value) = match name.as_str() {
                "acl" => ("x-amz-acl", value.clone()),
                "tagging" => ("x-amz-tagging", tags_as_query(value)?),
                name if NEVER_FIELDS.contains(&name) => {
                    return Err(error!(InvalidArgument, "{name} cannot be a field of a form."));
                }
                name if signature::V4.contains(&name) => continue,
                name if is_amz(name) || HEADERS.contains(&name) => (name, value.clone()),
                _ => continue,
            };
            let (Ok(header), Ok(value)) =
                (HeaderName::try_from(header), HeaderValue::try_from(value.into_bytes()))
            else {
                return Err(error!(InvalidArgument, "The field {name:?} is not a valid header."));
            };
            if head.headers.insert(&header, value).is_some() {
                return Err(error!(InvalidArgument, "Two fields give {header}."));
            }
        }
        (head.method, head.key) = (Method::PUT, fields.remove("key").unwrap_or_default().into());
        Ok(Answer::new(&fields, head))
    }
}

fn tags_as_query(document: &str) -> Result<String> {
    let mut query = Vec::new();
    for tag in xml::parse::<Tagging>(document.as_bytes())?.tag_set {
        query.extend((!query.is_empty()).then_some(b'&'));
        percent::encode(tag.key.unwrap_or_default().as_bytes(), &mut query);
        query.push(b'=');
        percent::encode(tag.value.unwrap_or_default().as_bytes(), &mut query);
    }
    Ok(String::from_utf8_lossy(&query).into())
}
