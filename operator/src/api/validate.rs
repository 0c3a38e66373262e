use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use rustls::pki_types::ServerName;

use super::{
    Access, AclEntry, Action, ClientTlsMode, DesiredPhase, Kerberos, MemberServices, MigrateFrom, Schedule, Scheme,
    Spec,
};

/// Checks what the schema cannot. Also repeats the schema's checks that prevent harm, in case the CRD is out of date.
pub fn validate(spec: &Spec) -> Result<(), String> {
    if ![1, 3, 5, 7].contains(&spec.replicas) {
        return Err(format!("spec.replicas is {}; it must be 1, 3, 5 or 7", spec.replicas));
    }
    if !(0..=32).contains(&spec.observers) {
        return Err(format!("spec.observers is {}; it must be from 0 to 32", spec.observers));
    }
    if let Some(level) = spec.feature_level.filter(|level| !(1..=u16::MAX.into()).contains(level)) {
        return Err(format!("spec.featureLevel is {level}; it must be from 1 to {}", u16::MAX));
    }
    // These reach zoo.cfg, where a line break would begin another setting.
    let is_word = |word: &str| word == "*" || (word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_lowercase()));
    if let Some(word) = spec.settings.four_letter_words.iter().find(|word| !is_word(word)) {
        return Err(format!("spec.settings.fourLetterWords has {word:?}, which is neither four letters nor *"));
    }
    if let Some(policy) = &spec.backup {
        Schedule::of(policy, Action::Backup).and(Schedule::of(policy, Action::Drill))?;
    }
    for path in &spec.access.paths {
        for entry in &path.acl {
            validate_entry(entry, &spec.access).map_err(|cause| format!("the ACL of {:?} {cause}", path.path))?;
        }
    }
    spec.access.kerberos.iter().try_for_each(validate_kerberos)?;
    spec.migrate_from.iter().try_for_each(|from| validate_migration(spec, from))?;
    validate_exposure(spec)
}

/// These reach zoo.cfg.
fn validate_kerberos(kerberos: &Kerberos) -> Result<(), String> {
    match kerberos.auth_to_local.iter().chain([&kerberos.realm]).find(|text| text.contains(char::is_control)) {
        Some(text) => Err(format!("spec.access.kerberos has {text:?}; write each rule, and the realm, on one line")),
        None => Ok(()),
    }
}

fn validate_migration(spec: &Spec, from: &MigrateFrom) -> Result<(), String> {
    if spec.restore_from.is_some() {
        return Err("give either spec.migrateFrom or spec.restoreFrom".into());
    }
    if from.stateful_set.is_some() == from.servers.is_some() {
        return Err("give spec.migrateFrom either statefulSet or servers".into());
    }
    if spec.feature_level == Some(1) {
        return Err("spec.migrateFrom needs feature level 2; raise spec.featureLevel, or remove it".into());
    }
    if !(1..=300).contains(&from.hold_seconds) {
        return Err(format!("spec.migrateFrom.holdSeconds is {}; it must be from 1 to 300", from.hold_seconds));
    }
    let access = &spec.access;
    let restricts = access.require_authentication || !access.users.is_empty() || !access.paths.is_empty();
    if restricts && from.phase != DesiredPhase::CutOver {
        return Err(
            "Apache cannot enforce spec.access.requireAuthentication, users or paths while it leads; add them \
                    after the cut-over"
                .into(),
        );
    }
    // These reach zoo.cfg.
    let servers = from.servers.as_deref().unwrap_or_default();
    let is_plain = |text: &&String| text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:[]@".contains(it));
    let texts = servers.iter().map(|server| &server.host).chain(from.sasl.iter().map(|sasl| &sasl.user));
    if let Some(text) = texts.into_iter().find(|text| !is_plain(text)) {
        return Err(format!("spec.migrateFrom has {text:?}, which is neither a host nor a user"));
    }
    // A server that is counted twice would make a minority look like a majority.
    let mut seen = BTreeSet::new();
    for server in servers {
        if !seen.insert((server.host.to_ascii_lowercase(), server.client_port.unwrap_or(from.client_port))) {
            return Err(format!("spec.migrateFrom.servers has {} twice; list each server once", server.host));
        }
    }
    if from.servers.is_some() && servers.iter().all(|server| server.observer) {
        return Err("spec.migrateFrom.servers has no voter; list every Apache server".into());
    }
    Ok(())
}

