//! The limits that a tenant gets, from what it asks for and what the cluster's owner allows.

use std::collections::BTreeMap;

use quorate_admin::{self as admin, Measure};

use crate::api::{Amounts, LimitAction, Limits, Tenancy, TenantPolicy};
use crate::cluster::Cluster;
use crate::observe::Observed;

/// The default and the maximum. With the default 512Mi, several tenants fit at the first, and one at the second leaves
/// room for others. The other measures are bounded by these, or by the largest request.
fn built_in(measure: Measure) -> Option<(i64, i64)> {
    match measure {
        Measure::Nodes => Some((100_000, 400_000)),
        Measure::Bytes => Some((32 << 20, 96 << 20)),
        Measure::Watches => Some((50_000, 150_000)),
        Measure::Connections => Some((500, 2_000)),
        Measure::RequestsPerSecond => Some((4_000, 10_000)),
        _ => None,
    }
}

pub fn policy(cluster: &Cluster, observed: &Observed) -> TenantPolicy {
    resolve(&cluster.spec.tenants, observed.has_current_defaults())
}

fn resolve(spec: &Tenancy, has_current_defaults: bool) -> TenantPolicy {
    let given = |amounts: &Option<Amounts>, measure| amounts.as_ref()?.of(measure);
    let built_in =
        |amounts: &Option<Amounts>, measure| built_in(measure).filter(|_| has_current_defaults || amounts.is_some());
    let default =
        |measure| given(&spec.default_limits, measure).or(built_in(&spec.default_limits, measure).map(|it| it.0));
    // A default that the owner wrote is never cut down by a maximum that the owner did not.
    let max_limits = Amounts::from_fn(|measure| {
        let built_in = built_in(&spec.max_limits, measure).filter(|_| default(measure) != Some(0));
        given(&spec.max_limits, measure)
            .or(built_in.map(|it| it.1.max(default(measure).unwrap_or(0))))
            .filter(|it| *it > 0)
    });
    TenantPolicy {
        allow_anonymous: spec.allow_anonymous.unwrap_or(!has_current_defaults),
        default_limits: Amounts::from_fn(|measure| {
            [default(measure).filter(|it| *it > 0), max_limits.of(measure)].into_iter().flatten().min()
        }),
        max_limits,
    }
}

/// The ensemble holds one limit for each measure, so under a maximum a warning gives way to it. The tenant's status
/// still warns.
pub fn granted(asked: &Limits, policy: &TenantPolicy) -> BTreeMap<Measure, admin::Limit> {
    let grant = |measure| {
        let (max, action) = match (asked.of(measure), policy.max_limits.of(measure)) {
            (None, _) => (policy.default_limits.of(measure)?, admin::LimitAction::Refuse),
            (Some(limit), None) if limit.action == LimitAction::Warn => (limit.max, admin::LimitAction::Warn),
            (Some(limit), Some(most)) if limit.action == LimitAction::Warn => (most, admin::LimitAction::Refuse),
            (Some(limit), most) => (limit.max.min(most.unwrap_or(i64::MAX)), admin::LimitAction::Refuse),
        };
        Some((measure, admin::Limit { max: max.try_into().unwrap_or(0), action }))
    };
    Measure::ALL.into_iter().filter_map(grant).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// The limit on nodes, if it refuses.
    fn nodes(tenancy: Value, is_new: bool, asked: Value) -> Option<u64> {
        let policy = resolve(&from_value(tenancy).unwrap(), is_new);
        let limits = granted(&from_value(json!({"nodes": asked})).unwrap(), &policy);
        limits.get(&Measure::Nodes).filter(|limit| limit.action == admin::LimitAction::Refuse).map(|limit| limit.max)
    }

    #[test]
    fn on_a_new_cluster_no_tenant_can_choose_its_way_past_the_maximum() {
        assert_eq!(nodes(json!({}), true, json!(null)), Some(100_000));
        assert_eq!(nodes(json!({}), true, json!({"max": 5})), Some(5));
        assert_eq!(nodes(json!({}), true, json!({"max": 1_000_000_000})), Some(400_000));
        assert_eq!(nodes(json!({}), true, json!({"max": 5, "action": "Warn"})), Some(400_000));
        assert!(!resolve(&Tenancy::default(), true).allow_anonymous);
    }

    #[test]
    fn a_cluster_of_the_first_release_is_unchanged_until_its_owner_opts_in() {
        assert_eq!(
            resolve(&Tenancy::default(), false),
            TenantPolicy { allow_anonymous: true, ..TenantPolicy::default() }
        );
        assert_eq!(nodes(json!({"defaultLimits": {}, "maxLimits": {}}), false, json!(null)), Some(100_000));
    }

    #[test]
    fn the_owners_values_replace_the_built_in_ones() {
        assert_eq!(nodes(json!({"maxLimits": {"nodes": 50}}), true, json!(null)), Some(50));
        assert_eq!(nodes(json!({"defaultLimits": {"nodes": 900_000}}), true, json!(null)), Some(900_000));
        assert_eq!(nodes(json!({"defaultLimits": {"nodes": 0}}), true, json!(null)), None);
        assert_eq!(
            nodes(json!({"defaultLimits": {"nodes": 0}, "maxLimits": {"nodes": 7}}), true, json!(null)),
            Some(7)
        );
        assert_eq!(nodes(json!({"maxLimits": {"nodes": 0}}), true, json!({"max": 5, "action": "Warn"})), None);
    }

    #[test]
    fn each_limit_maps_to_the_measure_of_the_same_name() {
        for measure in Measure::ALL {
            let asked = from_value(json!({measure.name(): {"max": 7, "action": "Warn"}})).unwrap();
            let expected = [(measure, admin::Limit { max: 7, action: admin::LimitAction::Warn })];
            assert_eq!(granted(&asked, &TenantPolicy::default()), expected.into());
            let amounts: Amounts = from_value(json!({measure.name(): 7})).unwrap();
            assert_eq!(amounts, Amounts::from_fn(|other| (other == measure).then_some(7)));
            assert_eq!(amounts.of(measure), Some(7));
        }
    }
}
