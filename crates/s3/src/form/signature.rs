//! A form's signature of its policy, in either version.

use subtle::ConstantTimeEq;

use super::Fields;
use crate::error::{Result, error};
use crate::guard::{ALGORITHM, split_credential};
use crate::payload::SigningKey;
use crate::signature::mismatch;
use crate::sigv2;

const V2: [&str; 2] = ["awsaccesskeyid", "signature"];
pub const V4: [&str; 4] = ["x-amz-algorithm", "x-amz-credential", "x-amz-date", "x-amz-signature"];

/// What a form says about its signature, none of it proven yet.
pub struct Claim<'a> {
    pub access_key: &'a str,
    /// Only version 4 has them: `date/region/s3/aws4_request`, and the region in that.
    pub scope: Option<(&'a str, &'a str)>,
    policy: &'a str,
    signature: &'a str,
}

impl<'a> Claim<'a> {
    /// None for an anonymous form.
    pub(super) fn of(fields: &'a Fields) -> Result<Option<Self>> {
        let field = |name| fields.get(name).map(String::as_str);
        match (field("policy"), V2.map(field), V4.map(field)) {
            (None, [None, None], [None, None, None, None]) => Ok(None),
            (Some(policy), [Some(access_key), Some(signature)], [None, None, _, None]) => {
                Ok(Some(Self { access_key, scope: None, policy, signature }))
            }
            (
                Some(policy),
                [None, None],
                [Some(ALGORITHM), Some(credential), Some(time), Some(signature)],
            ) => {
                let found =
                    split_credential(credential).filter(|(_, scope, _)| scope.get(..8) == time.get(..8));
                let (access_key, scope, region) = found.ok_or_else(|| {
                    error!(InvalidArgument, "x-amz-credential is malformed, or not of the day of x-amz-date.")
                })?;
                Ok(Some(Self { access_key, scope: Some((scope, region)), policy, signature }))
            }
            _ => Err(error!(
                InvalidArgument,
                "A signed form has a policy, and either AWSAccessKeyId and signature, or {}.",
                V4.join(", ")
            )),
        }
    }

    pub fn verify(&self, secret_key: &str) -> Result<()> {
        let is_right = match self.scope {
            None => sigv2::is_signature_of(&[self.policy], secret_key, self.signature),
            Some((scope, _)) => {
                let right = SigningKey::new(secret_key, "", scope).sign_policy(self.policy);
                right[..].ct_eq(self.signature.as_bytes()).into()
            }
        };
        is_right.then_some(()).ok_or_else(mismatch)
    }
}
