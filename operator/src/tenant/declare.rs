//! Applies one tenant: first to the ensemble and then to its Secrets, so that a Secret holds only credentials that
//! work. Credentials that were generated but not stored are replaced at the next reconcile.

use kube::ResourceExt;
use quorate_admin::{self as admin, DeclareTenant, TenantReport, reader_name};

use super::Problem;
use super::credentials::UserCredentials;
use super::deletions::Deletions;
use super::limits;
use super::ownership::Ownership;
use super::resource::TenantResource;
use super::secret::{ConnectionInfo, TenantSecret};
use crate::api::{Amounts, Limits, TenantPolicy, TenantSpec, requests};
use crate::cluster::Cluster;
use crate::objects::{FIELD_MANAGER, Objects};
use crate::sync::certificates::Bundle;

/// What a cluster offers each of its tenants.
pub struct TenantContext {
    /// What the members present and trust among themselves.
    pub members: Bundle,
    pub policy: TenantPolicy,
    pub external_connect_string: Option<String>,
}

#[derive(Default)]
pub struct Declared {
    pub asked: Limits,
    /// The limits that refuse.
    pub enforced: Amounts,
    pub secret_name: String,
    /// In seconds since 1970.
    pub former_credentials_expire: Option<i64>,
}

pub async fn declare(
    objects: &Objects<'_>,
    leader: &admin::Client,
    context: &TenantContext,
    resource: &TenantResource,
    now: i64,
) -> Result<Declared, Problem> {
    let spec = resource.spec()?;
    let members = &context.members;
    let connection = ConnectionInfo::find(objects, context, &spec).await?;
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
    let declaration = declaration(objects.cluster, &context.policy, resource, &spec, &credentials, readers);
    leader.declare_tenant(&declaration).await?;
    write_secrets(false).await?;
    // Only now, so that the rest of the tenant is kept up to date.
    check_principals(objects.cluster, resource, &spec)?;
    let rotated_at = credentials.rotated_at().max(readers.and_then(UserCredentials::rotated_at));
    let former_credentials_expire = rotated_at.map(|at| at.saturating_add(overlap_seconds));
    let enforced = Amounts::from_fn(|measure| {
        let limit =
            declaration.tenant.limits.get(&measure).filter(|limit| limit.action == admin::LimitAction::Refuse)?;
        limit.max.try_into().ok()
    });
    Ok(Declared { asked: spec.limits, enforced, secret_name: secret.name, former_credentials_expire })
}

/// `known` is the ensemble's tenant of the same name.
pub fn check_name_is_free(
    resource: &TenantResource,
    known: &TenantReport,
    deletions: &Deletions,
) -> Result<(), Problem> {
    let name = &known.tenant.name;
    let Some(ownership) = Ownership::of(known) else {
        let message = format!("The ensemble has a tenant {name} that this operator did not make; rename this one");
        return Err(Problem::new("NameTaken", message));
    };
    if ownership.uid != resource.uid() && (!known.removed || deletions.contains(&ownership.uid)) {
        return Err(Problem::new("AwaitingDeletion", format!("Waiting for an earlier tenant {name} to be removed")));
    }
    if resource.0.data["spec"]["root"] != known.tenant.root {
        let message =
            format!("An earlier tenant {name} keeps data at {}; use that root, or another name", known.tenant.root);
        return Err(Problem::new("Conflict", message));
    }
    Ok(())
}

