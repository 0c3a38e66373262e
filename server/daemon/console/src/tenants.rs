//! Each tenant's usage. Every member counts its own connections, watches, requests and refusals.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_admin::{TenantReport, TenantUsage};
use quorate_member::Shared;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::peers::{Answers, Topic};
use crate::viewer::Viewer;
use crate::{Console, Host};

#[derive(Deserialize)]
pub struct Query {}

type UsageByName = BTreeMap<String, TenantUsage>;

fn reports(host: &impl Host, shared: &Shared, viewer: &Viewer) -> Vec<TenantReport> {
    let (mut reports, is_super, own) = (host.tenants(shared), viewer.is_super(shared), viewer.tenant_name(shared));
    reports.retain(|report| is_super || own.as_ref() == Some(&report.tenant.name));
    reports
}

pub fn usage(host: &impl Host, shared: &Shared, viewer: &Viewer) -> UsageByName {
    reports(host, shared, viewer).into_iter().map(|report| (report.tenant.name, report.usage)).collect()
}

pub async fn view<H: Host>(
    console: Arc<Console<H>>,
    shared: Arc<Shared>,
    viewer: Viewer,
    _: Query,
) -> Result<Value, Failure> {
    let Answers::<UsageByName> { answered, unanswered } = console.ask_peers(&viewer, Topic::Tenants, |_| true).await?;
    let searcher = console.clone();
    let search = searcher.search(move || {
        let tenant = |mut report: TenantReport| {
            // Their limits apply to each member, so these are not added up.
            let counted =
                |it: &TenantUsage| json!({"connections": it.connections, "watches": it.watches, "requests": it.requests});
            let mut members = BTreeMap::from([(shared.settings().zab.id.to_string(), counted(&report.usage))]);
            for (member, usage) in &answered {
                let Some(usage) = usage.get(&report.tenant.name) else { continue };
                members.insert(member.to_string(), counted(usage));
                for (sums, counts) in [(&mut report.usage.refused, &usage.refused), (&mut report.usage.warned, &usage.warned)] {
                    counts.iter().for_each(|(measure, count)| *sums.entry(*measure).or_default() += count);
                }
            }
            let mut row = json!(report);
            row["members"] = json!(members);
            row
        };
        let tenants: Value = reports(&console.host, &shared, &viewer).into_iter().map(tenant).collect();
        Ok(json!({"tenants": tenants, "unanswered": unanswered}))
    });
    search.await
}
