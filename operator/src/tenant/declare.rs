//! Applies one tenant: first to the ensemble and then to its Secrets, so that a Secret holds only credentials that
//! work. Credentials that were generated but not stored are replaced at the next reconcile.

use kube::ResourceExt;
use quorate_admin::{self as admin, DeclareTenant, Measure, TenantReport, reader_name};

use super::Problem;
use super::credentials::UserCredentials;
use super::ownership::Ownership;
use super::resource::TenantResource;
use super::secret::{ConnectionInfo, TenantSecret};
use crate::api::{LimitAction, TenantSpec, WhenDeleted, requests};
use crate::cluster::Cluster;
use crate::objects::{FIELD_MANAGER, Objects};
use crate::sync::certificates::Bundle;

pub struct Declared {
    pub secret_name: String,
    /// In seconds since 1970.
    pub former_credentials_expire: Option<i64>,
}

pub async fn declare(
    objects: &Objects<'_>,
    leader: &admin::Client,
    members: &Bundle,
    resource: &TenantResource,
    now: i64,
) -> Result<Declared, Problem> {
    let spec = resource.spec()?;
    let connection = ConnectionInfo::find(objects, members, &spec).await?;
    let request = resource.0.annotations().get(requests::ROTATE_CREDENTIALS).map(String::as_str);
    let overlap_seconds = i64::from(spec.rotation_overlap_seconds);
    let prepare = |secret: &TenantSecret, user: &str| {
        secret.check_owned()?;
        let credentials = match &secret.live {
            Some(live) => UserCredentials::read(user, live)?.rotate_if_requested(request, now, overlap_seconds),
            None => UserCredentials::new(user, request),
        };
        let contents = connection.contents(&credentials, secret.live.as_ref(), members, now)?;
        Ok::<_, Problem>((credentials, contents))
    };

    let secret = TenantSecret::read(objects.client, resource, "-quorate").await?;
    let reader_secret = TenantSecret::read(objects.client, resource, "-quorate-reader").await?;
    let (credentials, contents) = prepare(&secret, &resource.username())?;
    let reader =
        spec.read_only_credentials.then(|| prepare(&reader_secret, &reader_name(&credentials.user))).transpose()?;

    let readers = reader.as_ref().map(|(credentials, _)| credentials);
    let write_secrets = async |dry_run| {
        secret.write(&contents, dry_run).await?;
        match &reader {
            Some((_, contents)) => reader_secret.write(contents, dry_run).await,
            None if dry_run => Ok(()),
            None => reader_secret.delete_if_owned().await,
        }
    };
    // If a quota or a policy refuses the Secret, the ensemble must not be given a password that nobody will learn.
    write_secrets(true).await?;
    leader.declare_tenant(&declaration(objects.cluster, resource, &spec, &credentials, readers)).await?;
    write_secrets(false).await?;
    let rotated_at = credentials.rotated_at().max(readers.and_then(UserCredentials::rotated_at));
    let former_credentials_expire = rotated_at.map(|at| at.saturating_add(overlap_seconds));
    Ok(Declared { secret_name: secret.name, former_credentials_expire })
}

/// `known` is the ensemble's tenant of the same name.
pub fn check_name_is_free(cluster: &Cluster, resource: &TenantResource, known: &TenantReport) -> Result<(), Problem> {
    let name = &known.tenant.name;
    let Some(ownership) = Ownership::of(known) else {
        let message = format!("The ensemble has a tenant {name} that this operator did not make; rename this one");
        return Err(Problem::new("NameTaken", message));
    };
    if ownership.uid != resource.uid() && (!known.removed || ownership.delete_data_in.as_deref() == Some(cluster.uid()))
    {
        return Err(Problem::new("AwaitingDeletion", format!("Waiting for an earlier tenant {name} to be removed")));
    }
    Ok(())
}

