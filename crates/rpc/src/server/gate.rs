//! Decides from a call's greeting whether this node is the one to answer it.

use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use tonic::Status;

use super::Served;
use crate::greeting::Greeting;
use crate::status::{not_delivered, refused};

pub(super) const HELLO: &str = "/onefold.Node/Hello";
const CONTROL: &str = "/onefold.Node/Control";

impl Served {
    pub(super) fn admit(&self, call: &Parts, from: &str) -> Result<(), Status> {
        let refuse = |why, answer: String| {
            self.refusals.note(from, why, &answer);
            Err(refused(answer))
        };
        let Some(Greeting { protocol, cluster, node, era }) = Greeting::read(&call.headers) else {
            return refuse("it is not a node", "the call does not name its protocol".into());
        };
        let own = self.transport.protocol;
        if protocol.abs_diff(own) > 1 {
            let answer = format!(
                "protocol version {own} does not work with the caller's version {protocol}: \
                 upgrade a cluster one version at a time"
            );
            return refuse("its protocol is too far from this node's", answer);
        }

        let is_for_joining = matches!(call.uri.path(), HELLO | CONTROL);
        match (self.identity.get().copied(), cluster, node) {
            (None, _, None) if is_for_joining => Ok(()),
            (None, ..) => Err(not_delivered("it is still starting")),
            (Some((own, _)), Some(theirs), _) if own != theirs => refuse(
                "it belongs to another cluster",
                format!("the node belongs to cluster {own}, and the caller to another cluster, {theirs}"),
            ),
            (Some((_, own)), _, Some(meant)) if own != meant => {
                refuse("it is looking for another node", format!("node {own} is here, not node {meant}"))
            }
            (Some(_), None, _) if !is_for_joining => Err(not_delivered("the caller has not joined yet")),
            _ if !is_for_joining && era < self.era.load(Relaxed) => {
                Err(not_delivered("the caller has not heard that the cluster was recovered"))
            }
            _ => Ok(()),
        }
    }
}
