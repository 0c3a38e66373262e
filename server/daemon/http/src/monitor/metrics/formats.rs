//! A set of metrics, and its two formats: `mntr`'s and Prometheus's.

use std::io;

use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{Encoder, TextEncoder};
use quorate_member::Summary;
use quorate_runtime::{BUCKET_BOUNDS_US, Histogram};
use serde_json::{Number, Value as Json};

use crate::monitor::environment::VERSION;
use crate::monitor::report::{Report, rounded, sizes};

pub type Labels = Vec<(&'static str, String)>;

pub enum Value {
    Gauge(Number),
    Counter(Number),
    /// With the number of its units in one of the metric's.
    Summary(Summary, u64),
    /// In seconds.
    Histogram(Histogram),
}

struct Metric {
    name: String,
    help: &'static str,
    values: Vec<(Labels, Value)>,
}

#[derive(Default)]
pub struct Metrics(Vec<Metric>);

impl Metrics {
    pub(super) fn push(&mut self, name: &str, help: &'static str, value: Value) {
        self.0.push(Metric { name: name.into(), help, values: vec![(Labels::new(), value)] });
    }

    pub(super) fn gauge(&mut self, name: &str, help: &'static str, value: impl Into<Number>) {
        self.push(name, help, Value::Gauge(value.into()));
    }

    pub(super) fn counter(&mut self, name: &str, help: &'static str, value: impl Into<Number>) {
        self.push(name, help, Value::Counter(value.into()));
    }

    pub(super) fn summary(&mut self, name: &str, help: &'static str, summary: Summary) {
        self.push(name, help, Value::Summary(summary, 1));
    }

    pub(super) fn sizes(&mut self, name: &str, help: &'static str, summary: Summary) {
        for (which, size) in ["last", "min", "max"].into_iter().zip(sizes(summary)) {
            self.gauge(&format!("{which}_{name}"), help, size);
        }
    }

    pub(super) fn keyed<'a>(
        &mut self,
        name: &str,
        help: &'static str,
        values: impl IntoIterator<Item = (&'a str, i64)>,
    ) {
        let values = values.into_iter().map(|(key, value)| (vec![("key", key.into())], Value::Gauge(value.into())));
        self.labelled(name, help, values);
    }

    pub(super) fn labelled(&mut self, name: &str, help: &'static str, values: impl Iterator<Item = (Labels, Value)>) {
        let values: Vec<_> = values.collect();
        if !values.is_empty() {
            self.0.push(Metric { name: name.into(), help, values });
        }
    }

    /// The keys of `mntr`, without their `zk_`, and their values.
    pub fn flat(self, report: &Report) -> Vec<(String, Json)> {
        let mut flat = vec![("version".into(), VERSION.as_str().into()), ("server_state".into(), report.mode().into())];
        if !report.standalone {
            flat.push(("peer_state".into(), report.peer_state().into()));
        }
        for Metric { name, values, .. } in self.0 {
            for (labels, value) in values {
                // Apache puts its one label first. Ours go last, so that all our names start alike.
                let name = labels.iter().fold(name.clone(), |name, (label, value)| match *label {
                    "key" => format!("{value}_{name}"),
                    _ => format!("{name}_{value}"),
                });
                match value {
                    Value::Gauge(number) | Value::Counter(number) => flat.push((name, number.into())),
                    Value::Summary(summary, scale) => flat.extend([
                        (format!("avg_{name}"), decimal(summary.mean() / scale as f64).into()),
                        (format!("min_{name}"), (summary.min / scale).into()),
                        (format!("max_{name}"), (summary.max / scale).into()),
                        (format!("cnt_{name}"), summary.count.into()),
                        (format!("sum_{name}"), (summary.sum / scale).into()),
                    ]),
                    Value::Histogram(_) => {}
                }
            }
        }
        flat
    }

    pub fn write_prometheus(self, out: &mut impl io::Write) -> io::Result<()> {
        let mut families = self.0.into_iter().map(family);
        families.try_for_each(|family| TextEncoder::new().encode(&[family], out)).map_err(io::Error::other)
    }
}

pub fn decimal(value: f64) -> Number {
    Number::from_f64(rounded(value)).unwrap_or_else(|| 0.into())
}

fn family(Metric { name, help, values }: Metric) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(name);
    family.set_help(help.into());
    let mut samples = Vec::new();
    for (labels, value) in values {
        let labels = labels.into_iter().map(|(name, value)| {
            let mut label = proto::LabelPair::default();
            label.set_name(name.into());
            label.set_value(value);
            label
        });
        let mut sample = proto::Metric::from_label(labels.collect());
        match value {
            Value::Gauge(number) => {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(number.as_f64().unwrap_or_default());
                sample.set_gauge(gauge);
                family.set_field_type(MetricType::GAUGE);
            }
            Value::Counter(number) => {
                let mut counter = proto::Counter::default();
                counter.set_value(number.as_f64().unwrap_or_default());
                sample.set_counter(counter);
                family.set_field_type(MetricType::COUNTER);
            }
            Value::Summary(Summary { count, sum, .. }, scale) => {
                let mut summary = proto::Summary::default();
                summary.set_sample_count(count);
                summary.set_sample_sum(sum as f64 / scale as f64);
                sample.set_summary(summary);
                family.set_field_type(MetricType::SUMMARY);
            }
            Value::Histogram(values) => {
                sample.set_histogram(histogram(values));
                family.set_field_type(MetricType::HISTOGRAM);
            }
        }
        samples.push(sample);
    }
    family.set_metric(samples);
    family
}

fn histogram(Histogram { summary, at_most }: Histogram) -> proto::Histogram {
    let buckets = BUCKET_BOUNDS_US.into_iter().zip(at_most).map(|(bound_us, count)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound_us as f64 / 1e6);
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(summary.count);
    histogram.set_sample_sum(summary.sum as f64 / 1e6);
    histogram
}
