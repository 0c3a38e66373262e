//! The routes that list, declare and remove tenants.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_admin::{DeclareTenant, LimitAction, Refusal, TenantReport, TenantUsage, Tenants, is_tenant_name};
use quorate_kerberos::PrincipalName;
use quorate_member::{Command, Shared};
use quorate_net::http::Caller;
use quorate_runtime::{Call, Server};
use quorate_settings::Settings;
use quorate_tree::{Declaration, Limit, Login, Measure, Network, Tenant, TenantRequest};
use serde::Deserialize;

use super::backup::{inspect_serving, loading, unavailable};
use super::requests::{credential, invalid};
use super::{Outcome, Refused};

const MAX_TEXT_BYTES: usize = 1 << 10;
/// Each is compared at every request.
const MAX_CREDENTIALS: usize = 8;
const MAX_PRINCIPALS: usize = 64;
const MAX_NETWORKS: usize = 64;

/// Each measure as the tree knows it, and as the API does.
fn measures() -> impl Iterator<Item = (Measure, quorate_admin::Measure)> {
    Measure::ALL.into_iter().zip(quorate_admin::Measure::ALL)
}

/// Its cost grows with the number of tenants.
pub fn reports(shared: &Shared) -> Vec<TenantReport> {
    let access = shared.access();
    let report = |tenant: &Tenant| {
        let stored = shared.stored_by(tenant);
        let activity = shared.tenant_activity(&tenant.name);
        let by_measure = |counts: &[u64]| {
            let counts = measures().map(|(measure, name)| (name, counts[measure as usize]));
            counts.filter(|(_, count)| *count > 0).collect()
        };
        let limit = |(measure, name)| {
            let Limit { max, refuses } = tenant.limit(measure)?;
            let action = if refuses { LimitAction::Refuse } else { LimitAction::Warn };
            Some((name, quorate_admin::Limit { max, action }))
        };
        TenantReport {
            tenant: quorate_admin::Tenant {
                name: tenant.name.clone(),
                root: tenant.root.to_string(),
                owner: tenant.owner.clone(),
                purpose: tenant.purpose.clone(),
                manager: tenant.manager.clone(),
                note: tenant.note.clone(),
                subjects: tenant.writer.subjects.clone(),
                reader_subjects: tenant.reader.subjects.clone(),
                principals: tenant.writer.principals.clone(),
                reader_principals: tenant.reader.principals.clone(),
                allowed_networks: tenant.networks.iter().map(Network::to_string).collect(),
                limits: measures().filter_map(limit).collect(),
            },
            removed: tenant.removed,
            passwords: tenant.writer.credentials.len(),
            reader_passwords: tenant.reader.credentials.len(),
            usage: TenantUsage {
                nodes: stored.nodes.cast_unsigned(),
                bytes: stored.bytes.cast_unsigned(),
                watches: activity.watches,
                connections: activity.connections,
                requests: activity.requests,
                refused: by_measure(&activity.refused),
                warned: by_measure(&activity.warned),
            },
        }
    };
    access.tenants().iter().map(report).collect()
}

pub(super) async fn list(State(server): State<Server>) -> Result<Json<Tenants>, Refused> {
    let shared = inspect_serving(&server).await?.1.shared;
    let tenants = tokio::task::spawn_blocking(move || reports(&shared)).await.map_err(unavailable)?;
    Ok(Json(Tenants { tenants }))
}

