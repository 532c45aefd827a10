//! What every call says of itself: the caller's protocol and cluster, and the node it means.

use http::{HeaderMap, HeaderName, HeaderValue};
use onefold_block::{ClusterId, NodeId};

/// The version of `proto/`, and of the records that it carries. A build must work with the versions next to
/// its own, so that a cluster upgrades node by node.
pub const PROTOCOL: u32 = 1;

const VERSION: HeaderName = HeaderName::from_static("onefold-protocol");
const CLUSTER: HeaderName = HeaderName::from_static("onefold-cluster");
const NODE: HeaderName = HeaderName::from_static("onefold-node");
const ERA: HeaderName = HeaderName::from_static("onefold-era");

pub(crate) struct Greeting {
    pub protocol: u32,
    pub cluster: Option<ClusterId>,
    pub node: Option<NodeId>,
    /// It rises with each recovery of the cluster, and is not sent while it is zero.
    pub era: u64,
}

impl Greeting {
    pub fn write(&self, headers: &mut HeaderMap) {
        headers.insert(VERSION, self.protocol.into());
        let era = Some(self.era).filter(|&era| era > 0);
        for (name, id) in
            [(CLUSTER, self.cluster.map(|id| id.0)), (NODE, self.node.map(|id| id.0)), (ERA, era)]
        {
            if let Some(value) = id.and_then(|id| HeaderValue::try_from(format!("{id:016x}")).ok()) {
                headers.insert(name, value);
            }
        }
    }

    /// None if it is missing or malformed.
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let id = |name| match headers.get(name) {
            Some(value) => u64::from_str_radix(value.to_str().ok()?, 16).ok().map(Some),
            None => Some(None),
        };
        Some(Self {
            protocol: headers.get(VERSION)?.to_str().ok()?.parse().ok()?,
            cluster: id(CLUSTER)?.map(ClusterId),
            node: id(NODE)?.map(NodeId),
            era: id(ERA)?.unwrap_or(0),
        })
    }
}
