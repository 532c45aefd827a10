//! Refuses what a request asks for beyond what its operation does, so that nothing is accepted and ignored.
//!
//! A header asks for something if it starts with `x-amz-` or `if-`, or is `Content-Range`. One for a feature
//! that is not built passes only with a value that describes what happens anyway.

use crate::call::EXPECTED_OWNER;
use crate::error::{Result, error};
use crate::guard::CONTENT_SHA256;
use crate::head::Head;
use crate::payload::DECODED_LENGTH;

/// Part of any request's signature or framing, or the client's word on itself.
const ON_EVERY_OPERATION: [&str; 7] = [
    CONTENT_SHA256,
    "x-amz-date",
    DECODED_LENGTH,
    EXPECTED_OWNER,
    "x-amz-api-version",
    "x-amz-te",
    "x-amz-user-agent",
];

const TRUE_ANYWAY: &[(&str, &[&str])] = &[
    ("x-amz-acl", &["private", "bucket-owner-full-control", "bucket-owner-read"]),
    ("x-amz-bucket-namespace", &["global"]),
    ("x-amz-confirm-remove-self-bucket-access", &["false"]),
    ("x-amz-object-annotation-directive", &["COPY", "EXCLUDE"]),
    ("x-amz-object-lock-legal-hold", &["OFF"]),
    ("x-amz-optional-object-attributes", &["RestoreStatus"]),
    ("x-amz-request-payer", &["requester"]),
    ("x-amz-storage-class", &["STANDARD"]),
    ("x-amz-tagging-directive", &["COPY", "REPLACE"]),
];

/// `understood` holds groups of header names. One that ends in `-` stands for all that start with it.
pub fn check_headers(head: &Head, understood: &[&[&str]]) -> Result<()> {
    for (name, value) in &head.headers {
        let (name, value) = (name.as_str(), value.as_bytes());
        let asks = name.starts_with("x-amz-") || name.starts_with("if-") || name == "content-range";
        let covers = |known: &&str| *known == name || known.ends_with('-') && name.starts_with(known);
        let true_anyway = |(known, values): &(&str, &[&str])| {
            *known == name && values.iter().any(|fine| fine.as_bytes().eq_ignore_ascii_case(value))
        };
        if asks
            && !value.is_empty()
            && !ON_EVERY_OPERATION.contains(&name)
            && !understood.iter().any(|group| group.iter().any(covers))
            && !TRUE_ANYWAY.iter().any(true_anyway)
        {
            // The value stays out of the message: it may be an encryption key.
            return Err(error!(
                NotImplemented,
                "The header {name} asks for something that is not implemented."
            ));
        }
    }
    Ok(())
}
