//! Server-side encryption: its operations, its keys, and what it leaves on the disks.

mod disks;
mod headers;
mod master_key;
mod named_keys;
mod operations;

use bytes::Bytes;
use onefold_harness::{Checksum, Request, Response, Xml, content_md5};

use crate::fixture::{Bucket, Upload, with_document};

const METHOD: &str = "x-amz-server-side-encryption";
const KEY_ID: &str = "x-amz-server-side-encryption-aws-kms-key-id";
const KEY_MD5: &str = "x-amz-server-side-encryption-customer-key-md5";

const KEY: &[u8; 32] = b"the first key of a client's own.";
const OTHER_KEY: &[u8; 32] = b"and a second key, of equal size.";

#[derive(Clone, Copy, PartialEq)]
pub enum Sse {
    Plain,
    S3,
    Kms(&'static str),
    Customer(&'static [u8; 32]),
}

const ENCRYPTED: [Sse; 3] = [Sse::S3, Sse::Kms("backups"), Sse::Customer(KEY)];

/// Tests put it in object keys, so it must not spell out a client's key.
impl std::fmt::Debug for Sse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Plain => "Plain",
            Self::S3 => "SSE-S3",
            Self::Kms(_) => "SSE-KMS",
            Self::Customer(_) => "SSE-C",
        })
    }
}

fn base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

impl Sse {
    /// For a request that makes an object or an upload.
    pub fn writing(self, request: Request) -> Request {
        match self {
            Self::S3 => request.header(METHOD, "AES256"),
            Self::Kms(key) => request.header(METHOD, "aws:kms").header(KEY_ID, key),
            Self::Plain | Self::Customer(_) => self.opening(request),
        }
    }

    /// For any later request about it.
    fn opening(self, request: Request) -> Request {
        self.with_key("x-amz", request)
    }

    fn as_source(self, request: Request) -> Request {
        self.with_key("x-amz-copy-source", request)
    }

    fn with_key(self, prefix: &str, request: Request) -> Request {
        let Self::Customer(key) = self else { return request };
        let name = |end: &str| format!("{prefix}-server-side-encryption-customer-{end}");
        let request = request.header(&name("algorithm"), "AES256").header(&name("key"), base64(key));
        request.header(&name("key-md5"), content_md5(key))
    }

    /// Asserts a success that tells of this encryption and no other.
    #[track_caller]
    pub fn told(self, response: Response) -> Response {
        assert!(response.is_success(), "{self:?}: {response:?}");
        let told = [METHOD, KEY_ID, KEY_MD5].map(|name| response.try_header(name));
        match self {
            Self::Plain => assert_eq!(told, [None; 3]),
            Self::S3 => assert_eq!(told, [Some("AES256"), None, None]),
            Self::Kms(key) => assert_eq!(told, [Some("aws:kms"), Some(key), None]),
            Self::Customer(key) => assert_eq!(told, [None, None, Some(&*content_md5(key))]),
        }
        response
    }

    pub async fn put(self, bucket: &Bucket, key: &str, body: impl Into<Bytes>) -> Response {
        self.told(bucket.send(self.writing(Request::put(key).body(body))).await)
    }

    /// A GET in checksum mode.
    pub async fn assert_holds(self, bucket: &Bucket, key: &str, body: impl AsRef<[u8]>) -> Response {
        let request = Request::get(key).header("x-amz-checksum-mode", "ENABLED");
        self.told(bucket.send(self.opening(request)).await).has_body(body)
    }

    async fn start_upload<'a>(self, bucket: &'a Bucket, key: &str, checksum: Option<Checksum>) -> Upload<'a> {
        let request = Request::post(key).query("uploads", "");
        let request =
            checksum.iter().fold(request, |it, kind| it.header("x-amz-checksum-algorithm", kind.name()));
        let id = self.told(bucket.send(self.writing(request)).await).xml().text("UploadId").into();
        Upload { bucket, key: key.into(), id }
    }

    /// Returns the part's XML for completing.
    async fn put_part(self, upload: &Upload<'_>, number: usize, data: &Bytes, checksum: Checksum) -> String {
        let request = upload.part(number).body(data.clone()).header(&checksum.header(), checksum.of(data));
        let response = self.told(upload.bucket.send(self.opening(request)).await);
        assert_eq!(response.header(&checksum.header()), checksum.of(data));
        listed(number, response.header("etag"), &Xml::element(&checksum.element(), &checksum.of(data)))
    }
}

fn listed(number: usize, etag: &str, extra: &str) -> String {
    format!("<Part><PartNumber>{number}</PartNumber>{}{extra}</Part>", Xml::element("ETag", etag))
}

/// PutBucketEncryption.
pub fn by_default(algorithm: &str, key: Option<&str>) -> Request {
    let key = key.map(|key| Xml::element("KMSMasterKeyID", key)).unwrap_or_default();
    let document = format!(
        "<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault>\
         <SSEAlgorithm>{algorithm}</SSEAlgorithm>{key}\
         </ApplyServerSideEncryptionByDefault></Rule></ServerSideEncryptionConfiguration>"
    );
    with_document(Request::put("").query("encryption", ""), document)
}
