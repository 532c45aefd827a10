//! What a request's head names: its bucket and key, by path or by host, and its parameters.

use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{AsHeaderName, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use s3s::host::{S3Host, VirtualHost};
use s3s::path::{ParseS3PathError, S3Path};

use crate::error::{Result, error};
use crate::server::Peer;
use crate::{percent, sigv2};

/// The names under which `bucket.name` means a bucket. Any other host is path style.
#[derive(Clone)]
pub struct Domains(Arc<[String]>);

impl Domains {
    pub fn new(domains: &[String]) -> Self {
        let names = domains.iter().map(String::as_str).chain(["localhost"]);
        let mut names: Vec<_> = names.map(|name| without_port(name).to_ascii_lowercase()).collect();
        // Of nested domains, the inner one decides.
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        Self(names.into())
    }

    fn bucket(&self, host: &str) -> Option<String> {
        let host = without_port(host);
        self.0.iter().find_map(|domain| {
            let (before, end) = host.split_at_checked(host.len().checked_sub(domain.len())?)?;
            let bucket = if before.is_empty() { None } else { Some(before.strip_suffix('.')?) };
            end.eq_ignore_ascii_case(domain).then(|| bucket.map(str::to_ascii_lowercase))
        })?
    }
}

impl S3Host for Domains {
    fn parse_host_header<'a>(&'a self, host: &'a str) -> s3s::S3Result<VirtualHost<'a>> {
        Ok(self.bucket(host).into_iter().fold(VirtualHost::new(host), VirtualHost::with_bucket))
    }
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':').map_or(host, |(name, _)| name).trim_end_matches('.')
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Service,
    Bucket,
    Object,
}

pub struct Head {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    /// Empty at the level of the service.
    pub bucket: String,
    /// Whether the host names the bucket, and not the path.
    pub hosted: bool,
    /// UTF-8, and empty above the level of an object.
    pub key: Bytes,
    /// Decoded. No name comes twice.
    pub parameters: Vec<(String, String)>,
    /// The other end of the connection, which may be a proxy.
    pub peer: SocketAddr,
    /// Whether the connection is TLS.
    pub secure: bool,
}

impl Head {
    pub fn parse(parts: http::request::Parts, domains: &Domains, peer: Peer) -> Result<Self> {
        let http::request::Parts { method, uri, headers, .. } = parts;
        let not_utf8 = || error!(InvalidURI, "The URI does not decode to UTF-8.");
        let path = percent::decode(uri.path()).ok_or_else(not_utf8)?;
        let hosted = headers.get(HOST).and_then(|host| domains.bucket(host.to_str().ok()?));
        let (bucket, key) = match s3s::path::parse_virtual_hosted_style(hosted.as_deref(), &path) {
            Ok(S3Path::Root) => Default::default(),
            Ok(S3Path::Bucket { bucket }) => (bucket.into(), Bytes::new()),
            Ok(S3Path::Object { bucket, key }) => (bucket.into(), String::from(key).into()),
            Err(ParseS3PathError::InvalidPath) => return Err(error!(InvalidURI, "The path is not valid.")),
            Err(ParseS3PathError::InvalidBucketName) => {
                return Err(error!(InvalidBucketName, "The bucket name is not valid."));
            }
            Err(ParseS3PathError::KeyTooLong) => return Err(key_too_long()),
        };

        let decode =
            |text: &str| percent::decode(&text.replace('+', " ")).map(String::from).ok_or_else(not_utf8);
        let pairs = uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let mut parameters = pairs
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(name, value)| Ok((decode(name)?, decode(value)?)))
            .collect::<Result<Vec<_>>>()?;
        parameters.sort_unstable();
        if let Some([(name, _), _]) = parameters.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(error!(InvalidArgument, "The parameter {name:?} is given twice."));
        }
        Ok(Self {
            method,
            uri,
            headers,
            bucket,
            hosted: hosted.is_some(),
            key,
            parameters,
            peer: peer.address,
            secure: peer.secure,
        })
    }

    pub fn level(&self) -> Level {
        match (self.bucket.is_empty(), self.key.is_empty()) {
            (true, _) => Level::Service,
            (false, true) => Level::Bucket,
            (false, false) => Level::Object,
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as none.
    pub fn parsed_parameter<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parameter(name).filter(|value| !value.is_empty()).map(|value| parse(name, value)).transpose()
    }

    /// A header that may come once.
    pub fn header(&self, name: impl AsHeaderName + AsRef<str> + Clone) -> Result<Option<&str>> {
        let mut values = self.headers.get_all(name.clone()).into_iter();
        match (values.next(), values.next()) {
            (None, _) => Ok(None),
            (Some(value), None) => header_text(name.as_ref(), value).map(Some),
            _ => Err(error!(InvalidArgument, "The header {} is given twice.", name.as_ref())),
        }
    }

    pub fn parsed_header<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.header(name)?.map(|value| parse(name, value)).transpose()
    }

    /// An `x-amz-*` header as it will be after [`Self::restore_hoisted_headers`].
    pub fn restored_header(&self, name: &str) -> Result<Option<&str>> {
        let hoisted = self.parameters.iter().find(|(given, _)| given.eq_ignore_ascii_case(name));
        Ok(self.header(name)?.or(hoisted.map(|(_, value)| value.trim_ascii())))
    }

    /// A header whose repeats make one list.
    pub fn joined_header(&self, name: &HeaderName) -> Result<Option<String>> {
        let mut values =
            self.headers.get_all(name).into_iter().map(|value| header_text(name.as_str(), value));
        let Some(first) = values.next() else { return Ok(None) };
        values.try_fold(first?.to_owned(), |list, value| Ok(list + "," + value?)).map(Some)
    }

    /// Presigners move `x-amz-*` headers into the query, where the signature covers them. This moves them back.
    /// Some clients send the header as well, which must then say the same.
    pub fn restore_hoisted_headers(&mut self) -> Result<()> {
        let is_v2 = self.parameter("Signature").is_some();
        let is_content = |name: &str| sigv2::CONTENT_HEADERS.contains(&name);
        let hoisted =
            |name: &str| is_amz(name) || is_v2 && (is_content(name) || sigv2::PARAMETERS.contains(&name));
        for (name, value) in self.parameters.extract_if(.., |(name, _)| hoisted(name)) {
            let (Ok(header), Ok(value)) =
                (HeaderName::try_from(&name), HeaderValue::from_bytes(value.trim_ascii().as_bytes()))
            else {
                return Err(error!(InvalidArgument, "The parameter {name:?} is not a valid header."));
            };
            if is_content(&name) || is_amz(&name) && !crate::guard::is_signature_parameter(&name) {
                if self.headers.get_all(&header).iter().any(|given| *given != value) {
                    return Err(error!(InvalidArgument, "{header} is given twice, with different values."));
                }
                self.headers.insert(header, value);
            }
        }
        Ok(())
    }
}