fn declaration(
    cluster: &Cluster,
    resource: &TenantResource,
    spec: &TenantSpec,
    credentials: &UserCredentials,
    reader: Option<&UserCredentials>,
) -> DeclareTenant {
    let subjects = |credentials: &UserCredentials| {
        credentials.common_names(spec.client_certificate).iter().map(|name| format!("CN={name}")).collect()
    };
    let limits = [
        (Measure::Nodes, spec.limits.nodes),
        (Measure::Bytes, spec.limits.bytes),
        (Measure::BytesPerNode, spec.limits.bytes_per_node),
        (Measure::Depth, spec.limits.depth),
        (Measure::Children, spec.limits.children),
        (Measure::Watches, spec.limits.watches),
        (Measure::Connections, spec.limits.connections),
        (Measure::RequestsPerSecond, spec.limits.requests_per_second),
    ];
    let limits = limits.into_iter().filter_map(|(measure, limit)| {
        let action = match limit?.action {
            LimitAction::Refuse => admin::LimitAction::Refuse,
            LimitAction::Warn => admin::LimitAction::Warn,
        };
        Some((measure, admin::Limit { max: limit?.max.try_into().unwrap_or(0), action }))
    });
    let delete_data_in = (spec.when_deleted == WhenDeleted::Delete).then(|| cluster.uid().into());
    DeclareTenant {
        tenant: admin::Tenant {
            name: resource.username(),
            root: spec.root.clone(),
            owner: spec.owner.clone(),
            purpose: spec.purpose.clone(),
            manager: FIELD_MANAGER.into(),
            note: Ownership { uid: resource.uid().into(), delete_data_in }.encode(),
            subjects: subjects(credentials),
            reader_subjects: reader.map(subjects).unwrap_or_default(),
            allowed_networks: spec.allowed_networks.clone(),
            limits: limits.collect(),
        },
        credentials: Some(credentials.hashes()),
        reader_credentials: Some(reader.map(UserCredentials::hashes).unwrap_or_default()),
        adopt: cluster.spec.tenants.adoptable_roots.contains(&spec.root),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::resource;
    use super::*;
    use crate::cluster;

    fn declared(cluster: Value, spec: Value) -> DeclareTenant {
        let resource = resource::example("shop", "t1", spec);
        declaration(
            &cluster::example(cluster),
            &resource,
            &resource.spec().unwrap(),
            &UserCredentials::new("shop.billing", None),
            None,
        )
    }

    #[test]
    fn each_limit_maps_to_the_measure_of_the_same_name() {
        for measure in Measure::ALL {
            let limits =
                declared(json!({}), json!({"limits": {measure.name(): {"max": 7, "action": "Warn"}}})).tenant.limits;
            assert_eq!(limits, [(measure, admin::Limit { max: 7, action: admin::LimitAction::Warn })].into());
        }
    }

    #[test]
    fn only_the_clusters_spec_can_let_a_tenant_adopt_existing_data() {
        assert!(!declared(json!({"tenants": {"adoptableRoots": ["/other"]}}), json!({"adopt": true})).adopt);
        assert!(declared(json!({"tenants": {"adoptableRoots": ["/billing"]}}), json!({})).adopt);
    }

    #[test]
    fn a_name_passes_to_a_new_resource_only_once_the_earlier_is_dealt_with() {
        let reason = |uid, when_deleted, removed, is_managed: bool| {
            let mut tenant = declared(json!({}), json!({"whenDeleted": when_deleted})).tenant;
            tenant.manager.retain(|_| is_managed);
            let known = TenantReport { tenant, removed, ..TenantReport::default() };
            let resource = resource::example("shop", uid, json!({}));
            check_name_is_free(&cluster::example(json!({})), &resource, &known).err().map(|problem| problem.reason)
        };
        assert_eq!(reason("t1", "Delete", false, true), None);
        assert_eq!(reason("t2", "Retain", true, true), None);
        assert_eq!(reason("t2", "Retain", false, true), Some("AwaitingDeletion"));
        assert_eq!(reason("t2", "Delete", true, true), Some("AwaitingDeletion"));
        assert_eq!(reason("t1", "Retain", true, false), Some("NameTaken"));
    }
}
