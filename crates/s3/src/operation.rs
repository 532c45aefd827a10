//! An operation: how it is recognized, the action that it needs, all that it understands, and the function that
//! does it. Each file of `ops` declares its own.
//!
//! A request with a parameter that its operation does not list matches nothing. So `DELETE /bucket?website`
//! is not implemented, and is never taken for DeleteBucket.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::Method;
use onefold_objects::{Objects, Timestamp};
pub use onefold_policy::Action;

use crate::access::{Petition, Signer};
use crate::call::Call;
use crate::error::{Result, error};
use crate::head::{Head, Level, is_remark};
use crate::ops::{self, copy};
use crate::payload::Payload;
use crate::response::Response;
use crate::sosapi::Gauge;
use crate::{form, unbuilt};

pub type Names = &'static [&'static str];
type Run = for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<Response>>;

pub struct Operation {
    pub name: &'static str,
    method: &'static str,
    level: Level,
    /// The parameters that a request must have to be this operation. Of those that fit, the most marked wins.
    marks: Names,
    /// What the caller must be allowed. A version id and some headers need more.
    action: Action,
    parameters: Names,
    headers: &'static [Names],
    run: Run,
}

pub const fn operation(
    name: &'static str,
    method: &'static str,
    level: Level,
    marks: Names,
    action: Action,
    run: Run,
) -> Operation {
    Operation { name, method, level, marks, action, parameters: &[], headers: &[], run }
}

impl Operation {
    pub const fn parameters(self, parameters: Names) -> Self {
        Self { parameters, ..self }
    }

    pub const fn headers(self, headers: &'static [Names]) -> Self {
        Self { headers, ..self }
    }

    pub fn any_takes(parameter: &str) -> bool {
        ops::ALL.iter().copied().flatten().any(|operation| operation.takes(parameter))
    }

    fn takes(&self, parameter: &str) -> bool {
        self.marks.contains(&parameter) || self.parameters.contains(&parameter)
    }

    pub fn find(head: &Head) -> Result<&'static Self> {
        if ![Method::GET, Method::HEAD, Method::PUT, Method::POST, Method::DELETE].contains(&head.method) {
            return Err(error!(MethodNotAllowed, "S3 has no such method."));
        }
        let copies = head.method == Method::PUT && head.headers.contains_key(copy::SOURCE);
        let level = head.level();
        let fitting = ops::ALL.iter().copied().flatten().filter(|operation| {
            operation.level == level
                && operation.method == head.method
                && operation.marks.iter().all(|mark| head.parameter(mark).is_some())
                && operation.headers.first().is_some_and(|first| *first == copy::SOURCE_HEADERS) == copies
        });
        let found = fitting.max_by_key(|operation| operation.marks.len());
        let operation = found.ok_or_else(|| error!(NotImplemented, "This operation is not implemented."))?;
        // The page that a form redirects to may be an object.
        let of_redirect: Names = if head.method == Method::GET { &form::REDIRECT_PARAMETERS } else { &[] };
        let known = |name: &str| is_remark(name) || operation.takes(name) || of_redirect.contains(&name);
        match head.parameters.iter().find(|(name, _)| !known(name)) {
            Some((name, _)) => Err(error!(NotImplemented, "The parameter {name:?} is not implemented here.")),
            None => Ok(operation),
        }
    }

    /// The only way to an operation's function. `objects` is signed with the signer's key, if there is one.
    pub async fn run(
        &self,
        objects: Objects,
        signer: Option<Signer>,
        head: Head,
        payload: Payload,
        now: Timestamp,
        gauge: &Gauge,
    ) -> Result<Response> {
        unbuilt::check_headers(&head, self.headers)?;
        let petition = Arc::new(Petition::new(&head, self.action, signer, now)?);
        let objects = objects.permitted(petition.clone());
        let bucket = match self.action {
            Action::ListAllMyBuckets | Action::CreateBucket => {
                petition.require_of_account(&head.bucket)?;
                None
            }
            _ => Some(objects.admit(&head.bucket).await?),
        };
        let call =
            Call { objects: &objects, petition: &petition, bucket: bucket.clone(), head, payload, gauge };
        let mut response = (self.run)(call).await?;
        if let Some(bucket) = bucket.filter(|_| self.action.is_on_stored_version()) {
            petition.conclude(&bucket, &objects, response.headers_mut())?;
        }
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(line: &str, headers: &[(&str, &str)]) -> String {
        let head = Head::of(line, headers).unwrap();
        let found = Operation::find(&head)
            .and_then(|found| unbuilt::check_headers(&head, found.headers).map(|()| found));
        found.map_or_else(|error| error.code().into(), |operation| operation.name.into())
    }

    #[test]
    fn an_unknown_subresource_is_never_taken_for_the_plain_operation() {
        for line in [
            "DELETE /bucket?website",
            "PUT /bucket?new",
            "PUT /bucket/key?torrent",
            "PUT /bucket/key?partNumber=1",
        ] {
            assert_eq!(route(line, &[]), "NotImplemented", "{line}");
        }
        assert_eq!(route("DELETE /bucket?x-id=DeleteBucket", &[]), "DeleteBucket");
    }

    #[test]
    fn a_header_passes_if_it_is_understood_or_true_anyway() {
        for (name, value, outcome) in [
            ("x-amz-meta-a", "b", "PutObject"),
            ("x-amz-storage-class", "STANDARD", "PutObject"),
            ("x-amz-copy-source", "bucket/other", "CopyObject"),
            ("x-amz-storage-class", "GLACIER", "NotImplemented"),
            ("x-amz-website-redirect-location", "/", "NotImplemented"),
            ("if-unmodified-since", "x", "NotImplemented"),
            ("content-range", "bytes 0-1/9", "NotImplemented"),
        ] {
            assert_eq!(route("PUT /bucket/key", &[(name, value)]), outcome, "{name}");
        }
    }
}