/// For a name that the ensemble does not know. A namespace could otherwise escape every maximum, and any quota on the
/// number of its tenants, by filling one after another and deleting each with its data retained.
pub fn check_retained_data<'a>(
    resource: &TenantResource,
    known: impl Iterator<Item = &'a TenantReport>,
    policy: &TenantPolicy,
) -> Result<(), Problem> {
    let prefix = format!("{}.", resource.namespace());
    let retained: Vec<_> = known.filter(|it| it.removed && it.tenant.name.starts_with(&prefix)).collect();
    let exceeds = |max: Option<i64>, amount: fn(&TenantReport) -> u64| {
        max.is_some_and(|max| max > 0 && retained.iter().map(|it| amount(it)).sum::<u64>() > max.unsigned_abs())
    };
    if exceeds(policy.max_limits.nodes, |it| it.usage.nodes) || exceeds(policy.max_limits.bytes, |it| it.usage.bytes) {
        let largest = retained.iter().max_by_key(|it| it.usage.bytes).map(|it| &it.tenant).expect("some keep data");
        return Err(Problem::new(
            "TooMuchRetained",
            format!(
                "Deleted tenants of this namespace keep more data than the cluster allows one tenant. The largest is {} \
                 at {}: create it again with whenDeleted: Delete, and then delete it",
                &largest.name[prefix.len()..],
                largest.root
            ),
        ));
    }
    Ok(())
}

/// A bound principal is confined to its tenant's root, so a namespace that could claim any could cut others off.
fn may_claim(cluster: &Cluster, namespace: &str, principal: &str) -> bool {
    let claimable = &cluster.spec.tenants.claimable_principals;
    claimable.iter().any(|it| it.principal == principal && it.namespace == namespace)
}

/// Unbinds the principals that the cluster's owner has taken away, if there are any. It goes by what the ensemble
/// reports, because a namespace can keep its resource from being declared.
pub fn revocation(cluster: &Cluster, known: &TenantReport) -> Option<DeclareTenant> {
    Ownership::of(known).filter(|_| !known.removed)?;
    let (namespace, _) = known.tenant.name.split_once('.')?;
    let mut tenant = known.tenant.clone();
    for principals in [&mut tenant.principals, &mut tenant.reader_principals] {
        principals.retain(|principal| may_claim(cluster, namespace, principal));
    }
    (tenant != known.tenant).then_some(DeclareTenant {
        tenant,
        credentials: None,
        reader_credentials: None,
        adopt: false,
    })
}

fn check_principals(cluster: &Cluster, resource: &TenantResource, spec: &TenantSpec) -> Result<(), Problem> {
    let mut asked = spec.principals.iter().chain(&spec.reader_principals);
    let Some(principal) = asked.find(|principal| !may_claim(cluster, resource.namespace(), principal)) else {
        return Ok(());
    };
    let message = format!(
        "The cluster's tenants.claimablePrincipals does not give {principal:?} to {}; ask its owner",
        resource.namespace()
    );
    Err(Problem::new("PrincipalNotAllowed", message))
}

