//! Accounts, keys, quotas, policies and ACLs.

mod accounts;
mod acls;
mod facts;
mod limited_keys;
mod operations;
mod policies;
mod quotas;

use std::net::SocketAddr;

use onefold_harness::{Auth, Client, Keys, Request, Response, Store};
use serde_json::{Value, json};

use crate::fixture::{setup, with_document};

pub const BUCKET: &str = "shared";
const OBJECTS: &str = "arn:aws:s3:::shared/*";
const ITSELF: &str = "arn:aws:s3:::shared";

/// Somebody who sends requests.
pub struct Party {
    pub id: String,
    pub keys: Keys,
    client: Client,
    auth: Auth,
}

impl Party {
    /// From what `nodectl` prints of a new key.
    pub fn new(s3: SocketAddr, issued: &Value) -> Self {
        let [id, access, secret] =
            ["id", "access_key", "secret_key"].map(|it| issued[it].as_str().unwrap().to_owned());
        let keys = Keys { access, secret };
        Self { id, client: Client::new(s3, keys.clone()), keys, auth: Auth::Header }
    }

    pub async fn send_as_is(&self, request: Request) -> Response {
        self.client.send(request.auth(self.auth)).await
    }

    /// The request's path is a key of [`BUCKET`], or empty for the bucket itself.
    pub async fn send(&self, request: Request) -> Response {
        self.send_as_is(request.in_bucket(BUCKET)).await
    }

    pub async fn may(&self, request: Request) -> Response {
        let response = self.send(request).await;
        assert!(response.is_success(), "{response:?}");
        response
    }

    pub async fn may_not(&self, request: Request) {
        self.send(request).await.fails(403, "AccessDenied");
    }

    async fn start_upload(&self, request: Request) -> String {
        self.may(request.query("uploads", "")).await.xml().text("UploadId").into()
    }
}

/// A store of its own, in which `owner` has [`BUCKET`] with the object `old`.
struct Scene {
    store: Store,
    owner: Party,
    other: Party,
    anonymous: Party,
}

impl Scene {
    async fn new() -> Self {
        let store = setup().args(&["--log", "debug"]).start();
        let [owner, other] =
            ["owner", "other"].map(|name| Party::new(store.s3(), &store.json(&["account", "create", name])));
        let anonymous =
            Party { id: String::new(), keys: Keys::root(), client: store.client(), auth: Auth::Anonymous };
        owner.may(Request::put("")).await;
        owner.may(Request::put("old").body("old")).await;
        Self { store, owner, other, anonymous }
    }

    fn issue(&self, args: &[&str]) -> Party {
        Party::new(self.store.s3(), &self.store.json(args))
    }

    /// Another key of the owner's.
    fn key(&self, policy: &str) -> Party {
        self.issue(&["key", "create", "owner", "--policy", policy])
    }

    fn key_with(&self, statements: Value) -> Party {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({ "Statement": statements }).to_string()).unwrap();
        self.key(file.path().to_str().unwrap())
    }

    /// What `nodectl` says as it fails.
    #[track_caller]
    fn refusal(&self, args: &[&str]) -> String {
        let exit = self.store.nodectl(args);
        assert!(!exit.status.success(), "{args:?} succeeded");
        exit.stderr
    }
}

pub fn put_policy(statements: Value) -> Request {
    setting("", "policy", json!({ "Version": "2012-10-17", "Statement": statements }).to_string())
}

pub fn allow(principal: &str, actions: &[&str]) -> Value {
    json!({ "Effect": "Allow", "Principal": { "AWS": principal }, "Action": actions, "Resource": [ITSELF, OBJECTS] })
}

pub fn deny(actions: &[&str]) -> Value {
    with(allow("*", actions), "Effect", json!("Deny"))
}

fn with(mut statement: Value, element: &str, value: Value) -> Value {
    statement[element] = value;
    statement
}

/// A PUT of a document to a subresource of a key, or of the bucket.
fn setting(key: &str, resource: &str, document: impl Into<String>) -> Request {
    with_document(Request::put(key).query(resource, ""), document)
}

pub fn canned(key: &str, acl: &str) -> Request {
    Request::put(key).query("acl", "").header("x-amz-acl", acl)
}

fn tagging(key: &str, name: &str, value: &str) -> Request {
    let tag = format!("<Tag><Key>{name}</Key><Value>{value}</Value></Tag>");
    setting(key, "tagging", format!("<Tagging><TagSet>{tag}</TagSet></Tagging>"))
}

fn versioning(status: &str) -> Request {
    setting(
        "",
        "versioning",
        format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>"),
    )
}

fn enable_lock() -> Request {
    let enabled = "<ObjectLockEnabled>Enabled</ObjectLockEnabled>";
    setting("", "object-lock", format!("<ObjectLockConfiguration>{enabled}</ObjectLockConfiguration>"))
}

fn retention(key: &str, year: u32) -> Request {
    let until = format!("<RetainUntilDate>{year}-01-01T00:00:00Z</RetainUntilDate>");
    setting(key, "retention", format!("<Retention><Mode>GOVERNANCE</Mode>{until}</Retention>"))
}

fn locked(request: Request) -> Request {
    let request = request.header("x-amz-object-lock-mode", "GOVERNANCE");
    request.header("x-amz-object-lock-retain-until-date", "2090-01-01T00:00:00Z")
}

fn bypassing(request: Request) -> Request {
    request.header("x-amz-bypass-governance-retention", "true")
}

fn ownership(kind: &str) -> Request {
    let rule = format!("<Rule><ObjectOwnership>{kind}</ObjectOwnership></Rule>");
    setting("", "ownershipControls", format!("<OwnershipControls>{rule}</OwnershipControls>"))
}

fn block(what: &str) -> Request {
    let root = "PublicAccessBlockConfiguration";
    setting("", "publicAccessBlock", format!("<{root}><{what}>true</{what}></{root}>"))
}

fn part(key: &str, upload: &str) -> Request {
    Request::put(key).query("uploadId", upload).query("partNumber", 1)
}

/// Of an upload whose one part is `part`.
fn completion(key: &str, upload: &str) -> Request {
    let parts = crate::fixture::part_xml(1, b"part", "");
    Request::post(key)
        .query("uploadId", upload)
        .body(format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"))
}
