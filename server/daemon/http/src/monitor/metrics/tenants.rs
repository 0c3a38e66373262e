//! Each tenant's usage and limits, and the totals that alerts can use without naming any.

use quorate_admin::{Measure, TenantReport};

use super::Detail;
use super::formats::{Labels, Metrics, Value};
use crate::admin::tenants::reports;
use crate::monitor::report::Report;

/// The alert on each tenant's own series has the same threshold.
const NEAR_LIMIT_PERCENT: u128 = 90;

impl Metrics {
    pub(super) fn add_tenants(&mut self, Report { shared, .. }: &Report, detail: Detail) {
        let reports = reports(shared);
        self.gauge("quorate_tenants", "Tenants, counting removed ones whose data is kept", reports.len());
        let near = reports.iter().filter(|report| is_near_a_limit(report)).count();
        self.gauge("quorate_tenants_near_limit", "Tenants that use more than 90% of a limit", near);
        let counts =
            reports.iter().flat_map(|report| report.usage.refused.values().chain(report.usage.warned.values()));
        self.counter("quorate_tenants_over_limit_total", "Times that any tenant exceeded a limit", counts.sum::<u64>());
        if detail == Detail::PerTenant {
            self.add_each_tenant(&reports);
        }
    }

    fn add_each_tenant(&mut self, reports: &[TenantReport]) {
        let named = |report: &TenantReport| vec![("tenant", report.tenant.name.clone())];
        let requests = reports.iter().map(|report| (named(report), Value::Counter(report.usage.requests.into())));
        self.labelled("quorate_tenant_requests_total", "A tenant's requests to this member", requests);

        let (mut usages, mut limits, mut breaches) = (Vec::new(), Vec::new(), Vec::new());
        for report @ TenantReport { tenant, usage, removed, .. } in reports {
            for measure in Measure::ALL {
                let labels: Labels = [named(report), vec![("measure", measure.name().into())]].concat();
                usages.extend(usage.of(measure).map(|used| (labels.clone(), Value::Gauge(used.into()))));
                // Nobody can act on an alert about a removed tenant.
                let Some(limit) = tenant.limits.get(&measure).filter(|_| !removed) else { continue };
                // These start at zero, or a rate would miss the first breach.
                for (action, counts) in [("refuse", &usage.refused), ("warn", &usage.warned)] {
                    let labels = [labels.clone(), vec![("action", action.into())]].concat();
                    breaches.push((labels, Value::Counter(counts.get(&measure).copied().unwrap_or(0).into())));
                }
                limits.push((labels, Value::Gauge(limit.max.into())));
            }
        }
        self.labelled("quorate_tenant_usage", "What a tenant stores, or uses of this member", usages.into_iter());
        self.labelled("quorate_tenant_limit", "A tenant's limit", limits.into_iter());
        self.labelled("quorate_tenant_over_limit_total", "Times that a tenant exceeded a limit", breaches.into_iter());
    }
}

fn is_near_a_limit(TenantReport { tenant, usage, removed, .. }: &TenantReport) -> bool {
    let is_near = |used: u64, max: u64| 100 * u128::from(used) > NEAR_LIMIT_PERCENT * u128::from(max);
    !removed && tenant.limits.iter().any(|(measure, limit)| usage.of(*measure).is_some_and(|it| is_near(it, limit.max)))
}
