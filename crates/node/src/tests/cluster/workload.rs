//! Clients that race on a few keys through one access node, and record what they are told.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use onefold_objects::{Conditions, ETag, Error, Refusal, Result, Tags};

use super::history::{History, Value};
use crate::tests::machine::{Client, noise};

pub const KEYS: usize = 12;

fn md5(bytes: &Bytes) -> u128 {
    u128::from_le_bytes(md5_many::md5(bytes))
}

pub struct Workload {
    pub client: Client,
    pub history: Rc<RefCell<History>>,
    pub rng: Rng,
}

impl Workload {
    pub async fn step(&mut self) {
        let key = self.rng.usize(..KEYS);
        let result = match self.rng.u8(..10) {
            0..=2 => self.get(key).await.map(drop),
            3..=5 => {
                let body = self.body();
                self.write(key, None, Some(body)).await
            }
            6 | 7 => self.swap(key).await,
            8 => self.write(key, None, None).await,
            _ => self.list().await,
        };
        let pause = match result {
            Ok(()) => self.rng.u64(..200),
            // Every write with an unknown outcome doubles the checker's work.
            Err(Error::Store(onefold_block::Error::Unavailable(_) | onefold_block::Error::Deposed)) => 1500,
            Err(error) => return self.history.borrow_mut().faults.push(format!("key {key}: {error}")),
        };
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }

    /// Unique, but the longer ones start with chunks that others have too.
    fn body(&mut self) -> Bytes {
        let shared = noise(self.rng.u64(..3), [0, 0, 0, 0, 0, 5000, 40_000, 150_000][self.rng.usize(..8)]);
        [shared, noise(self.rng.u64(..), 16)].concat().into()
    }

    pub async fn get(&self, key: usize) -> Result<Value> {
        let began = self.history.borrow_mut().now();
        let value = self.client.get(key).await?.as_ref().map(md5);
        self.history.borrow_mut().read(key, value, began);
        Ok(value)
    }

    async fn swap(&mut self, key: usize) -> Result<()> {
        let (seen, body) = (self.get(key).await?, self.body());
        self.write(key, Some(seen), Some(body)).await
    }

    async fn write(&self, key: usize, expects: Option<Value>, body: Option<Bytes>) -> Result<()> {
        let tag = |md5: u128| Tags::OneOf(vec![ETag::whole(md5.to_le_bytes())]);
        let conditions = Conditions {
            if_match: expects.flatten().map(tag),
            if_none_match: (expects == Some(None)).then_some(Tags::Any),
        };
        let call = self.history.borrow_mut().begin_write(key, expects, body.as_ref().map(md5));
        let took = match self.client.set_if(key, body, conditions).await {
            Err(Error::Refused(Refusal::PreconditionFailed | Refusal::NoSuchKey)) => false,
            result => result.map(|()| true)?,
        };
        self.history.borrow_mut().end_write(call, took);
        Ok(())
    }

    pub async fn list(&self) -> Result<()> {
        let began = self.history.borrow_mut().now();
        let listed = self.client.list().await?;
        let mut history = self.history.borrow_mut();
        if !listed.is_sorted_by(|(a, _), (b, _)| a < b) {
            history.faults.push(format!("a listing is out of order: {listed:?}"));
        }
        for key in 0..KEYS {
            let found = listed.iter().find(|(name, _)| *name == key.to_string());
            history.read(key, found.map(|(_, summary)| u128::from_le_bytes(summary.etag.md5)), began);
        }
        Ok(())
    }
}
