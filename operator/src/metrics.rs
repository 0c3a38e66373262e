use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::api::Status;
use crate::error::Error;

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub leader: IntGauge,
    pub reconcile_seconds: Histogram,
    errors: IntCounterVec,
    steps: IntCounterVec,
    ready: IntGaugeVec,
    available: IntGaugeVec,
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("the metric's name is valid");
    registry.register(Box::new(collector.clone())).expect("the metric's name is unique");
    collector
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("quorate_operator");
        let by_reason = |name, help| register(&registry, IntCounterVec::new(opts(name, help), &["reason"]));
        let by_cluster =
            |name, help| register(&registry, IntGaugeVec::new(opts(name, help), &["namespace", "cluster"]));
        let duration =
            HistogramOpts::from(opts("reconcile_duration_seconds", "The duration of one reconcile of one cluster."));
        Self {
            leader: register(&registry, IntGauge::with_opts(opts("leader", "Whether this replica holds the Lease."))),
            reconcile_seconds: register(&registry, Histogram::with_opts(duration)),
            errors: by_reason("errors_total", "Failures to observe or to act."),
            steps: by_reason("steps_total", "Steps taken."),
            ready: by_cluster("cluster_ready", "Whether the condition Ready holds."),
            available: by_cluster("cluster_available", "Whether the condition Available holds."),
            registry,
        }
    }

    pub fn count_error(&self, error: &Error) {
        self.errors.with_label_values(&[error.reason()]).inc();
    }

    pub fn count_step(&self, reason: &str) {
        self.steps.with_label_values(&[reason]).inc();
    }

    pub fn record_status(&self, namespace: &str, cluster: &str, status: &Status) {
        for (gauge, kind) in [(&self.ready, "Ready"), (&self.available, "Available")] {
            let holds = status.conditions.iter().any(|condition| condition.type_ == kind && condition.status == "True");
            gauge.with_label_values(&[namespace, cluster]).set(holds.into());
        }
    }

    pub fn forget(&self, namespace: &str, cluster: &str) {
        for gauge in [&self.ready, &self.available] {
            // It fails only if the cluster was never reconciled.
            let _ = gauge.remove_label_values(&[namespace, cluster]);
        }
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered metrics are well formed")
    }
}
