//! Checks what a request claims. s3s does that for a head signed in version 4.
//!
//! s3s is shown no body, and no key but the one that the request claims, so it buffers nothing and cannot
//! vouch for anyone else.

use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, Method, Uri};
use onefold_env::Env;
use s3s::auth::{S3Auth, SecretKey};
use s3s::config::StaticConfigProvider;
use s3s::route::S3Route;
use s3s::service::S3ServiceBuilder;
use s3s::xml::{DeserializeContent, Deserializer};
use s3s::{Body, S3, S3ErrorCode, S3Request, S3Response, S3Result};

use crate::error::{Error, Result, error};
use crate::guard::{AMZ_DATE, Claim, undated};
use crate::head::{Domains, Head};

pub struct Verifier {
    domains: Domains,
    env: Env,
    config: Arc<StaticConfigProvider>,
}

impl Verifier {
    pub fn new(domains: Domains, env: Env) -> Self {
        Self { domains, env, config: Arc::default() }
    }

    pub async fn verify(&self, head: &Head, claim: &Claim<'_>, secret_key: &str) -> Result<()> {
        match claim {
            Claim::V4(claim) => self.verify_v4(head, claim.access_key, &claim.time, secret_key).await,
            Claim::V2(claim) => claim.verify(head, secret_key, self.env.clock.now()),
            Claim::Form(claim) => claim.verify(secret_key),
        }
    }

    async fn verify_v4(&self, head: &Head, access_key: &str, time: &str, secret_key: &str) -> Result<()> {
        let mut service = S3ServiceBuilder::new(Signed);
        service.set_config(self.config.clone());
        service.set_host(self.domains.clone());
        service.set_auth(OneKey { access_key: access_key.into(), secret_key: secret_key.into() });
        service.set_route(Signed);

        let mut request = http::Request::new(Body::empty());
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.uri.clone();
        *request.headers_mut() = head.headers.clone();
        // s3s looks for the time nowhere else.
        if head.headers.contains_key(AUTHORIZATION) && !head.headers.contains_key(AMZ_DATE) {
            request.headers_mut().insert(AMZ_DATE, time.parse().map_err(|_| undated())?);
        }
        match service.build().call(request).await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => explain(&response.body().bytes().unwrap_or_default()),
            Err(_) => explain(b""),
        }
    }
}

/// Turns s3s's error document into ours.
fn explain(document: &[u8]) -> Result<()> {
    let said = Deserializer::new(document).named_element("Error", s3s::dto::Error::deserialize_content);
    let s3s::dto::Error { code, message, .. } = said.unwrap_or_default();
    match (code.and_then(|code| S3ErrorCode::from_bytes(code.as_bytes())), message) {
        // s3s allows only `[a-z0-9-]` in a region, and looks at that only once the signature has proved right.
        (Some(S3ErrorCode::InvalidRequest), Some(message))
            if message.starts_with("invalid credential region:") =>
        {
            Ok(())
        }
        (Some(code), Some(message)) => Err(Error::new(code, message)),
        _ => Err(mismatch()),
    }
}

pub fn mismatch() -> Error {
    error!(SignatureDoesNotMatch, "The signature is not right. Check the secret key.")
}

struct OneKey {
    access_key: Box<str>,
    secret_key: SecretKey,
}

#[async_trait]
impl S3Auth for OneKey {
    async fn get_secret_key(&self, access_key: &str) -> S3Result<SecretKey> {
        if *self.access_key == *access_key {
            Ok(self.secret_key.clone())
        } else {
            Err(S3ErrorCode::SignatureDoesNotMatch.into())
        }
    }
}

/// Answers 200 to every request that s3s has found signed. A route refuses the others by default.
struct Signed;

impl S3 for Signed {}

#[async_trait]
impl S3Route for Signed {
    fn is_match(&self, _: &Method, _: &Uri, _: &HeaderMap, _: &mut Extensions) -> bool {
        true
    }

    async fn call(&self, _: S3Request<Body>) -> S3Result<S3Response<Body>> {
        Ok(S3Response::new(Body::empty()))
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::error::code_of;
    use crate::payload::{SigningKey, hex};

    /// Valid for a century, which the guard would not allow: s3s reads the real clock.
    fn presigned(region: &str, secret_key: &str) -> Head {
        let (time, scope) = ("20200101T000000Z", format!("20200101/{region}/s3/aws4_request"));
        let query = format!(
            "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=KEY%2F{}&X-Amz-Date={time}\
             &X-Amz-Expires=3200000000&X-Amz-SignedHeaders=host",
            scope.replace('/', "%2F")
        );
        let canonical = format!("GET\n/bucket/key\n{query}\nhost:localhost\n\nhost\nUNSIGNED-PAYLOAD");
        let hash = hex(Sha256::digest(canonical).into());
        let signature = SigningKey::new(secret_key, time, &scope).sign("AWS4-HMAC-SHA256", &[&hash]);
        let line = format!("GET /bucket/key?{query}&X-Amz-Signature={}", str::from_utf8(&signature).unwrap());
        Head::of(&line, &[("host", "localhost")]).unwrap()
    }

    #[tokio::test]
    async fn in_any_region_only_the_right_key_is_verified() {
        let verifier = Verifier::new(Domains::new(&[]), Env::system());
        for region in ["us-east-1", "RegionOne", "my_rack.1", ""] {
            let (right, wrong) = (presigned(region, "secret"), presigned(region, "guess"));
            assert_eq!(code_of(verifier.verify_v4(&right, "KEY", "", "secret").await), "ok", "{region}");
            assert_eq!(
                code_of(verifier.verify_v4(&wrong, "KEY", "", "secret").await),
                "SignatureDoesNotMatch"
            );
            assert_eq!(
                code_of(verifier.verify_v4(&right, "OTHER", "", "secret").await),
                "SignatureDoesNotMatch"
            );
        }
        let unsigned = Head::of("GET /bucket/key", &[]).unwrap();
        assert_eq!(code_of(verifier.verify_v4(&unsigned, "KEY", "", "secret").await), "AccessDenied");
    }
}
