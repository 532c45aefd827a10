//! The requests of each step, and the checks on their answers. Objects are numbered from 0 with no gaps.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use onefold_harness::{Client, Request, Response};

use crate::bodies::{Bodies, crc};
use crate::features::Feature;

pub const BUCKET: &str = "objects";

/// Hands out the numbers of a step's requests to its clients, and says when the step is over.
pub struct Turns {
    next: Cell<usize>,
    at_least: usize,
    at_most: usize,
    deadline: Instant,
}

impl Turns {
    /// Starts at `first`, and goes on until `duration` has passed and `at_least` is reached, or to `at_most`.
    pub fn new(first: usize, at_least: usize, at_most: usize, duration: Duration) -> Self {
        Self { next: Cell::new(first), at_least, at_most, deadline: Instant::now() + duration }
    }

    fn take(&self) -> Option<usize> {
        let next = self.next.get();
        let wanted = next < self.at_least || Instant::now() < self.deadline;
        (wanted && next < self.at_most).then(|| self.next.replace(next + 1))
    }

    /// Runs every client until no turn is left, and returns the number after the last one taken.
    async fn share<C>(
        self,
        clients: impl Iterator<Item = C>,
        act: impl AsyncFn(&mut C, usize) -> Result<()>,
    ) -> Result<usize> {
        try_join_all(clients.map(async |mut client| {
            while let Some(turn) = self.take() {
                act(&mut client, turn).await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        Ok(self.next.get())
    }
}

/// Keys are spread over the key space, as the hashed names of backup programs are. No two are equal.
fn key(object: usize) -> String {
    format!("{:016x}", (object as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The keys of these objects, as a listing must give them.
pub fn sorted_keys(objects: std::ops::Range<usize>) -> Vec<String> {
    let mut keys: Vec<_> = objects.map(key).collect();
    keys.sort();
    keys
}

/// An object to read, and the CRC of what was written to it.
pub struct Expected {
    pub object: usize,
    pub crc: u64,
}

pub struct Load {
    pub client: Client,
    pub clients: usize,
}

impl Load {
    pub async fn create_bucket(&self, name: &str, feature: Feature) -> Result<()> {
        for request in feature.setup() {
            self.send(request.in_bucket(name)).await?;
        }
        Ok(())
    }

    /// Stores what later bodies repeat, in a bucket of its own.
    pub async fn put_base(&self, base: Bytes, feature: Feature) -> Result<()> {
        self.create_bucket("base", feature).await?;
        self.send(Request::put("/base/base").body(base)).await.map(drop)
    }

    pub async fn put(&self, turns: Turns, bodies: &mut [Bodies]) -> Result<usize> {
        let put = async |bodies: &mut &mut Bodies, object| {
            self.send(Request::put(key(object)).in_bucket(BUCKET).pieces(bodies.make(object as u64)))
                .await
                .map(drop)
        };
        turns.share(bodies.iter_mut(), put).await
    }

    /// Reads the objects in this order, over and over.
    pub async fn get(&self, turns: Turns, objects: &[Expected], size: usize) -> Result<usize> {
        let get = async |_: &mut usize, turn: usize| {
            let expected = &objects[turn % objects.len()];
            let mut read = crc();
            let request = Request::get(key(expected.object)).in_bucket(BUCKET);
            succeeded(self.client.try_stream(request, |piece| read.update(piece)).await?)?;
            let right = read.get_amount() == size as u64 && read.finalize() == expected.crc;
            ensure!(right, "{} read back wrong", key(expected.object));
            Ok(())
        };
        turns.share(0..self.clients, get).await
    }

    pub async fn delete(&self, turns: Turns) -> Result<usize> {
        let delete = async |_: &mut usize, object| {
            self.send(Request::delete(key(object)).in_bucket(BUCKET)).await.map(drop)
        };
        turns.share(0..self.clients, delete).await
    }

    /// One client lists the whole bucket at each turn. Returns the number of keys listed in all.
    pub async fn list(&self, turns: Turns, keys: &[String]) -> Result<usize> {
        Ok(turns.share(0..1, async |_, _| self.check_listing(keys).await).await? * keys.len())
    }

    pub async fn check_listing(&self, keys: &[String]) -> Result<()> {
        let first_page = Request::get("").in_bucket(BUCKET).query("list-type", 2);
        let (mut request, mut keys) = (first_page.clone(), keys.iter());
        loop {
            let page = self.send(request).await?;
            let page = str::from_utf8(&page.body)?;
            for listed in contents(page, "<Key>") {
                let wanted = keys.next();
                ensure!(
                    wanted.is_some_and(|key| key == listed),
                    "the listing has {listed} in place of {wanted:?}"
                );
            }
            if page.contains("<IsTruncated>false<") {
                ensure!(keys.len() == 0, "the listing lacks its last {} keys", keys.len());
                return Ok(());
            }
            let token =
                contents(page, "<NextContinuationToken>").next().context("a truncated page with no token")?;
            request = first_page.clone().query("continuation-token", token);
        }
    }

    async fn send(&self, request: Request) -> Result<Response> {
        succeeded(self.client.try_send(request).await?)
    }
}

fn succeeded(response: Response) -> Result<Response> {
    ensure!(response.is_success(), "a request failed: {response:?}");
    Ok(response)
}

/// The text after each such tag. A real XML parser would cost the client more than the listing costs the server.
fn contents<'a>(page: &'a str, tag: &'a str) -> impl Iterator<Item = &'a str> {
    memchr::memmem::find_iter(page.as_bytes(), tag)
        .filter_map(move |at| Some(page[at + tag.len()..].split_once('<')?.0))
}
