//! Who may use the admin port. A request is signed with a key derived from the root key, which therefore
//! never crosses the network. Prometheus gets a token derived in turn from that.

use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

const SCHEME: &str = "Onefold ";
const MOST_SKEW: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy)]
pub struct AdminKey(pub [u8; 32]);

fn mac(key: &[u8], message: &str) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl AdminKey {
    pub fn of_root(access_key: &str, secret_key: &str) -> Self {
        Self(mac(secret_key.as_bytes(), &format!("onefold admin\n{access_key}")))
    }

    fn sign(&self, message: &str) -> String {
        hex_simd::encode_to_string(mac(&self.0, message), hex_simd::AsciiCase::Lower)
    }

    /// The value of the `Authorization` header for a request made `now`.
    pub fn authorization(&self, method: &str, target: &str, now: SystemTime) -> String {
        self.authorization_at(method, target, seconds(now))
    }

    fn authorization_at(&self, method: &str, target: &str, time: u64) -> String {
        format!("{SCHEME}{time}:{}", self.sign(&format!("{method}\n{target}\n{time}")))
    }

    pub fn check(
        &self,
        authorization: &str,
        method: &str,
        target: &str,
        now: SystemTime,
    ) -> Result<(), &'static str> {
        let time = authorization.strip_prefix(SCHEME).and_then(|rest| rest.split_once(':')?.0.parse().ok());
        let time = time.ok_or("the request is not signed")?;
        if !same(authorization, &self.authorization_at(method, target, time)) {
            Err("ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY are not this cluster's root key")
        } else if seconds(now).abs_diff(time) > MOST_SKEW.as_secs() {
            Err("this machine's clock and the node's differ by more than 15 minutes")
        } else {
            Ok(())
        }
    }

    pub fn metrics_token(&self) -> String {
        self.sign("metrics")
    }

    pub fn allows_metrics(&self, authorization: &str) -> bool {
        authorization.strip_prefix("Bearer ").is_some_and(|token| same(token, &self.metrics_token()))
    }
}

fn same(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_only_for_its_key_request_and_time() {
        let (key, now) = (AdminKey::of_root("a", "s"), SystemTime::UNIX_EPOCH + 10 * MOST_SKEW);
        let signed = key.authorization("GET", "/x", now);
        assert_eq!(key.check(&signed, "GET", "/x", now + MOST_SKEW), Ok(()));
        assert!(key.check(&signed, "GET", "/x", now + 2 * MOST_SKEW).is_err());
        assert!(key.check(&signed, "PUT", "/x", now).is_err());
        assert!(key.check(&signed, "GET", "/y", now).is_err());
        assert!(AdminKey::of_root("a", "t").check(&signed, "GET", "/x", now).is_err());

        let bearer = format!("Bearer {}", key.metrics_token());
        assert!(key.allows_metrics(&bearer) && key.check(&bearer, "GET", "/x", now).is_err());
        assert!(!AdminKey::of_root("b", "s").allows_metrics(&bearer));
    }
}
