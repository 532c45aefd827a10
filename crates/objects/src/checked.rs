//! Requests within a bucket. Each is checked against the cached catalog as it is sent, and names that version.
//!
//! An owner that enforces a later one refuses it, and it is checked and sent again. So the cache may be out of
//! date, and however long a request took to come this far, it fails only if its own key or bucket is gone,
//! or its permit no longer allows it.

use std::sync::Arc;

use onefold_block::{Epoch, Hold};
use onefold_policy::Truth;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::bucket::Terms;
use crate::catalog::{Deletion, State};
use crate::ranges::{Call, Message, Miss, PATIENCE};
use crate::{Account, Bucket, Objects, Refusal, Result, Timestamp};

#[derive(Serialize, Deserialize)]
pub struct Checked<R> {
    pub version: u64,
    /// What the hold on the request's addresses claims. It counts only if there are any.
    pub epoch: Epoch,
    pub bucket: Terms,
    pub request: R,
}

impl<R> Checked<R> {
    /// For the store's own work on a bucket as it is in this version. The request holds no address.
    pub fn of_store(version: u64, bucket: &Bucket, request: R) -> Self {
        Self { version, epoch: Epoch::default(), bucket: bucket.terms(), request }
    }
}

type Outcome<R> = Result<<Checked<R> as Call>::Answer>;

/// The key that a request was signed with.
#[derive(Clone)]
pub struct Caller {
    pub account: Arc<Account>,
    /// Its place among the account's keys.
    pub key: Option<usize>,
}

/// One more check of a request, against each version of the catalog that it is sent under.
type Vet<R> = fn(&R, &State, &Bucket) -> Result<(), Refusal>;

impl Objects {
    pub(crate) fn ask<R>(&self, bucket: &Bucket, request: R) -> impl Future<Output = Outcome<R>>
    where
        Checked<R>: Call + Message,
    {
        self.ask_under(None, bucket, request, |_, _, _| Ok(()))
    }

    /// `hold` keeps the addresses in the request. Such a request waits while an epoch closes.
    pub(crate) fn ask_under<R>(
        &self,
        hold: Option<&dyn Hold>,
        bucket: &Bucket,
        request: R,
        vet: Vet<R>,
    ) -> impl Future<Output = Outcome<R>>
    where
        Checked<R>: Call + Message,
    {
        self.ask_fully(hold, bucket, request, vet, |_, _, outcome| outcome)
    }

    /// `finish` gets the owner's answer, and the bucket as it was when that was given.
    pub(crate) fn ask_then<R>(
        &self,
        hold: Option<&dyn Hold>,
        bucket: &Bucket,
        request: R,
        finish: fn(&Self, &Bucket, Outcome<R>) -> Outcome<R>,
    ) -> impl Future<Output = Outcome<R>>
    where
        Checked<R>: Call + Message,
    {
        self.ask_fully(hold, bucket, request, |_, _, _| Ok(()), finish)
    }

    async fn ask_fully<R>(
        &self,
        hold: Option<&dyn Hold>,
        bucket: &Bucket,
        request: R,
        vet: Vet<R>,
        finish: fn(&Self, &Bucket, Outcome<R>) -> Outcome<R>,
    ) -> Outcome<R>
    where
        Checked<R>: Call + Message,
    {
        let writes = !<Checked<R>>::REPEATABLE;
        let only_adds = self.permit.as_ref().is_some_and(|permit| permit.only_adds());
        let terms = |bucket: &Bucket| Terms { only_adds, ..bucket.terms() };
        let (version, mut current) = self.check(bucket, writes, &request, vet).await?;
        let mut call = Checked { version, epoch: Epoch::default(), bucket: terms(&current), request };
        let mut first_refused = None;
        loop {
            call.epoch = hold.map(Hold::claim).transpose()?.unwrap_or_default();
            match self.ranges.call(&call).await {
                Err(Miss::Closing(epoch))
                    if first_refused.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    Box::pin(self.ranges.until_open(epoch)).await?;
                }
                Err(Miss::Stale(version))
                    if first_refused.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    Box::pin(self.ranges.catch_up_to(version)).await?;
                    (call.version, current) = self.check(bucket, writes, &call.request, vet).await?;
                    call.bucket = terms(&current);
                }
                outcome => return finish(self, &current, outcome.map_err(Into::into)),
            }
        }
    }

    async fn check<R>(
        &self,
        bucket: &Bucket,
        writes: bool,
        request: &R,
        vet: Vet<R>,
    ) -> Result<(u64, Arc<Bucket>)> {
        loop {
            let find = |state: &State| {
                // A read's permit is all that it needs, and may leave open what the answer will settle.
                let bucket = match self.permit {
                    Some(_) if !writes => self.admitted(state, &bucket.name, Truth::Maybe)?,
                    _ => self.bucket_in(state, bucket)?,
                };
                vet(request, state, &bucket)?;
                Ok((state.version, state.deletion(bucket.id), bucket))
            };
            match self.ranges.look_up(find).await? {
                (_, Some(closed @ Deletion::Closed(_)), bucket) if writes => {
                    Box::pin(self.ranges.outwait(bucket.id, closed)).await?;
                }
                (version, _, bucket) => return Ok((version, bucket)),
            }
        }
    }

    /// A request names its bucket by name and owner. A cache may have given it an earlier one of that name.
    pub(crate) fn bucket_in(&self, state: &State, bucket: &Bucket) -> Result<Arc<Bucket>, Refusal> {
        let current = self.admitted(state, &bucket.name, Truth::Yes)?;
        if current.owner == bucket.owner { Ok(current) } else { Err(Refusal::NotOwner) }
    }

    pub(crate) fn check_caller(&self, state: &State) -> Result<(), Refusal> {
        let Some(Caller { account, key }) = &self.caller else { return Ok(()) };
        let holds = |(key, current): (usize, &Arc<Account>)| {
            let key = &account.keys[key];
            let key = match Arc::ptr_eq(current, account) {
                true => Some(key),
                false => current.keys.iter().find(|it| it.pair == key.pair),
            };
            key.is_some_and(|key| key.expires.is_none() || key.holds_at(Timestamp::now(&self.env)))
        };
        key.zip(state.accounts.get(&account.id)).is_some_and(holds).then_some(()).ok_or(Refusal::KeyRevoked)
    }
}
