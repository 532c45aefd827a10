//! Raft's messages. Each names the seat it is for, so a node never answers for votes that it has forgotten.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Result, Topic};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Raft, Types, unavailable};
use crate::link::Link;
use crate::{State, Voter};

/// An answer waits for a sync of disks that may be busy.
const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
enum Message {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Arc<State>),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Serialize, Deserialize)]
struct Addressed(Voter, Message);

impl Record for Addressed {
    const NAME: &'static str = "a Raft message";
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
struct Answer<T>(Result<T>);

impl<T: Serialize + DeserializeOwned> Record for Answer<T> {
    const NAME: &'static str = "a Raft answer";
    const VERSION: u8 = 1;
}

/// openraft gives its `AppendResult` no encoding.
#[derive(Serialize, Deserialize)]
enum Appended {
    UpTo(Option<LogIdOf<Types>>),
    Conflict(LogIdOf<Types>),
    HigherVote(VoteOf<Types>),
}

fn encode<T: Serialize + DeserializeOwned>(result: Result<T, impl ToString>) -> Bytes {
    Answer(result.map_err(unavailable)).encode().into()
}

pub(crate) async fn answer(raft: Option<&Raft>, message: &[u8]) -> Result<Bytes> {
    let Addressed(voter, message) = Addressed::decode(message)?;
    let Some(raft) = raft.filter(|raft| *raft.node_id() == voter) else {
        return Ok(encode::<()>(Err("this node does not hold that seat")));
    };
    Ok(match message {
        Message::Append(request) => encode(raft.append_entries(request).await.map(|result| match result {
            Ok(last) => Appended::UpTo(last),
            Err(AppendError::Conflict { log_id, .. }) => Appended::Conflict(log_id),
            Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
        })),
        Message::PreVote(request) => encode(raft.pre_vote(request).await),
        Message::Vote(request) => encode(raft.vote(request).await),
        Message::Snapshot(vote, meta, snapshot) => {
            encode(raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await)
        }
        Message::Transfer(request) => encode(raft.handle_transfer_leader(request).await),
    })
}

pub(super) struct Network(pub Arc<Link>);

pub(super) struct Client(Arc<Link>, Voter);

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, voter: Voter, _: &()) -> Client {
        Client(self.0.clone(), voter)
    }
}

impl Client {
    async fn call<T: Serialize + DeserializeOwned>(&self, message: Message) -> Result<T, Unreachable<Types>> {
        let Self(link, voter) = self;
        let peer = link.peer(voter.node).ok_or_else(|| Unreachable::from_string("its address is unknown"))?;
        let answer = link.send(&peer, Topic::Raft, &Addressed(*voter, message), DEADLINE).await;
        answer.map_err(unavailable).and_then(|Answer(result)| result).map_err(Unreachable::from_string)
    }
}

type Reply<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Arc<State>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Reply<AppendResult<Types>> {
        Ok(match self.call(Message::Append(request)).await? {
            Appended::UpTo(last) => Ok(last),
            Appended::Conflict(log_id) => Err(AppendError::Conflict { log_id, hint: None }),
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        })
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Reply<VoteResponse<Types>> {
        Ok(self.call(Message::PreVote(request)).await?)
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Reply<VoteResponse<Types>> {
        Ok(self.call(Message::Vote(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Arc<State>>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.call(Message::Snapshot(vote, meta, snapshot)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Reply<TransferLeaderResponse<Types>> {
        Ok(self.call(Message::Transfer(request)).await?)
    }
}