pub(super) fn declaration(request: DeclareTenant, _: &Settings) -> Result<Command, Refusal> {
    let DeclareTenant { tenant: given, credentials, reader_credentials, adopt } = request;
    if !is_tenant_name(&given.name) {
        return Err(invalid("a tenant's name is up to 320 lower-case letters, digits, dashes and dots"));
    }
    let subjects = || given.subjects.iter().chain(&given.reader_subjects);
    let texts = [&given.root, &given.owner, &given.purpose, &given.manager, &given.note];
    if texts.into_iter().chain(subjects()).any(|text| text.len() > MAX_TEXT_BYTES) {
        return Err(invalid(format!("no text of a tenant may be longer than {MAX_TEXT_BYTES} bytes")));
    }
    if let Some(subject) = subjects().find(|subject| !subject.contains('=')) {
        return Err(invalid(format!("{subject:?} is not a certificate's subject; write it as CN=billing,O=example")));
    }
    if given.subjects.len().max(given.reader_subjects.len()) > MAX_CREDENTIALS {
        return Err(invalid(format!("a tenant, or its reader, has at most {MAX_CREDENTIALS} subjects")));
    }
    if given.principals.len().max(given.reader_principals.len()) > MAX_PRINCIPALS {
        return Err(invalid(format!("a tenant, or its reader, has at most {MAX_PRINCIPALS} principals")));
    }
    if let Some(text) = given.principals.iter().chain(&given.reader_principals).find(|text| !is_principal(text)) {
        return Err(invalid(format!("{text:?} is not a principal; write NAME@REALM, NAME/HOST@REALM or NAME/*@REALM")));
    }
    if given.allowed_networks.len() > MAX_NETWORKS {
        return Err(invalid(format!("a tenant has at most {MAX_NETWORKS} allowed networks")));
    }
    let network = |text: &String| {
        Network::parse(text).ok_or_else(|| invalid(format!("{text:?} is not a network; write it as 10.0.0.0/8")))
    };
    let mut limits = [None; Measure::ALL.len()];
    for (name, limit) in &given.limits {
        let Some((measure, _)) = measures().find(|(_, known)| known == name) else {
            let known = quorate_admin::Measure::ALL.map(quorate_admin::Measure::name).join(", ");
            return Err(invalid(format!("a limit is unknown to this member, which has {known}")));
        };
        if measure == Measure::RequestsPerSecond && limit.max == 0 {
            return Err(invalid("requestsPerSecond must be at least 1"));
        }
        limits[measure as usize] = Some(Limit { max: limit.max, refuses: limit.action == LimitAction::Refuse });
    }
    let hashes = |given: Vec<quorate_admin::Credential>| {
        if given.len() > MAX_CREDENTIALS {
            return Err(invalid(format!("a tenant, or its reader, has at most {MAX_CREDENTIALS} passwords at once")));
        }
        let hashes: Option<Vec<_>> = given.into_iter().map(credential).collect();
        hashes.ok_or_else(|| invalid("a credential is not a base64 SHA-1 with a hexadecimal MD5"))
    };
    let tenant = Tenant {
        networks: given.allowed_networks.iter().map(network).collect::<Result<_, _>>()?,
        name: given.name,
        root: given.root.into(),
        owner: given.owner,
        purpose: given.purpose,
        manager: given.manager,
        note: given.note,
        writer: Login { subjects: given.subjects, principals: given.principals, ..Login::default() },
        reader: Login { subjects: given.reader_subjects, principals: given.reader_principals, ..Login::default() },
        limits,
        removed: false,
    };
    let (credentials, reader_credentials) =
        (credentials.map(hashes).transpose()?, reader_credentials.map(hashes).transpose()?);
    Ok(Command::Tenant(TenantRequest::Declare(Declaration { tenant, credentials, reader_credentials, adopt }.into())))
}

/// A `*` anywhere but as the whole instance would look like a pattern, and match nothing.
fn is_principal(text: &str) -> bool {
    PrincipalName::parse(text, None).is_some() && !text.replacen("/*@", "@", 1).contains('*')
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Removal {
    name: String,
    #[serde(default)]
    manager: String,
    #[serde(default)]
    delete_data: bool,
}

pub(super) async fn remove(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    query: Result<Query<Removal>, QueryRejection>,
) -> Outcome {
    let Query(Removal { name, manager, delete_data }) = query.map_err(|rejection| invalid(rejection.body_text()))?;
    let submit = |request| server.call(|reply| Call::Command(Command::Tenant(request), caller.clone(), reply));
    submit(TenantRequest::Remove { name: name.clone(), manager: manager.clone() }).await?;
    let still_exists = || {
        let shared = server.shared().ok_or_else(loading);
        shared.map(|shared| shared.access().tenants().named(&name).is_some())
    };
    while delete_data && still_exists()? {
        submit(TenantRequest::Purge { name: name.clone(), manager: manager.clone() }).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tree_and_the_api_agree_on_measures_and_names() {
        super::measures().for_each(|(ours, theirs)| assert_eq!(format!("{ours:?}"), format!("{theirs:?}")));
        assert_eq!(quorate_admin::reader_name(""), quorate_tree::READER_SUFFIX);
    }
}
