//! The life of one request: parse, authenticate, authorize and run, and account for the outcome.
//!
//! This is where a failure of the store is logged. No header and no query is ever logged, since either may
//! hold a signature.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::{Method, Request};
use onefold_env::Env;
use onefold_objects::{Account, Objects, Timestamp};
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Metrics;
use crate::access::Signer;
use crate::cors::{self, Crossing};
use crate::error::{Error, Result, error};
use crate::form::{self, Form};
use crate::guard::{self, Claim};
use crate::head::{Domains, Head};
use crate::operation::Operation;
use crate::ops::bucket::DEFAULT_REGION;
use crate::payload::Payload;
use crate::response::{RequestId, Response, header_value};
use crate::server::{Limits, Peer, RequestBody, Tls, serve_http};
use crate::signature::Verifier;
use crate::sosapi::Gauge;

pub struct Config {
    /// The names under which `bucket.name` addresses a bucket, besides `localhost`.
    pub domains: Vec<String>,
    pub max_connections: usize,
    /// See [`Limits::client_timeout`].
    pub client_timeout: Duration,
    pub tls: Option<Tls>,
    /// Peers that take only TLS from their own clients, and so count as it.
    pub tls_proxies: Vec<IpAddr>,
    pub gauge: Gauge,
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
    let verifier = Verifier::new(domains.clone(), env.clone());
    let service = Arc::new(Service {
        objects,
        domains,
        verifier,
        metrics,
        next_id: env.random.u64().into(),
        env,
        gauge: config.gauge,
    });
    let limits = Limits { max_connections: config.max_connections, client_timeout: config.client_timeout };
    serve_http(listener, config.tls, limits, shutdown, move |request, mut peer| {
        peer.secure |= config.tls_proxies.contains(&peer.address.ip().to_canonical());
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
    env: Env,
    gauge: Gauge,
}

/// What is known of a request however it ends.
#[derive(Default)]
struct Seen {
    operation: Option<&'static str>,
    crossing: Option<Crossing>,
}

impl Service {
    async fn respond(self: Arc<Self>, request: Request<RequestBody>, peer: Peer) -> Response {
        let started = Instant::now();
        let id = RequestId(self.next_id.fetch_add(1, Ordering::Relaxed));
        let uri = request.uri().clone();
        let mut seen = Seen::default();
        let answer = self.answer(request, peer, &mut seen).await;
        let operation = seen.operation.unwrap_or("Unknown");
        let mut response = answer.unwrap_or_else(|error| {
            let path = uri.path();
            match error.cause() {
                Some(cause) => tracing::error!(request = %id, operation, ?path, error = %cause, "a request failed"),
                None => tracing::debug!(request = %id, operation, ?path, code = error.code(), "a request was refused"),
            }
            error.into_response(path, id)
        });
        if let Some(crossing) = seen.crossing {
            Box::pin(crossing.add_headers(&self.objects, &mut response)).await;
        }
        response.headers_mut().insert("x-amz-request-id", header_value(id));
        response.body_mut().report(id, self.metrics.sent.clone());
        self.metrics.observe(operation, response.status(), started.elapsed());
        response
    }

    async fn answer(&self, request: Request<RequestBody>, peer: Peer, seen: &mut Seen) -> Result<Response> {
        let (parts, body) = request.into_parts();
        let head = Head::parse(parts, &self.domains, peer)?;
        // The rare ways are boxed, so that they add nothing to the size of every request.
        if head.method == Method::OPTIONS {
            seen.operation = Some("PreflightRequest");
            return Box::pin(cors::preflight(&self.objects, &head)).await;
        }
        seen.crossing = Crossing::of(&head)?;
        if form::is_upload(&head) {
            return Box::pin(self.take_form(head, body, seen)).await;
        }
        let claim = guard::admit(&head)?;
        let signer = self.authenticate(&head, claim.as_ref()).await?;
        let secret_key = signer
            .as_ref()
            .zip(claim.as_ref())
            .and_then(|((_, by), claim)| by.account.secret_key(claim.access_key()));
        let payload =
            Payload::new(&head, body, claim.as_ref().zip(secret_key), self.metrics.received.clone())?;
        self.run(signer, head, payload, seen).await
    }

    async fn take_form(&self, mut head: Head, body: RequestBody, seen: &mut Seen) -> Result<Response> {
        seen.operation = Some("PostObject");
        let (form, mut file) = Form::read(&head, body, self.metrics.received.clone()).await?;
        let signer = self.authenticate(&head, form.claim()?.map(Claim::Form).as_ref()).await?;
        let answer = form.into_put(&mut head, &mut file, self.env.clock.now())?;
        Ok(answer.after(self.run(signer, head, file, seen).await?))
    }

    async fn run(
        &self,
        signer: Option<(Objects, Signer)>,
        mut head: Head,
        payload: Payload,
        seen: &mut Seen,
    ) -> Result<Response> {
        head.restore_hoisted_headers()?;
        let operation = Operation::find(&head)?;
        seen.operation.get_or_insert(operation.name);
        let (objects, signer) = signer.unzip();
        let objects = objects.unwrap_or_else(|| self.objects.clone());
        operation.run(objects, signer, head, payload, Timestamp::now(&self.env), &self.gauge).await
    }

    /// The cache may let a request go on, since its operation checks the key again. It never refuses one.
    async fn authenticate(
        &self,
        head: &Head,
        claim: Option<&Claim<'_>>,
    ) -> Result<Option<(Objects, Signer)>> {
        let Some(claim) = claim else { return Ok(None) };
        let account = match self.objects.cached_account_with_key(claim.access_key()) {
            Some(account) if self.verify(head, &account, claim).await.is_ok() => account,
            _ => {
                let account =
                    self.objects.account_with_key(claim.access_key()).await?.ok_or_else(unknown_key)?;
                self.verify(head, &account, claim).await?;
                account
            }
        };
        let objects = self.objects.signed_with(account.clone(), claim.access_key());
        let in_default_region = claim.region().is_none_or(|region| region == DEFAULT_REGION);
        let limit = account.limit(claim.access_key()).cloned();
        Ok(Some((objects, Signer { account, limit, in_default_region, manner: claim.manner(head) })))
    }

    async fn verify(&self, head: &Head, account: &Account, claim: &Claim<'_>) -> Result<()> {
        self.verifier
            .verify(head, claim, account.secret_key(claim.access_key()).ok_or_else(unknown_key)?)
            .await
    }
}

fn unknown_key() -> Error {
    error!(InvalidAccessKeyId, "No account has this access key.")
}
