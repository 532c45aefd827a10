//! Messages between access nodes, and the handler that takes them in.
//!
//! A request is a [`Header`] and then a record of the kind that it names. Kinds keep their numbers for ever.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Error, Handler, Result, Tenure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::balancer::Report;
use super::load::Load;
use super::reshape::Order;
use super::timekeeper::Clock;
use super::{Call, Miss, Ranges, unavailable};
use crate::batch::Discard;
use crate::catalog::{Commit, Fetch};
use crate::checked::Checked;
use crate::keys::Canvass;
use crate::lifecycle::Expire;
use crate::pages::{ListObjects, ListVersions};
use crate::query::{GetObject, ListParts, ReadUploadIndex};
use crate::sweep::Sweep;
use crate::update::Update;

pub trait Message: Record {
    const KIND: u8;
}

/// The log that a call is for, as its sender's control state has it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Addressee {
    pub tenure: Tenure,
    pub generation: u64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    kind: u8,
    to: Addressee,
}

impl Record for Header {
    const NAME: &'static str = "the header of a metadata message";
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
struct Answer<T>(Result<T, Miss>);

impl<T: Serialize + DeserializeOwned> Record for Answer<T> {
    const NAME: &'static str = "the answer to a metadata message";
    const VERSION: u8 = 1;
}

pub fn request<M: Message>(message: &M, to: Addressee) -> Bytes {
    let mut bytes = Header { kind: M::KIND, to }.encode();
    message.encode_into(&mut bytes);
    bytes.into()
}

pub fn answer<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<Result<T, Miss>> {
    Ok(Answer::decode(bytes)?.0)
}

macro_rules! messages {
    ($($kind:literal: $message:ty => $serve:ident,)*) => {
        $(
            impl Record for $message {
                const NAME: &'static str = concat!("the metadata message ", stringify!($message));
                const VERSION: u8 = 1;
            }

            impl Message for $message {
                const KIND: u8 = $kind;
            }
        )*

        async fn dispatch(ranges: &Arc<Ranges>, header: Header, body: &[u8]) -> Result<Vec<u8>> {
            match header.kind {
                $($kind => Ok(Answer($serve(ranges, <$message>::decode(body)?, header.to).await).encode()),)*
                kind => Err(Error::Damaged(format!("this build knows no metadata message of kind {kind}"))),
            }
        }
    };
}

messages! {
    0: Checked<Update> => serve,
    1: Checked<GetObject> => serve,
    2: Checked<ListObjects> => serve,
    3: Checked<ListParts> => serve,
    4: Checked<ReadUploadIndex> => serve,
    5: Sweep => serve,
    6: Fetch => serve,
    7: Commit => serve,
    8: Report => report,
    9: Order => obey,
    10: Checked<ListVersions> => serve,
    11: Checked<Expire> => serve,
    12: Clock => serve,
    13: Canvass => answer_canvass,
    14: Checked<Discard> => serve,
}

async fn serve<C: Call>(ranges: &Ranges, call: C, to: Addressee) -> Result<C::Answer, Miss> {
    let place = call.place();
    let held = ranges.holdings.covering(&place).filter(|held| held.tenure == to.tenure);
    held.ok_or_else(|| ranges.holdings.why_not_held())?.serve(&call, &place, Some(to.generation)).await
}

async fn report(ranges: &Ranges, _: Report, _: Addressee) -> Result<Vec<Load>, Miss> {
    Ok(ranges.report()?)
}

async fn answer_canvass(ranges: &Ranges, canvass: Canvass, _: Addressee) -> Result<Vec<u64>, Miss> {
    Ok(ranges.answer_canvass(&canvass).await?)
}

async fn obey(ranges: &Arc<Ranges>, order: Order, _: Addressee) -> Result<(), Miss> {
    Ok(ranges.obey(order).await?)
}

/// It does not keep the node's ranges alive.
pub struct Inbox(pub Weak<Ranges>);

#[async_trait]
impl Handler for Inbox {
    async fn handle(&self, message: Bytes) -> Result<Bytes> {
        let Some(ranges) = self.0.upgrade() else {
            return Ok(Answer::<()>(Err(unavailable("the node has stopped").into())).encode().into());
        };
        let (header, used) = Header::decode_prefix(&message)?;
        Ok(dispatch(&ranges, header, &message[used..]).await?.into())
    }
}
