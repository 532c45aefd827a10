//! The chain of signatures that runs from a request's head through its chunks to its trailer.

use hex_simd::{AsciiCase, Out};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::error::{Result, error};

const HASH_OF_NOTHING: &[u8] = b"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

pub fn hex(hash: [u8; 32]) -> [u8; 64] {
    let mut hex = [0; 64];
    let _ = hex_simd::encode(&hash, Out::from_slice(&mut hex), AsciiCase::Lower);
    hex
}

fn hmac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

pub struct SigningKey {
    mac: Hmac<Sha256>,
    time_and_scope: String,
}

impl SigningKey {
    pub fn new(secret_key: &str, time: &str, scope: &str) -> Self {
        let first = hmac(format!("AWS4{secret_key}").as_bytes());
        let mac =
            scope.split('/').fold(first, |mac, step| hmac(&mac.chain_update(step).finalize().into_bytes()));
        Self { mac, time_and_scope: format!("\n{time}\n{scope}") }
    }

    /// A form's policy is signed as it is, with no time or scope before it.
    pub fn sign_policy(&self, policy: &str) -> [u8; 64] {
        hex(self.mac.clone().chain_update(policy).finalize().into_bytes().into())
    }

    pub fn sign(&self, algorithm: &str, lines: &[&[u8]]) -> [u8; 64] {
        let mac = self.mac.clone().chain_update(algorithm).chain_update(&self.time_and_scope);
        let mac = lines.iter().fold(mac, |mac, line| mac.chain_update("\n").chain_update(line));
        hex(mac.finalize().into_bytes().into())
    }
}

pub struct Chain {
    key: SigningKey,
    previous: Vec<u8>,
}

impl Chain {
    pub fn new(key: SigningKey, seed: &str) -> Self {
        Self { key, previous: seed.into() }
    }

    pub fn check_chunk(&mut self, hash: [u8; 32], given: &[u8]) -> Result<()> {
        self.advance(
            self.key.sign("AWS4-HMAC-SHA256-PAYLOAD", &[&self.previous, HASH_OF_NOTHING, &hex(hash)]),
            given,
        )
    }

    pub fn check_trailer(&mut self, hash: [u8; 32], given: &[u8]) -> Result<()> {
        self.advance(self.key.sign("AWS4-HMAC-SHA256-TRAILER", &[&self.previous, &hex(hash)]), given)
    }

    fn advance(&mut self, right: [u8; 64], given: &[u8]) -> Result<()> {
        if !bool::from(right[..].ct_eq(given)) {
            return Err(error!(SignatureDoesNotMatch, "The signature of a chunk or trailer is not right."));
        }
        self.previous.clear();
        self.previous.extend(right);
        Ok(())
    }
}
