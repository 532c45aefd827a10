//! The admin port: health checks for anyone, metrics for loopback or a token, and the API for the root key.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use onefold_control::Control;
use onefold_env::Env;
use onefold_node::Node;
use onefold_nodectl::api;
use onefold_nodectl::auth::AdminKey;
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;

use crate::{metrics, status};

pub struct Admin {
    /// Unset while the node starts.
    pub node: OnceLock<Arc<Node>>,
    pub requests: Registry,
    pub env: Env,
}

type Reply = Response<String>;

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

fn json(status: StatusCode, document: &impl serde::Serialize) -> Reply {
    reply(
        status,
        "application/json",
        serde_json::to_string(document).expect("admin documents are plain data"),
    )
}

fn failure(status: StatusCode, error: &str) -> Reply {
    json(status, &api::Failure { error: error.into() })
}

fn up_or_down(up: bool) -> Reply {
    let (status, word) =
        if up { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n") };
    reply(status, "text/plain", word.into())
}

impl Admin {
    pub async fn answer(&self, request: &Parts, peer: SocketAddr) -> Reply {
        let (node, path) = (self.node.get(), request.uri.path());
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return failure(StatusCode::METHOD_NOT_ALLOWED, "only GET is served here");
        }
        match (path, node) {
            ("/health/live", _) => up_or_down(true),
            ("/health/ready", _) => up_or_down(node.is_some_and(|node| node.is_available())),
            ("/metrics" | api::STATUS, None) => {
                failure(StatusCode::SERVICE_UNAVAILABLE, "the node is starting")
            }
            ("/metrics" | api::STATUS, Some(node)) => match self.admit(node, request, peer) {
                Ok(()) if path == api::STATUS => json(StatusCode::OK, &status::gather(node).await),
                Ok(()) => self.metrics(node).await,
                Err(why) => {
                    tracing::warn!(%peer, path, why, "refused an admin request");
                    failure(StatusCode::UNAUTHORIZED, why)
                }
            },
            _ => failure(StatusCode::NOT_FOUND, "there is nothing at this path"),
        }
    }

    fn admit(&self, node: &Node, request: &Parts, peer: SocketAddr) -> Result<(), &'static str> {
        let key = node.control.state().admin_key.map(AdminKey).ok_or("the cluster has no root key yet");
        let authorization =
            request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match request.uri.path() {
            "/metrics" if peer.ip().to_canonical().is_loopback() || key?.allows_metrics(authorization) => {
                Ok(())
            }
            "/metrics" => Err("metrics need the bearer token that `nodectl metrics-token` prints"),
            _ => key?.check(
                authorization,
                request.method.as_str(),
                &request.uri.to_string(),
                self.env.clock.now(),
            ),
        }
    }

    async fn metrics(&self, node: &Node) -> Reply {
        let (snapshot, mut body) = (metrics::snapshot(node, &status::gather(node).await), String::new());
        text::encode_registry(&mut body, &self.requests)
            .and_then(|()| text::encode(&mut body, &snapshot))
            .expect("writing to a string does not fail");
        reply(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", body)
    }
}