pub fn is_amz(name: &str) -> bool {
    name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("x-amz-"))
}

/// Whether a parameter asks for nothing. AWS keeps `x-` for a client's own use, as in the `x-id` of some SDKs.
pub fn is_remark(name: &str) -> bool {
    name.starts_with("x-") && !is_amz(name)
}

pub fn key_too_long() -> crate::error::Error {
    error!(KeyTooLongError, "A key is at most 1,024 bytes.")
}

pub fn header_text<'a>(name: &str, value: &'a HeaderValue) -> Result<&'a str> {
    str::from_utf8(value.as_bytes()).map_err(|_| error!(InvalidArgument, "The header {name} is not UTF-8."))
}

pub fn parse<T: FromStr>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| error!(InvalidArgument, "{value:?} is not a valid {name}."))
}

#[cfg(test)]
impl Head {
    /// From a line such as `GET /bucket/key?a=b`, and headers.
    pub fn of(line: &str, headers: &[(&str, &str)]) -> Result<Self> {
        let (method, uri) = line.split_once(' ').unwrap();
        let request = http::Request::builder().method(method).uri(uri);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
        let domains = Domains::new(&["example.com".into(), "S3.example.com:9000".into()]);
        let peer = Peer { address: ([127, 0, 0, 1], 1).into(), secure: false };
        Self::parse(request.body(()).unwrap().into_parts().0, &domains, peer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code_of;

    #[test]
    fn only_a_subdomain_of_a_known_domain_names_a_bucket() {
        for (host, bucket, key) in [
            ("photos.localhost:9000", "photos", "one/two"),
            ("my.photos.s3.EXAMPLE.com", "my.photos", "one/two"),
            ("s3.example.com", "one", "two"),
            ("notexample.com", "one", "two"),
            ("nas.home.lan:9000", "one", "two"),
            ("[::1]:9000", "one", "two"),
        ] {
            let head = Head::of("GET /one/two", &[("host", host)]).unwrap();
            assert_eq!((head.bucket.as_str(), &head.key[..]), (bucket, key.as_bytes()), "{host}");
        }
    }

    #[test]
    fn a_plus_is_a_space_in_the_query_alone() {
        let head = Head::of("GET /bucket/a+b//../%25?prefix=a+b%2B&uploads", &[]).unwrap();
        assert_eq!(head.key, "a+b//../%");
        assert_eq!((head.parameter("prefix"), head.parameter("uploads")), (Some("a b+"), Some("")));
    }

    #[test]
    fn an_ambiguous_or_undecodable_target_is_refused() {
        assert_eq!(code_of(Head::of("GET /bucket?prefix=a&marker&prefix=b", &[])), "InvalidArgument");
        assert_eq!(code_of(Head::of("GET /bucket/%ff", &[])), "InvalidURI");
    }
}
