//! The admin port: health checks for anyone, metrics for loopback or a token, and the API for the root key.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use onefold_collect::Inquiry;
use onefold_control::Control;
use onefold_env::Env;
use onefold_node::Node;
use onefold_nodectl::auth::AdminKey;
use onefold_nodectl::{access, api, keys};
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;

use crate::{accounts, collection, damage, metrics, shape, status};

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

fn outcome(document: anyhow::Result<impl serde::Serialize>) -> Reply {
    match document {
        Ok(document) => json(StatusCode::OK, &document),
        Err(error) => failure(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    }
}

/// The inner error is a refusal, which asking again would not change.
fn refusable(document: anyhow::Result<anyhow::Result<impl serde::Serialize>>) -> Reply {
    match document {
        Ok(Err(refusal)) => failure(StatusCode::CONFLICT, &refusal.to_string()),
        document => outcome(document.flatten()),
    }
}

fn up_or_down(up: bool) -> Reply {
    let (status, word) =
        if up { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n") };
    reply(status, "text/plain", word.into())
}

async fn add_disk(node: &Node, addition: api::Addition) -> anyhow::Result<api::Status> {
    let api::Addition { node: name, disk } = addition;
    node.add_disk(name.as_deref(), &disk.path, disk.cap).await.map_err(anyhow::Error::msg)?;
    Ok(status::gather(node).await)
}

impl Admin {
    pub async fn answer(&self, request: &Parts, peer: SocketAddr) -> Reply {
        let (node, path) = (self.node.get(), request.uri.path());
        let reads = [Method::GET, Method::HEAD].contains(&request.method);
        let is_allowed = match path {
            api::ADD_DISK
            | api::USAGE
            | api::VERIFY
            | api::ACCEPT_LOSS
            | api::SHAPE
            | access::PATH
            | keys::PATH => request.method == Method::POST,
            api::GC | api::SCRUB => reads || request.method == Method::POST,
            "/health/live" | "/health/ready" | "/metrics" | api::STATUS | api::BUCKETS | api::JOB => reads,
            _ => return failure(StatusCode::NOT_FOUND, "there is nothing at this path"),
        };
        match (path, node) {
            _ if !is_allowed => failure(StatusCode::METHOD_NOT_ALLOWED, "this method is not served here"),
            ("/health/live", _) => up_or_down(true),
            ("/health/ready", _) => up_or_down(node.is_some_and(|node| node.is_available())),
            (_, None) => failure(StatusCode::SERVICE_UNAVAILABLE, "the node is starting"),
            (_, Some(node)) => match self.admit(node, request, peer) {
                Ok(()) => self.serve(node, path, request.uri.query().unwrap_or_default(), reads).await,
                Err(why) => {
                    tracing::warn!(%peer, path, why, "refused an admin request");
                    failure(StatusCode::UNAUTHORIZED, why)
                }
            },
        }
    }

    async fn serve(&self, node: &Node, path: &str, query: &str, reads: bool) -> Reply {
        match path {
            api::STATUS => json(StatusCode::OK, &status::gather(node).await),
            api::GC | api::SCRUB if reads && !node.control.has_majority() => {
                failure(StatusCode::SERVICE_UNAVAILABLE, "no majority of the voters is in reach")
            }
            api::GC if reads => json(StatusCode::OK, &collection::describe(&node.control.state().collection)),
            api::GC => outcome(collection::request(node).await),
            api::SCRUB if reads => json(StatusCode::OK, &damage::scrubs(&node.control.state().scrub)),
            api::SCRUB => outcome(damage::request_scrub(node).await),
            api::ACCEPT_LOSS => match damage::acceptance(query) {
                Some(inquiry) => outcome(collection::begin(node, inquiry).await),
                None => failure(StatusCode::BAD_REQUEST, "the query is neither empty nor forget-keys"),
            },
            api::BUCKETS => outcome(collection::buckets(node).await),
            api::VERIFY => outcome(collection::begin(node, Inquiry::Verify).await),
            api::USAGE => match collection::usage_inquiry(query) {
                Some(inquiry) => outcome(collection::begin(node, inquiry).await),
                None => {
                    failure(StatusCode::BAD_REQUEST, "the query is not a bucket and prefix in hexadecimal")
                }
            },
            api::SHAPE => match api::from_query(query) {
                Some(alteration) => refusable(shape::alter(node, alteration).await),
                None => failure(StatusCode::BAD_REQUEST, "the query is not an alteration in hexadecimal"),
            },
            access::PATH => match api::from_query(query) {
                Some(instruction) => refusable(accounts::carry_out(node, &self.env, instruction).await),
                None => failure(StatusCode::BAD_REQUEST, "the query is not an instruction in hexadecimal"),
            },
            keys::PATH => match api::from_query(query) {
                Some(order) => refusable(crate::keys::obey(node, order).await),
                None => failure(StatusCode::BAD_REQUEST, "the query is not an order in hexadecimal"),
            },
            api::ADD_DISK => match api::from_query(query) {
                Some(addition) => refusable(Ok(add_disk(node, addition).await)),
                None => failure(StatusCode::BAD_REQUEST, "the query is not a disk in hexadecimal"),
            },
            api::JOB => match query.parse() {
                Ok(ticket) => outcome(collection::job(node, ticket).await),
                Err(_) => failure(StatusCode::BAD_REQUEST, "that is not the id of a job"),
            },
            _ => self.metrics(node).await,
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
