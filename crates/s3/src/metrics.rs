//! What the S3 port reports to Prometheus. No label holds anything that a client chose.

use std::time::Duration;

use http::StatusCode;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Outcome {
    operation: &'static str,
    status: u16,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Operation {
    operation: &'static str,
}

#[derive(Clone)]
pub struct Metrics {
    requests: Family<Outcome, Counter>,
    durations: Family<Operation, Histogram>,
    pub(crate) received: Counter,
    pub(crate) sent: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_25, 2.0, 18))
            }),
            received: Counter::default(),
            sent: Counter::default(),
        };
        let Self { requests, durations, received, sent } = metrics.clone();
        let registry = registry.sub_registry_with_prefix("s3");
        registry.register("requests", "Requests answered", requests);
        let help = "Time from a request's head to its response's";
        registry.register_with_unit("request_duration", help, Unit::Seconds, durations);
        registry.register_with_unit("received", "Bytes of request bodies", Unit::Bytes, received);
        registry.register_with_unit("sent", "Bytes of response bodies", Unit::Bytes, sent);
        metrics
    }

    pub(crate) fn observe(&self, operation: &'static str, status: StatusCode, duration: Duration) {
        self.requests.get_or_create(&Outcome { operation, status: status.as_u16() }).inc();
        self.durations.get_or_create(&Operation { operation }).observe(duration.as_secs_f64());
    }
}
