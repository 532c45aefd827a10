//! Errors as S3 clients see them. What went wrong inside the store goes to the log, not to the client.

use std::borrow::Cow;

use http::header::{ALLOW, LAST_MODIFIED};
use http::{HeaderName, HeaderValue, StatusCode};
use onefold_objects::{Refusal, VersionId};
use s3s::S3ErrorCode as Code;

use crate::response::{Response, date_header, header_value};
use crate::server::BodyError;
use crate::version;
use crate::xml::Xml;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `error!(NoSuchKey, "format", args)`. Quote a user's text with `{:?}`, which escapes control characters.
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new(s3s::S3ErrorCode::$code, format!($($message)+))
    };
}
pub(crate) use error;

#[derive(Debug)]
pub struct Error(Box<Fields>);

#[derive(Debug)]
struct Fields {
    code: Code,
    status: StatusCode,
    message: Cow<'static, str>,
    headers: Vec<(HeaderName, HeaderValue)>,
    cause: Option<onefold_block::Error>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<Cow<'static, str>>) -> Self {
        let status = code.status_code().unwrap_or(StatusCode::BAD_REQUEST);
        Self(Box::new(Fields { code, status, message: message.into(), headers: Vec::new(), cause: None }))
    }

    /// For a code that s3s does not list.
    pub fn custom(code: &'static str, status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        let mut error = Self::new(Code::Custom(code.into()), message);
        error.0.status = status;
        error
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.headers.push((name, value));
        self
    }

    fn at_marker(mut self, id: VersionId) -> Self {
        self.0.headers.extend([version::delete_marker(), (version::ID, header_value(id))]);
        self
    }

    pub fn code(&self) -> &str {
        self.0.code.as_str()
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The store's failure, if the request itself was not at fault.
    pub fn cause(&self) -> Option<&onefold_block::Error> {
        self.0.cause.as_ref()
    }

    pub fn into_response(self, resource: &str, request_id: impl std::fmt::Display) -> Response {
        let mut response = Xml::plain_document("Error", |xml| {
            xml.text("Code", self.code());
            xml.text("Message", self.message());
            xml.text("Resource", resource);
            xml.value("RequestId", request_id);
        });
        *response.status_mut() = self.0.status;
        response.headers_mut().extend(self.0.headers);
        response
    }
}

impl From<onefold_block::Error> for Error {
    fn from(cause: onefold_block::Error) -> Self {
        use onefold_block::Error::{Damaged, Deposed, Full, Unavailable};
        let mut error = match cause {
            Unavailable(_) | Deposed => error!(ServiceUnavailable, "The store is unavailable. Try again."),
            Full => Self::custom(
                "InsufficientStorage",
                StatusCode::INSUFFICIENT_STORAGE,
                "The store is full. Delete objects or add disks.",
            ),
            Damaged(_) => error!(InternalError, "Stored data is damaged and could not be recovered."),
        };
        error.0.cause = Some(cause);
        error
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let mut sentence = format!("{refusal}.");
        sentence[..1].make_ascii_uppercase();
        let code = match refusal {
            Refusal::KeysLost => {
                return Self::custom("KeyRangeLost", StatusCode::INTERNAL_SERVER_ERROR, sentence);
            }
            Refusal::QuotaExceeded => return Self::custom("QuotaExceeded", StatusCode::FORBIDDEN, sentence),
            Refusal::Declined(_) => Code::InvalidRequest,
            Refusal::Deleted(id) => return Self::new(Code::NoSuchKey, sentence).at_marker(id),
            Refusal::IsDeleteMarker(id, made) => {
                let error = Self::new(Code::MethodNotAllowed, sentence).at_marker(id);
                let error = error.with_header(ALLOW, HeaderValue::from_static("DELETE"));
                return error.with_header(LAST_MODIFIED, date_header(made));
            }
            Refusal::NoSuchVersion => Code::NoSuchVersion,
            Refusal::Retained | Refusal::OnHold => Code::AccessDenied,
            Refusal::PastRetention => Code::InvalidArgument,
            Refusal::NoObjectLock => Code::InvalidRequest,
            Refusal::LockNeedsVersioning => Code::InvalidBucketState,
            Refusal::Key(fault) => return crate::encryption::failure(fault, sentence),
            Refusal::NoSuchBucket => Code::NoSuchBucket,
            Refusal::KeyRevoked => Code::InvalidAccessKeyId,
            Refusal::NotOwner
            | Refusal::AccessDenied
            | Refusal::WouldReplace
            | Refusal::PublicAccessBlocked => Code::AccessDenied,
            Refusal::AclsDisabled => Code::AccessControlListNotSupported,
            Refusal::AclInUse => Code::InvalidBucketAclWithObjectOwnership,
            Refusal::Changed => Code::OperationAborted,
            Refusal::BucketTaken => Code::BucketAlreadyExists,
            Refusal::BucketExists => Code::BucketAlreadyOwnedByYou,
            Refusal::BucketNotEmpty => Code::BucketNotEmpty,
            Refusal::TooManyBuckets => Code::TooManyBuckets,
            Refusal::NoSuchKey => Code::NoSuchKey,
            Refusal::PreconditionFailed => Code::PreconditionFailed,
            Refusal::NoSuchUpload => Code::NoSuchUpload,
            Refusal::PartOrder => Code::InvalidPartOrder,
            Refusal::WrongPart(_) => Code::InvalidPart,
            Refusal::PartTooSmall(_) => Code::EntityTooSmall,
            Refusal::WrongChecksum => Code::BadDigest,
            Refusal::AccessKeyTaken
            | Refusal::PartChecksumMissing(_)
            | Refusal::WrongScheme
            | Refusal::WrongSize => Code::InvalidRequest,
        };
        Self::new(code, sentence)
    }
}

impl From<onefold_objects::Error> for Error {
    fn from(error: onefold_objects::Error) -> Self {
        match error {
            onefold_objects::Error::Refused(refusal) => refusal.into(),
            onefold_objects::Error::Store(cause) => cause.into(),
        }
    }
}

impl From<BodyError> for Error {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TimedOut => error!(RequestTimeout, "The body did not arrive within the timeout."),
            BodyError::Broken => error!(IncompleteBody, "The body ended before its declared length."),
        }
    }
}

/// The error's code, or `ok`.
#[cfg(test)]
pub fn code_of<T>(result: Result<T>) -> String {
    result.err().map_or("ok".into(), |error| error.code().into())
}

#[cfg(test)]
mod tests {
    use onefold_block::Error::{Damaged, Deposed, Full, Unavailable};

    use super::*;

    #[test]
    fn a_lost_key_is_a_failure_of_the_server_and_no_404() {
        let error = Error::from(Refusal::KeysLost);
        assert_eq!(error.code(), "KeyRangeLost");
        assert_eq!(error.into_response("/", 1).status(), 500);
    }

    #[test]
    fn store_failures_have_their_statuses_and_keep_their_details_from_the_client() {
        let cases =
            [(Unavailable("/disk".into()), 503), (Deposed, 503), (Full, 507), (Damaged("/disk".into()), 500)];
        for (cause, status) in cases {
            let error = Error::from(cause.clone());
            assert_eq!(error.cause(), Some(&cause));
            assert!(!error.message().contains("/disk"));
            assert_eq!(error.into_response("/", 1).status(), status);
        }
    }
}
