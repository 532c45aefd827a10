//! The headers of server-side encryption. A client's key never goes into a message or the log.

use http::{HeaderName, HeaderValue, StatusCode};
use md5::{Digest, Md5};
use onefold_objects::{
    Bucket, DefaultEncryption, Encryption, KeyChoice, KeyFault, KeyName, Method, Object, Secret,
};

use crate::call::Call;
use crate::error::{Error, Result, error};
use crate::head::Head;
use crate::operation::Names;

pub const MANAGED: &str = "AES256";
pub const NAMED: &str = "aws:kms";

const METHOD: &str = "x-amz-server-side-encryption";
const KEY_NAME: &str = "x-amz-server-side-encryption-aws-kms-key-id";
const CONTEXT: &str = "x-amz-server-side-encryption-context";
const BUCKET_KEY: &str = "x-amz-server-side-encryption-bucket-key-enabled";
const CUSTOMER: [&str; 3] = [
    "x-amz-server-side-encryption-customer-algorithm",
    "x-amz-server-side-encryption-customer-key",
    "x-amz-server-side-encryption-customer-key-md5",
];
pub const OF_SOURCE: [&str; 3] = [
    "x-amz-copy-source-server-side-encryption-customer-algorithm",
    "x-amz-copy-source-server-side-encryption-customer-key",
    "x-amz-copy-source-server-side-encryption-customer-key-md5",
];

/// An operation that has no use for one of them refuses it with a 400, as on AWS.
pub const HEADERS: Names = &[METHOD, KEY_NAME, CONTEXT, BUCKET_KEY, CUSTOMER[0], CUSTOMER[1], CUSTOMER[2]];

const MAX_CONTEXT: usize = 2 << 10;

pub fn is_mentioned(head: &Head) -> bool {
    head.headers.keys().any(|name| name.as_str().starts_with(METHOD))
}

fn given<'a>(head: &'a Head, name: &str) -> Result<Option<&'a str>> {
    Ok(head.header(name)?.filter(|value| !value.is_empty()))
}

fn customer_key(head: &Head, names: [&str; 3]) -> Result<Option<Secret>> {
    let [algorithm, key, md5] = names.map(|name| given(head, name));
    let (key, md5) = match (algorithm?, key?, md5?) {
        (None, None, None) => return Ok(None),
        _ if !head.secure && !head.peer.ip().to_canonical().is_loopback() => {
            return Err(error!(InvalidArgument, "A client's key must come over TLS."));
        }
        (Some(MANAGED), Some(key), Some(md5)) => (key, md5),
        (Some(MANAGED) | None, ..) => {
            return Err(error!(InvalidArgument, "{} go together.", names.join(", ")));
        }
        (Some(_), ..) => {
            let message = "The algorithm of a client's key can only be AES256.";
            return Err(Error::custom("InvalidEncryptionAlgorithmError", StatusCode::BAD_REQUEST, message));
        }
    };
    let key = base64_simd::STANDARD.decode_to_vec(key).ok().and_then(|key| key.try_into().ok()).map(Secret);
    let key = key.ok_or_else(|| error!(InvalidArgument, "{} is not 256 bits in base64.", names[1]))?;
    if base64_simd::STANDARD.encode_to_string(Md5::digest(key.0)) != md5 {
        return Err(error!(InvalidArgument, "{} is not the MD5 of the key.", names[2]));
    }
    Ok(Some(key))
}

pub fn method(name: &str, key: Option<&str>) -> Result<Method> {
    match (name, key) {
        (NAMED, key) => Ok(Method::Named(key.map(String::from))),
        (MANAGED, None) => Ok(Method::Managed),
        (MANAGED, Some(_)) => Err(error!(InvalidArgument, "A key id goes only with {NAMED}.")),
        ("aws:kms:dsse", _) => Err(error!(NotImplemented, "Dual-layer encryption is not implemented.")),
        _ => Err(error!(InvalidArgument, "The encryption method is {MANAGED} or {NAMED}.")),
    }
}

fn context(head: &Head) -> Result<Option<String>> {
    let Some(text) = given(head, CONTEXT)? else { return Ok(None) };
    let json = base64_simd::STANDARD.decode_to_vec(text).ok().filter(|_| text.len() <= MAX_CONTEXT);
    match json.map(|json| serde_json::from_slice::<std::collections::BTreeMap<String, String>>(&json)) {
        Some(Ok(_)) => Ok(Some(text.into())),
        _ => Err(error!(InvalidArgument, "{CONTEXT} is a JSON object of strings, in up to 2 KiB of base64.")),
    }
}

/// What the headers ask for, or else the bucket.
fn choice(head: &Head, default: Option<&DefaultEncryption>) -> Result<Option<KeyChoice>> {
    let (mut chosen, mut asked_context) = (default.map(|it| it.method.clone()), None);
    let mut bucket_key = default.is_some_and(|it| it.bucket_key);
    if is_mentioned(head) {
        let (name, key) = (given(head, METHOD)?, given(head, KEY_NAME)?);
        asked_context = context(head)?;
        if name != Some(NAMED) && (key.is_some() || asked_context.is_some()) {
            return Err(error!(InvalidArgument, "A key id or a context needs {METHOD}: {NAMED}."));
        }
        if let Some(enabled) = given(head, BUCKET_KEY)? {
            let enabled = enabled.to_ascii_lowercase().parse();
            bucket_key = enabled.map_err(|_| error!(InvalidArgument, "{BUCKET_KEY} is true or false."))?;
        }
        match (name, customer_key(head, CUSTOMER)?) {
            (Some(_), Some(_)) => return Err(error!(InvalidArgument, "Give {METHOD} or a key, not both.")),
            (None, Some(key)) => return Ok(Some(KeyChoice::Customer(key))),
            (Some(name), None) => chosen = Some(method(name, key)?),
            (None, None) => {}
        }
    }
    Ok(chosen.map(|method| match method {
        Method::Managed => KeyChoice::Managed,
        Method::Named(name) => {
            let name = name.unwrap_or_else(|| KeyName::DEFAULT.into());
            KeyChoice::Named(KeyName { name, context: asked_context, bucket_key })
        }
    }))
}