fn declaration(
    cluster: &Cluster,
    policy: &TenantPolicy,
    resource: &TenantResource,
    spec: &TenantSpec,
    credentials: &UserCredentials,
    reader: Option<&UserCredentials>,
) -> DeclareTenant {
    let subjects = |credentials: &UserCredentials| {
        credentials.common_names(spec.client_certificate).iter().map(|name| format!("CN={name}")).collect()
    };
    let claimable =
        |asked: &[String]| asked.iter().filter(|it| may_claim(cluster, resource.namespace(), it)).cloned().collect();
    DeclareTenant {
        tenant: admin::Tenant {
            name: resource.username(),
            root: spec.root.clone(),
            owner: spec.owner.clone(),
            purpose: spec.purpose.clone(),
            manager: FIELD_MANAGER.into(),
            note: Ownership { uid: resource.uid().into() }.encode(),
            subjects: subjects(credentials),
            reader_subjects: reader.map(subjects).unwrap_or_default(),
            principals: claimable(&spec.principals),
            reader_principals: claimable(&spec.reader_principals),
            allowed_networks: spec.allowed_networks.clone(),
            limits: limits::granted(&spec.limits, policy),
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
            &TenantPolicy::default(),
            &resource,
            &resource.spec().unwrap(),
            &UserCredentials::new("shop.billing", None),
            None,
        )
    }

    #[test]
    fn only_the_clusters_spec_can_let_a_tenant_adopt_existing_data() {
        assert!(!declared(json!({"tenants": {"adoptableRoots": ["/other"]}}), json!({"adopt": true})).adopt);
        assert!(declared(json!({"tenants": {"adoptableRoots": ["/billing"]}}), json!({})).adopt);
    }

    #[test]
    fn a_tenant_is_bound_only_to_the_principals_that_the_cluster_gives_its_namespace() {
        let cluster = json!({"tenants": {"claimablePrincipals": [
            {"principal": "a/*@R", "namespace": "shop"}, {"principal": "b@R", "namespace": "bank"},
        ]}});
        let spec = json!({"principals": ["a/*@R", "c@R"], "readerPrincipals": ["b@R"]});
        let tenant = declared(cluster.clone(), spec.clone()).tenant;
        assert_eq!((tenant.principals, tenant.reader_principals), (vec!["a/*@R".to_owned()], vec![]));

        let resource = resource::example("shop", "t1", spec);
        let problem = check_principals(&cluster::example(cluster), &resource, &resource.spec().unwrap()).unwrap_err();
        assert!(problem.message.contains(r#""c@R" to shop"#), "{}", problem.message);
    }

    #[test]
    fn a_principal_that_the_cluster_takes_away_is_unbound_without_the_resource() {
        let gives = |principals: &[&str]| {
            let claimable = principals.iter().map(|principal| json!({"principal": principal, "namespace": "shop"}));
            json!({"tenants": {"claimablePrincipals": Vec::from_iter(claimable)}})
        };
        let tenant = declared(gives(&["a@R", "b@R"]), json!({"principals": ["a@R", "b@R"]})).tenant;
        let known = TenantReport { tenant, ..TenantReport::default() };

        assert_eq!(revocation(&cluster::example(gives(&["a@R", "b@R"])), &known), None);
        let revoked = revocation(&cluster::example(gives(&["b@R"])), &known).unwrap();
        assert_eq!((revoked.tenant.principals, revoked.credentials), (vec!["b@R".to_owned()], None));
    }

    #[test]
    fn a_namespace_cannot_pile_up_data_by_deleting_tenants() {
        let policy =
            TenantPolicy { max_limits: Amounts { bytes: Some(100), ..Amounts::default() }, ..TenantPolicy::default() };
        let reason = |tenants: &[(&str, bool)]| {
            let report = |&(name, removed): &(&str, bool)| TenantReport {
                tenant: admin::Tenant { name: name.into(), ..admin::Tenant::default() },
                removed,
                usage: admin::TenantUsage { bytes: 60, ..admin::TenantUsage::default() },
                ..TenantReport::default()
            };
            let known: Vec<_> = tenants.iter().map(report).collect();
            check_retained_data(&resource::example("shop", "t1", json!({})), known.iter(), &policy)
                .err()
                .map(|it| it.reason)
        };
        assert_eq!(reason(&[("shop.a", true), ("shop.b", false), ("shopping.c", true)]), None);
        assert_eq!(reason(&[("shop.a", true), ("shop.b", true)]), Some("TooMuchRetained"));
    }

    #[test]
    fn a_name_passes_to_a_new_resource_only_once_the_earlier_is_dealt_with() {
        let reason = |uid, when_deleted: &str, removed, is_managed: bool| {
            let mut tenant = declared(json!({}), json!({"whenDeleted": when_deleted})).tenant;
            tenant.manager.retain(|_| is_managed);
            let known = TenantReport { tenant, removed, ..TenantReport::default() };
            let resource = resource::example("shop", uid, json!({}));
            let deletions = (when_deleted == "Delete").then(|| "t1".into()).into_iter().collect();
            check_name_is_free(&resource, &known, &deletions).err().map(|problem| problem.reason)
        };
        assert_eq!(reason("t1", "Delete", false, true), None);
        assert_eq!(reason("t2", "Retain", true, true), None);
        assert_eq!(reason("t2", "Retain", false, true), Some("AwaitingDeletion"));
        assert_eq!(reason("t2", "Delete", true, true), Some("AwaitingDeletion"));
        assert_eq!(reason("t1", "Retain", true, false), Some("NameTaken"));
    }
}
