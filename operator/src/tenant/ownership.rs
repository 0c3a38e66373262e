//! Which resource owns a tenant, as stored in the tenant's `note`, and what to do once that resource has changed or
//! gone.

use quorate_admin::TenantReport;
use serde::{Deserialize, Serialize};

use super::resource::TenantResource;
use crate::cluster::Cluster;
use crate::objects::FIELD_MANAGER;

const PREFIX: &str = "v1 ";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ownership {
    /// The UID of the tenant's resource.
    pub uid: String,
    /// The UID of the cluster that is to delete the data with the resource. This record is in every backup, and must
    /// not make a cluster that is restored from one delete what it has just restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_data_in: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Removal {
    /// The resource exists, but names another cluster or is no longer allowed. Deleting it later must not delete the
    /// data.
    RevokeAccess,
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
        Some(_) => (!report.removed).then_some(Removal::RevokeAccess),
        None if ownership.delete_data_in.as_deref() == Some(cluster.uid()) => Some(Removal::DeleteData),
        None => (!report.removed).then_some(Removal::KeepData),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::resource;
    use super::*;
    use crate::cluster;

    fn report(delete_data_in: Option<&str>, removed: bool) -> TenantReport {
        let mut report = TenantReport { removed, ..TenantReport::default() };
        report.tenant.name = "team.billing".into();
        report.tenant.manager = FIELD_MANAGER.into();
        report.tenant.note = Ownership { uid: "t1".into(), delete_data_in: delete_data_in.map(Into::into) }.encode();
        report
    }

    fn open() -> Cluster {
        cluster::example(json!({"tenants": {"namespaces": ["team"]}}))
    }

    #[test]
    fn the_encoding_of_format_1_never_changes() {
        assert_eq!(report(Some("1"), false).tenant.note, r#"v1 {"uid":"t1","deleteDataIn":"1"}"#);
    }

    #[test]
    fn a_tenant_stays_while_its_resource_does_even_if_that_is_malformed() {
        for spec in [json!({}), json!({"limits": 7})] {
            assert_eq!(
                removal(&report(Some("1"), false), &open(), &[resource::example("team", "t1", spec)], None),
                None
            );
        }
    }

    #[test]
    fn data_is_deleted_with_the_resource_only_by_the_cluster_that_was_asked_to() {
        let successor = [resource::example("team", "t2", json!({}))];
        for resources in [&[][..], &successor] {
            for (asked_of, removed, expected) in [
                (None, false, Some(Removal::KeepData)),
                (None, true, None),
                (Some("the cluster that was backed up"), false, Some(Removal::KeepData)),
                (Some("1"), false, Some(Removal::DeleteData)),
                (Some("1"), true, Some(Removal::DeleteData)),
            ] {
                assert_eq!(removal(&report(asked_of, removed), &open(), resources, None), expected);
            }
        }
    }

    #[test]
    fn a_moved_or_disallowed_resource_loses_access_but_keeps_its_data() {
        let moved = resource::example("team", "t1", json!({"cluster": {"name": "other", "namespace": "shop"}}));
        assert_eq!(removal(&report(Some("1"), false), &open(), &[moved], None), Some(Removal::RevokeAccess));
        let (closed, resources) = (cluster::example(json!({})), [resource::example("team", "t1", json!({}))]);
        assert_eq!(removal(&report(Some("1"), false), &closed, &resources, None), Some(Removal::RevokeAccess));
    }

    #[test]
    fn what_this_operator_did_not_make_or_cannot_see_is_left_alone() {
        assert_eq!(removal(&report(Some("1"), false), &open(), &[], Some("shop")), None);
        for (manager, version) in [("", "v1"), ("terraform", "v1"), (FIELD_MANAGER, "v2")] {
            let mut report = report(None, false);
            report.tenant.manager = manager.into();
            report.tenant.note = report.tenant.note.replace("v1", version);
            assert_eq!(removal(&report, &open(), &[], None), None);
        }
    }
}
