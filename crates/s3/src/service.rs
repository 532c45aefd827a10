//! The life of one request: parse, authenticate, run, and account for the outcome.
//!
//! This is where a failure of the store is logged. No header and no query is ever logged, since either may
//! hold a signature.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::Request;
use onefold_env::Env;
use onefold_objects::{Account, Objects};
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::call::Call;
use crate::error::{Error, Result, error};
use crate::head::{Domains, Head};
use crate::operation::Operation;
use crate::ops::bucket::DEFAULT_REGION;
use crate::payload::Payload;
use crate::response::{RequestId, Response, header_value};
use crate::server::{Limits, Peer, RequestBody, Tls, serve_http};
use crate::signature::Verifier;
use crate::{Metrics, guard};

#[derive(Clone, Debug)]
pub struct Config {
    /// The names under which `bucket.name` addresses a bucket, besides `localhost`.
    pub domains: Vec<String>,
    pub max_connections: usize,
    /// See [`Limits::client_timeout`].
    pub client_timeout: Duration,
    pub tls: Option<Tls>,
}

/// Serves S3 until `shutdown`, and returns once the requests in flight have finished or run out of time.
pub async fn serve(
    listener: TcpListener,
    objects: Objects,
    env: Env,
    config: Config,
    metrics: Metrics,
    shutdown: CancellationToken,
) {
    let domains = Domains::new(&config.domains);
    let verifier = Verifier::new(domains.clone());
    let service = Arc::new(Service { objects, domains, verifier, metrics, next_id: env.random.u64().into() });
    let limits = Limits { max_connections: config.max_connections, client_timeout: config.client_timeout };
    serve_http(listener, config.tls, limits, shutdown, move |request, peer| {
        service.clone().respond(request, peer)
    })
    .await;
}

struct Service {
    objects: Objects,
    domains: Domains,
    verifier: Verifier,
    metrics: Metrics,
    next_id: AtomicU64,
}

impl Service {
    async fn respond(self: Arc<Self>, request: Request<RequestBody>, peer: Peer) -> Response {
        let started = Instant::now();
        let id = RequestId(self.next_id.fetch_add(1, Ordering::Relaxed));
        let uri = request.uri().clone();
        let mut operation = "Unknown";
        let mut response = self.answer(request, peer, &mut operation).await.unwrap_or_else(|error| {
            let path = uri.path();
            match error.cause() {
                Some(cause) => tracing::error!(request = %id, operation, ?path, error = %cause, "a request failed"),
                None => tracing::debug!(request = %id, operation, ?path, code = error.code(), "a request was refused"),
            }
            error.into_response(path, id)
        });
        response.headers_mut().insert("x-amz-request-id", header_value(id));
        response.body_mut().report(id, self.metrics.sent.clone());
        self.metrics.observe(operation, response.status(), started.elapsed());
        response
    }

    async fn answer(
        &self,
        request: Request<RequestBody>,
        peer: Peer,
        name: &mut &'static str,
    ) -> Result<Response> {
        let (parts, body) = request.into_parts();
        let mut head = Head::parse(parts, &self.domains, peer)?;

        let claim = guard::admit(&head)?;
        let account = self.authenticate(&head, claim.access_key).await?;
        let secret_key = account.secret_key(claim.access_key).ok_or_else(unknown_key)?;
        let objects = self.objects.signed_with(account.clone(), claim.access_key);
        let payload = Payload::new(&head, body, &claim, secret_key, self.metrics.received.clone())?;
        let in_default_region = claim.region == DEFAULT_REGION;

        head.restore_hoisted_headers()?;
        let operation = Operation::find(&head)?;
        *name = operation.name;
        operation.run(Call { objects: &objects, account, in_default_region, head, payload }).await
    }

    /// The cache may let a request go on, since its operation checks the key again. It never refuses one.
    async fn authenticate(&self, head: &Head, access_key: &str) -> Result<Arc<Account>> {
        if let Some(account) = self.objects.cached_account_with_key(access_key)
            && self.verify(head, &account, access_key).await.is_ok()
        {
            return Ok(account);
        }
        let account = self.objects.account_with_key(access_key).await?.ok_or_else(unknown_key)?;
        self.verify(head, &account, access_key).await?;
        Ok(account)
    }

    async fn verify(&self, head: &Head, account: &Account, access_key: &str) -> Result<()> {
        self.verifier.verify(head, access_key, account.secret_key(access_key).ok_or_else(unknown_key)?).await
    }
}

fn unknown_key() -> Error {
    error!(InvalidAccessKeyId, "No account has this access key.")
}
