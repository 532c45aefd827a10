//! What a browser is told of a bucket's CORS rules: the answer to a preflight, and headers on other answers.
//!
//! The rules say which pages may read answers. They authorize nothing.

use std::cell::LazyCell;

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, StatusCode};
use onefold_objects::{CorsRule, Objects};

use crate::error::{Error, Result, error};
use crate::head::{Head, Level};
use crate::response::{Response, empty};

/// As many as a request can have.
const MAX_HEADERS: usize = 256;
const VARIES_WITH: &str = "Origin, Access-Control-Request-Headers, Access-Control-Request-Method";

/// What a page of another origin asks for.
pub struct Crossing {
    bucket: String,
    origin: String,
    method: String,
    /// In lower case.
    headers: Vec<String>,
}

impl Crossing {
    /// None unless the request has an origin and a bucket.
    pub fn of(head: &Head) -> Result<Option<Self>> {
        let Some(origin) = head.header(ORIGIN)?.filter(|_| head.level() != Level::Service) else {
            return Ok(None);
        };
        let method = head.header(ACCESS_CONTROL_REQUEST_METHOD)?.unwrap_or(head.method.as_str());
        let headers = head.joined_header(&ACCESS_CONTROL_REQUEST_HEADERS)?.unwrap_or_default();
        let headers = headers.split(',').map(str::trim).filter(|name| !name.is_empty());
        if headers.clone().count() > MAX_HEADERS {
            return Err(error!(InvalidArgument, "Access-Control-Request-Headers names at most 256 headers."));
        }
        Ok(Some(Self {
            bucket: head.bucket.clone(),
            origin: origin.into(),
            method: method.into(),
            headers: headers.map(str::to_ascii_lowercase).collect(),
        }))
    }

    /// An answer goes out without these headers if its bucket cannot be looked up.
    pub async fn add_headers(&self, objects: &Objects, response: &mut Response) {
        // A request that succeeded has shown the cache to be current.
        let bucket = match objects.cached_bucket(&self.bucket).filter(|_| response.status().is_success()) {
            None if response.status() != StatusCode::SERVICE_UNAVAILABLE => {
                objects.bucket(&self.bucket).await.ok()
            }
            None => objects.cached_bucket(&self.bucket),
            cached => cached,
        };
        if let Some(bucket) = bucket.filter(|bucket| !bucket.cors.is_empty()) {
            self.allow(&bucket.cors, response.headers_mut());
        }
    }

    /// Whether a rule fits. The first that does decides.
    fn allow(&self, rules: &[CorsRule], headers: &mut HeaderMap) -> bool {
        headers.insert(VARY, HeaderValue::from_static(VARIES_WITH));
        let found = rules.iter().find_map(|rule| {
            let origin = rule.origins.iter().find(|pattern| matches(pattern, &self.origin))?;
            let patterns =
                LazyCell::new(|| Vec::from_iter(rule.headers.iter().map(|it| it.to_ascii_lowercase())));
            let allowed = |name: &String| patterns.iter().any(|pattern| matches(pattern, name));
            (rule.methods.contains(&self.method) && self.headers.iter().all(allowed))
                .then_some((rule, origin))
        });
        let Some((rule, pattern)) = found else { return false };
        let (origin, credentials) = if pattern == "*" { ("*", "") } else { (&*self.origin, "true") };
        for (name, value) in [
            (ACCESS_CONTROL_ALLOW_ORIGIN, origin.into()),
            (ACCESS_CONTROL_ALLOW_CREDENTIALS, credentials.into()),
            (ACCESS_CONTROL_ALLOW_METHODS, rule.methods.join(", ")),
            (ACCESS_CONTROL_ALLOW_HEADERS, self.headers.join(", ")),
            (ACCESS_CONTROL_EXPOSE_HEADERS, rule.exposed.join(", ")),
            (ACCESS_CONTROL_MAX_AGE, rule.max_age_seconds.map(|age| age.to_string()).unwrap_or_default()),
        ] {
            let value = HeaderValue::try_from(value.into_bytes()).ok().filter(|value| !value.is_empty());
            headers.extend(value.map(|value| (name, value)));
        }
        true
    }
}

/// A browser signs no preflight, and sends it with the query of the request to come.
pub async fn preflight(objects: &Objects, head: &Head) -> Result<Response> {
    let crossing = Crossing::of(head)?.filter(|_| head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD));
    let crossing = crossing.ok_or_else(|| {
        let message = "A preflight needs a bucket, an Origin and an Access-Control-Request-Method.";
        Error::custom("BadRequest", StatusCode::BAD_REQUEST, message)
    })?;
    let mut response = empty(StatusCode::OK);
    if !crossing.allow(&objects.bucket(&head.bucket).await?.cors, response.headers_mut()) {
        let message = "No CORS rule of the bucket allows this origin, method and headers.";
        return Err(Error::custom("AccessForbidden", StatusCode::FORBIDDEN, message));
    }
    Ok(response)
}

/// A pattern has at most one `*`.
fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == text,
    }
}