fn validate_exposure(spec: &Spec) -> Result<(), String> {
    let members = spec.member_services.as_ref();
    let is_secure = spec.tls.clients.mode != ClientTlsMode::Disabled && spec.access.require_authentication;
    if members.is_some_and(|members| !members.allow_insecure && !is_secure) {
        return Err(
            "spec.memberServices needs tls.clients.mode and access.requireAuthentication, or allowInsecure".into()
        );
    }
    // These reach certificates and connect strings.
    let extra = spec.tls.extra_names.iter().map(|name| ("tls.extraNames", name.trim_start_matches("*.").to_owned()));
    let shared = spec.service.host.clone().map(|host| ("service.host", host));
    let each =
        members.and_then(|it| it.host.as_ref()).map(|host| ("memberServices.host", MemberServices::expand(host, 1)));
    match extra.chain(shared).chain(each).find(|(_, name)| ServerName::try_from(name.as_str()).is_err()) {
        Some((field, name)) => {
            Err(format!("spec.{field} has {name:?}; write a DNS name or an IP address, with no port"))
        }
        None => Ok(()),
    }
}

fn validate_entry(AclEntry { scheme, id, .. }: &AclEntry, access: &Access) -> Result<(), String> {
    match scheme {
        Scheme::Digest if id != Access::SUPERUSER && !access.users.iter().any(|user| user.name == *id) => {
            // Not quoted back: a person used to ZooKeeper may have written user:password here.
            Err("has a digest id that is not the name of one of spec.access.users".into())
        }
        Scheme::Ip if id.parse::<IpAddr>().is_err() && id.parse::<IpNet>().is_err() => {
            Err(format!("has the ip id {id:?}; write an address, or a range such as 10.0.0.0/8"))
        }
        Scheme::World if id != "anyone" => Err(format!("has the world id {id:?}; the only one is anyone")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(spec: Value) -> Result<(), String> {
        validate(&serde_json::from_value(spec).unwrap())
    }

    fn with_entry(scheme: &str, id: &str) -> Value {
        json!({"access": {
            "users": [{"name": "app", "secretName": "app"}],
            "paths": [{"path": "/app", "acl": [{"scheme": scheme, "id": id, "permissions": ["read"]}]}],
        }})
    }

    #[test]
    fn valid_specs_pass() {
        assert_eq!(check(json!({})), Ok(()));
        for (scheme, id) in [("digest", "app"), ("ip", "10.0.0.1"), ("ip", "fd00::/8"), ("world", "anyone")] {
            assert_eq!(check(with_entry(scheme, id)), Ok(()));
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (spec, cause) in [
            (json!({"replicas": 4}), "spec.replicas is 4"),
            (json!({"observers": -1}), "spec.observers is -1"),
            (json!({"featureLevel": 0}), "spec.featureLevel is 0"),
            (json!({"settings": {"fourLetterWords": ["ruok\nskipACL=yes"]}}), "fourLetterWords"),
            (json!({"memberServices": {}, "tls": {"clients": {"mode": "Required"}}}), "requireAuthentication"),
            (json!({"service": {"host": "zk.example.com:2181"}}), "spec.service.host"),
            (json!({"tls": {"extraNames": ["*.example.com", "a,b"]}}), "a,b"),
            (json!({"access": {"kerberos": {"secretName": "k", "realm": "R\nskipACL=yes"}}}), "on one line"),
            (json!({"migrateFrom": {}}), "either statefulSet or servers"),
            (json!({"migrateFrom": {"statefulSet": {"name": "zk"}}, "restoreFrom": {}}), "spec.restoreFrom"),
            (json!({"migrateFrom": {"servers": [{"host": "a"}, {"host": "A", "clientPort": 2181}]}}), "A twice"),
            (json!({"migrateFrom": {"servers": [{"host": "a\nskipACL=yes"}]}}), "neither a host"),
            (json!({"migrateFrom": {"servers": [{"host": "a", "observer": true}]}}), "no voter"),
            (
                json!({"migrateFrom": {"servers": [{"host": "a"}]}, "access": {"requireAuthentication": true}}),
                "Apache cannot enforce",
            ),
            (with_entry("digest", "app:hunter2"), "not the name of one of"),
            (with_entry("ip", "10.0.0.0/40"), "10.0.0.0/40"),
            (with_entry("world", "everyone"), "the only one is anyone"),
        ] {
            let message = check(spec).unwrap_err();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
