//! Which resource owns a tenant, as stored in the tenant's `note`, and what to do once that resource has changed or
//! gone.

use quorate_admin::TenantReport;
use serde::{Deserialize, Serialize};

use super::deletions::Deletions;
use super::resource::TenantResource;
use crate::cluster::Cluster;
use crate::objects::FIELD_MANAGER;

const PREFIX: &str = "v1 ";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ownership {
    /// The UID of the tenant's resource.
    pub uid: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Removal {
    KeepData,
    DeleteData,
}

impl Ownership {
    pub fn encode(&self) -> String {
        format!("{PREFIX}{}", serde_json::to_string(self).expect("ownership is plain data"))
    }

    /// `None` for a tenant that a person made, or a newer operator.
    pub fn of(report: &TenantReport) -> Option<Self> {
        let text = report.tenant.note.strip_prefix(PREFIX).filter(|_| report.tenant.manager == FIELD_MANAGER)?;
        serde_json::from_str(text).ok()
    }
}

/// `resources` must hold the resource of the tenant's name, if there is one in the namespace that is `watched`.
pub fn removal(
    report: &TenantReport,
    cluster: &Cluster,
    resources: &[TenantResource],
    deletions: &Deletions,
    watched: Option<&str>,
) -> Option<Removal> {
    let ownership = Ownership::of(report)?;
    let (namespace, _) = report.tenant.name.split_once('.')?;
    if watched.is_some_and(|watched| watched != namespace) {
        return None;
    }
    match resources.iter().find(|resource| resource.uid() == ownership.uid) {
        Some(resource) if resource.targets(&cluster.namespace, &cluster.name) && resource.is_allowed_by(cluster) => {
            None
        }
        None if deletions.contains(&ownership.uid) && cluster.accepts_tenants_of(namespace) => {
            Some(Removal::DeleteData)
        }
        _ => (!report.removed).then_some(Removal::KeepData),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::resource;
    use super::*;
    use crate::cluster;

    fn report(removed: bool) -> TenantReport {
        let mut report = TenantReport { removed, ..TenantReport::default() };
        report.tenant.name = "team.billing".into();
        report.tenant.manager = FIELD_MANAGER.into();
        report.tenant.note = Ownership { uid: "t1".into() }.encode();
        report
    }

    fn open() -> Cluster {
        cluster::example(json!({"tenants": {"namespaces": ["team"]}}))
    }

    fn asked() -> Deletions {
        ["t1".into()].into()
    }

    #[test]
    fn the_encoding_of_format_1_never_changes() {
        assert_eq!(report(false).tenant.note, r#"v1 {"uid":"t1"}"#);
    }

    #[test]
    fn a_tenant_stays_while_its_resource_does_even_if_that_is_malformed() {
        for spec in [json!({}), json!({"limits": 7})] {
            assert_eq!(
                removal(&report(false), &open(), &[resource::example("team", "t1", spec)], &asked(), None),
                None
            );
        }
    }

    #[test]
    fn data_is_deleted_only_if_the_resource_asked_for_that_as_it_went() {
        let successor = [resource::example("team", "t2", json!({}))];
        for resources in [&[][..], &successor] {
            for (deletions, removed, expected) in [
                (Deletions::new(), false, Some(Removal::KeepData)),
                (Deletions::new(), true, None),
                (asked(), false, Some(Removal::DeleteData)),
                (asked(), true, Some(Removal::DeleteData)),
            ] {
                assert_eq!(removal(&report(removed), &open(), resources, &deletions, None), expected);
            }
        }
    }

    #[test]
    fn what_the_first_release_noted_of_when_deleted_may_be_stale_and_deletes_nothing() {
        let mut report = report(false);
        report.tenant.note = r#"v1 {"uid":"t1","deleteDataIn":"1"}"#.into();
        assert_eq!(removal(&report, &open(), &[], &Deletions::new(), None), Some(Removal::KeepData));
    }

    #[test]
    fn a_moved_or_disallowed_resource_loses_access_but_keeps_its_data() {
        let moved = resource::example("team", "t1", json!({"cluster": {"name": "other", "namespace": "shop"}}));
        assert_eq!(removal(&report(false), &open(), &[moved], &asked(), None), Some(Removal::KeepData));
        let (closed, resources) = (cluster::example(json!({})), [resource::example("team", "t1", json!({}))]);
        for resources in [&resources[..], &[]] {
            assert_eq!(removal(&report(false), &closed, resources, &asked(), None), Some(Removal::KeepData));
        }
    }

    #[test]
    fn what_this_operator_did_not_make_or_cannot_see_is_left_alone() {
        assert_eq!(removal(&report(false), &open(), &[], &asked(), Some("shop")), None);
        for (manager, version) in [("", "v1"), ("terraform", "v1"), (FIELD_MANAGER, "v2")] {
            let mut report = report(false);
            report.tenant.manager = manager.into();
            report.tenant.note = report.tenant.note.replace("v1", version);
            assert_eq!(removal(&report, &open(), &[], &asked(), None), None);
        }
    }
}