/// For the object or upload that the request makes.
pub async fn of_new(call: &Call<'_>, bucket: &Bucket) -> Result<Option<Box<Encryption>>> {
    let Some(choice) = choice(&call.head, bucket.encryption.as_ref())? else { return Ok(None) };
    Ok(Some(Box::pin(call.objects.encryption(bucket, choice)).await?))
}

/// Readies an object that the request reads.
pub async fn open(call: &Call<'_>, object: &mut Object) -> Result<()> {
    Ok(call.objects.open(object, key_to_open(&call.head)?.as_ref()).await?)
}

fn key_to_open(head: &Head) -> Result<Option<Secret>> {
    if !is_mentioned(head) {
        return Ok(None);
    }
    for name in [METHOD, KEY_NAME, CONTEXT, BUCKET_KEY] {
        if given(head, name)?.is_some() {
            return Err(error!(InvalidArgument, "{name} is only for a request that makes an object."));
        }
    }
    customer_key(head, CUSTOMER)
}

pub async fn open_source(call: &Call<'_>, source: &mut Object) -> Result<()> {
    Ok(call.objects.open(source, customer_key(&call.head, OF_SOURCE)?.as_ref()).await?)
}

/// What a request that goes on with an upload says of its encryption.
pub fn of_upload(head: &Head) -> Result<Option<KeyChoice>> {
    choice(head, None)
}

/// What a response says of it.
pub fn headers(encryption: Option<&Encryption>, head: &Head) -> Vec<(HeaderName, HeaderValue)> {
    let Some(encryption) = encryption else { return Vec::new() };
    let fixed = |name, value| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let echo = |name| Some((HeaderName::from_static(name), head.headers.get(name)?.clone()));
    let Some(key) = encryption.key_name() else {
        return match encryption.is_by_customer() {
            true => [CUSTOMER[0], CUSTOMER[2]].into_iter().filter_map(echo).collect(),
            false => vec![fixed(METHOD, MANAGED)],
        };
    };
    let name = HeaderValue::try_from(&key.name).ok().map(|name| (HeaderName::from_static(KEY_NAME), name));
    let bucket_key = key.bucket_key.then(|| fixed(BUCKET_KEY, "true"));
    [Some(fixed(METHOD, NAMED)), name, bucket_key, echo(CONTEXT)].into_iter().flatten().collect()
}

pub fn failure(fault: KeyFault, sentence: String) -> Error {
    let (status, code) = match fault {
        KeyFault::NoMasterKey(_) | KeyFault::NoKeyGiven => {
            (StatusCode::SERVICE_UNAVAILABLE, "MasterKeyUnavailable")
        }
        KeyFault::Outdated | KeyFault::HiddenBy(_) => (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"),
        KeyFault::Lost => (StatusCode::INTERNAL_SERVER_ERROR, "EncryptionKeyLost"),
        KeyFault::Unknown | KeyFault::BadName => (StatusCode::BAD_REQUEST, "KMS.NotFoundException"),
        KeyFault::Disabled => (StatusCode::BAD_REQUEST, "KMS.DisabledException"),
        KeyFault::Destroyed | KeyFault::NameTaken => {
            (StatusCode::BAD_REQUEST, "KMS.KMSInvalidStateException")
        }
        KeyFault::TooManyNames | KeyFault::TooManyDataKeys => {
            (StatusCode::BAD_REQUEST, "KMS.LimitExceededException")
        }
        KeyFault::CustomerKeyNeeded | KeyFault::CustomerKeyNeedless => {
            (StatusCode::BAD_REQUEST, "InvalidRequest")
        }
        KeyFault::CustomerKeyWrong | KeyFault::NotAsCreated => (StatusCode::BAD_REQUEST, "InvalidArgument"),
    };
    Error::custom(code, status, sentence)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code_of;

    #[test]
    fn a_clients_key_must_come_over_tls_or_from_loopback() {
        let key = base64_simd::STANDARD.encode_to_string([7; 32]);
        let md5 = base64_simd::STANDARD.encode_to_string(Md5::digest([7; 32]));
        for (peer, secure, outcome) in [
            ("192.0.2.1:1", false, "InvalidArgument"),
            ("192.0.2.1:1", true, "ok"),
            ("127.0.0.1:1", false, "ok"),
            ("[::ffff:127.0.0.1]:1", false, "ok"),
        ] {
            for names in [CUSTOMER, OF_SOURCE] {
                let head =
                    Head::of("GET /bucket/key", &[(names[0], MANAGED), (names[1], &key), (names[2], &md5)]);
                let head = Head { peer: peer.parse().unwrap(), secure, ..head.unwrap() };
                assert_eq!(code_of(customer_key(&head, names)), outcome, "{peer}");
            }
        }
    }
}
