//! A tenant's status.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use quorate_admin::{Measure, TenantReport, TenantUsage};
use serde_json::json;
use tracing::warn;

use super::Problem;
use super::declare::Declared;
use super::resource::{self, TenantResource};
use crate::api::{Limits, TenantStatus, Usage};
use crate::conditions::set_condition_in;
use crate::context::Context;
use crate::error::{Error, ignore_not_found};
use crate::events::publish;

/// Writing status triggers another reconcile, so a busy tenant's figures would otherwise be written without pause.
const USAGE_INTERVAL_SECONDS: i64 = 10;

pub struct Reconciled {
    pub declared: Declared,
    /// Each member's, the leader's first. There is none of a tenant that has only just been declared.
    pub reports: Vec<TenantReport>,
}

pub async fn write(
    context: &Context,
    resource: &TenantResource,
    outcome: Result<Reconciled, Problem>,
) -> Result<(), Error> {
    let before: TenantStatus = serde_json::from_value(resource.0.data["status"].clone()).unwrap_or_default();
    let status = next(&before, resource, &outcome, Timestamp::now().as_second());
    if status == before {
        return Ok(());
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": resource.uid()}, "status": status}));
    let api = resource::api(&context.client, Some(resource.namespace()));
    ignore_not_found(api.patch_status(&resource.0.name_any(), &PatchParams::default(), &patch).await)?;

    let is_new = |problem: &Problem| before.conditions.iter().all(|condition| condition.reason != problem.reason);
    if let Some(problem) = outcome.err().filter(|problem| !problem.is_transient() && is_new(problem)) {
        let reference = ObjectReference { resource_version: None, ..resource.0.object_ref(&resource::kind()) };
        if let Some(cause) = &problem.for_owner {
            warn!(tenant = resource.username(), ?cause, "a tenant's root is not free");
        }
        publish(context, &reference, EventType::Warning, problem.reason, problem.message).await;
    }
    Ok(())
}

fn time(seconds: i64) -> Time {
    Time(Timestamp::from_second(seconds).unwrap_or_default())
}

fn next(
    before: &TenantStatus,
    resource: &TenantResource,
    outcome: &Result<Reconciled, Problem>,
    now: i64,
) -> TenantStatus {
    let generation = resource.0.metadata.generation;
    let mut status = TenantStatus { observed_generation: generation, ..before.clone() };
    let mut set = |kind, holds, reason, message: &str| {
        set_condition_in(&mut status.conditions, generation, kind, holds, reason, message);
    };
    let Reconciled { declared, reports } = match outcome {
        Ok(reconciled) => reconciled,
        Err(problem) => {
            set("Ready", false, problem.reason, &problem.message);
            return status;
        }
    };
    let is_capped = |measure: &Measure| {
        declared.asked.of(*measure).zip(declared.enforced.of(*measure)).is_some_and(|(asked, most)| asked.max > most)
    };
    let capped: Vec<_> = Measure::ALL.into_iter().filter(is_capped).map(Measure::name).collect();
    let remark = if capped.is_empty() {
        String::new()
    } else {
        format!(". The cluster allows less {} than the spec asks for; see status.limits", capped.join(", "))
    };
    set("Ready", true, "Ready", &format!("Secret {} is ready to mount{remark}", declared.secret_name));

    let total = |of: fn(&TenantUsage) -> u64| reports.iter().map(|report| of(&report.usage) as i64).sum();
    let (nodes, bytes) =
        reports.first().map_or((0, 0), |report| (report.usage.nodes as i64, report.usage.bytes as i64));
    let (watches, connections) = (total(|usage| usage.watches), total(|usage| usage.connections));
    let usage = Usage { nodes, bytes, watches, connections, since: time(now) };
    let is_recent = before.usage.as_ref().is_some_and(|old| now < old.since.0.as_second() + USAGE_INTERVAL_SECONDS);
    if !is_recent {
        match reached_limits(&declared.asked, reports).join(", ").as_str() {
            "" => set("WithinLimits", true, "WithinLimits", "No limit is reached"),
            measures => set("WithinLimits", false, "LimitReached", &format!("At or over the limit on {measures}")),
        }
        if before.usage.as_ref().is_none_or(|old| *old != Usage { since: old.since.clone(), ..usage }) {
            status.usage = Some(usage);
        }
    }
    status.limits = Some(declared.enforced.clone());
    status.username = Some(resource.username());
    status.secret_name = Some(declared.secret_name.clone());
    status.former_credentials_expire = declared.former_credentials_expire.map(time);
    status
}

/// A limit that was asked to warn may be lower than the one that the ensemble holds.
fn reached_limits(asked: &Limits, reports: &[TenantReport]) -> Vec<&'static str> {
    let limits = reports.iter().take(1).flat_map(|report| &report.tenant.limits);
    let is_reached = |measure, max: u64| {
        let max = asked.of(measure).map_or(max, |asked| max.min(asked.max.unsigned_abs()));
        reports.iter().any(|report| report.usage.of(measure) >= Some(max))
    };
    limits.filter(|(measure, limit)| is_reached(**measure, limit.max)).map(|(measure, _)| measure.name()).collect()
}

#[cfg(test)]
mod tests {
    use quorate_admin::{Limit, LimitAction};

    use super::*;

    /// With these many connections to each member, and a limit of 5.
    fn status_after(before: &TenantStatus, connections: &[u64], now: i64) -> TenantStatus {
        let reports = connections.iter().map(|&connections| {
            let usage = TenantUsage { nodes: 7, connections, ..TenantUsage::default() };
            let mut report = TenantReport { usage, ..TenantReport::default() };
            report.tenant.limits.insert(Measure::Connections, Limit { max: 5, action: LimitAction::Refuse });
            report
        });
        let declared = Declared { secret_name: "billing-quorate".into(), ..Declared::default() };
        next(
            before,
            &resource::example("shop", "t1", json!({})),
            &Ok(Reconciled { declared, reports: reports.collect() }),
            now,
        )
    }

    #[test]
    fn status_changes_only_with_the_figures_and_not_at_every_reconcile() {
        let first = status_after(&TenantStatus::default(), &[1, 1], 100);
        assert_eq!(status_after(&first, &[1, 1], 5000), first);
        assert_eq!(status_after(&first, &[2, 1], 109), first);
        let usage = status_after(&first, &[2, 1], 110).usage.unwrap();
        assert_eq!((usage.nodes, usage.connections), (7, 3));
    }

    #[test]
    fn a_limit_that_holds_on_each_member_is_not_reached_by_the_sum() {
        let message =
            |connections| status_after(&TenantStatus::default(), connections, 0).conditions[1].message.clone();
        assert_eq!(message(&[4, 4]), "No limit is reached");
        assert_eq!(message(&[0, 5]), "At or over the limit on connections");
    }
}
