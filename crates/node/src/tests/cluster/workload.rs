//! Clients that race on a few keys through one access node, and record what they are told.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use onefold_objects::{Completion, Conditions, ETag, Error, Object, Refusal, Result, Role, Tags};

use super::history::History;
use crate::tests::machine::{Client, noise};

pub const KEYS: usize = 12;

/// The last byte decides which bodies are uploaded as a part.
fn etag(body: &Bytes) -> ETag {
    let md5 = md5_many::md5(body);
    match body.last().is_some_and(|byte| byte % 8 == 0) {
        true => ETag { parts: 1, ..ETag::whole(md5_many::md5(&md5)) },
        false => ETag::whole(md5),
    }
}

fn value(etag: ETag) -> u128 {
    u128::from_le_bytes(etag.md5)
}

pub struct Workload {
    pub client: Client,
    pub history: Rc<RefCell<History>>,
    pub rng: Rng,
    /// It races garbage collection. The others are brisk, to race each other.
    pub dawdles: bool,
}

impl Workload {
    pub async fn step(&mut self) {
        let key = self.rng.usize(..KEYS);
        let result = match self.rng.u8(..11) {
            0..=2 => self.get(key).await.map(drop),
            3..=5 => self.write(key, None).await,
            6 | 7 => self.swap(key).await,
            8 => self.record(key, None, None, self.client.set(key, None)).await,
            9 => self.copy(key, (key + 1) % KEYS).await,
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
        let shared =
            noise(self.rng.u64(..3), [0, 0, 0, 0, 5000, 40_000, 150_000, 150_000][self.rng.usize(..8)]);
        [shared, noise(self.rng.u64(..), 16)].concat().into()
    }

    /// Now and then long enough for a whole cycle to come between learning an address and using it.
    async fn dawdle(&mut self) {
        if self.dawdles && self.rng.u8(..3) == 0 {
            tokio::time::sleep(Duration::from_millis(self.rng.u64(..4000))).await;
        }
    }

    async fn look_up(&self, key: usize) -> Result<Option<Object>> {
        let began = self.history.borrow_mut().now();
        let object = self.client.look_up(key).await?;
        self.history.borrow_mut().read(key, object.as_ref().map(|object| value(object.summary.etag)), began);
        Ok(object)
    }

    pub async fn get(&mut self, key: usize) -> Result<Option<ETag>> {
        let Some(object) = self.look_up(key).await? else { return Ok(None) };
        let (expected, download) = (object.summary.etag, self.client.read(object));
        self.dawdle().await;
        if etag(&download.await?) != expected {
            self.history.borrow_mut().faults.push(format!("key {key} has the wrong bytes"));
        }
        Ok(Some(expected))
    }

    async fn swap(&mut self, key: usize) -> Result<()> {
        let seen = self.get(key).await?;
        self.write(key, Some(seen)).await
    }

    async fn copy(&mut self, from: usize, key: usize) -> Result<()> {
        let Some(source) = self.look_up(from).await? else { return Ok(()) };
        self.dawdle().await;
        self.record(key, None, Some(source.summary.etag), self.client.copy(source, key)).await
    }

    async fn write(&mut self, key: usize, expects: Option<Option<ETag>>) -> Result<()> {
        let conditions = Conditions {
            if_match: expects.flatten().map(|etag| Tags::OneOf(vec![etag])),
            if_none_match: (expects == Some(None)).then_some(Tags::Any),
        };
        let body = self.body();
        let made = etag(&body);
        if made.parts == 0 {
            let data = self.client.data(body, Role::Object).await?;
            self.dawdle().await;
            return self.record(key, expects, Some(made), self.client.put(key, data, conditions)).await;
        }
        let (id, completion) = self.client.upload(key, vec![body]).await?;
        let complete = self.client.complete(key, id, Completion { conditions, ..completion });
        self.record(key, expects, Some(made), complete).await?;
        // A completion that was refused leaves the upload.
        drop(self.client.abort(key, id).await);
        Ok(())
    }

    async fn record(
        &self,
        key: usize,
        expects: Option<Option<ETag>>,
        made: Option<ETag>,
        write: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let expects = expects.map(|expected| expected.map(value));
        let call = self.history.borrow_mut().begin_write(key, expects, made.map(value));
        let took = match write.await {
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
            history.read(key, found.map(|(_, summary)| value(summary.etag)), began);
        }
        Ok(())
    }
}
