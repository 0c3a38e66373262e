//! The variables from which the entry points of container images write `zoo.cfg`.
//!
//! If an entry point has run, `zoo.cfg` already has the settings. If it has not, applying only the security variables
//! would give a half-configured member. So the variables are checked against the settings, and never applied.

use std::path::Path;

use super::Environment;
use super::value::Value;
use crate::properties::Properties;
use crate::{Error, Place, printable, sensitive, source};

/// Bitnami's switches, and the key that shows that each has been acted on.
const BITNAMI_SWITCHES: [(&str, &str, &str); 4] = [
    ("ZOO_ENABLE_AUTH", "java.security.auth.login.config", "a JAAS file"),
    ("ZOO_ENABLE_QUORUM_AUTH", "quorum.auth.serverRequireSasl", "true"),
    ("ZOO_TLS_CLIENT_ENABLE", "secureClientPort", "a port"),
    ("ZOO_TLS_QUORUM_ENABLE", "sslQuorum", "true"),
];

/// A variable, and what it asks for.
struct RequestedSetting<'a> {
    variable: &'a str,
    key: String,
    value: String,
}

/// Call it once every section has taken its keys.
pub(crate) fn refuse_unmet(environment: &Environment, properties: &Properties) -> Result<(), Error> {
    for RequestedSetting { variable, key, value } in requested_settings(environment, properties)? {
        if sensitive::protects(&key, &value) && !is_met(properties, &key, &value) {
            let advice = match key.starts_with("quorum.auth.") {
                true => "quorate has no SASL between members, so use sslQuorum=true",
                false => "write that setting in zoo.cfg",
            };
            return Err(Place::Variable(variable.into()).error(format!(
                "asks an image's entry point for {}, which the settings lack or contradict; \
                 {advice}, or unset the variable",
                printable(&key)
            )));
        }
    }
    Ok(())
}

/// Bitnami takes any of its variables from the file that `NAME_FILE` names.
pub(super) fn read_from_file(environment: &Environment, name: &str) -> Result<Option<Value>, Error> {
    let variable = format!("{name}_FILE");
    let path = environment.get(&variable).filter(|path| !path.is_empty());
    let Some(path) = path.filter(|_| name == "JVMFLAGS" || name.starts_with("ZOO_")) else { return Ok(None) };
    let place = Place::Variable(variable);
    let text = source::read_regular(Path::new(path))
        .map_err(|error| place.error(format!("names {}, which cannot be read: {error}", printable(path))))?;
    Ok(Some(Value::known(&text, place)))
}

fn requested_settings<'a>(
    environment: &'a Environment,
    properties: &Properties,
) -> Result<Vec<RequestedSetting<'a>>, Error> {
    let mut requested_settings = Vec::new();
    let mut request = |variable, key: &str, value: &str| {
        requested_settings.push(RequestedSetting {
            variable,
            key: key.into(),
            value: source::trim(value).trim_matches(['"', '\'']).into(),
        });
    };
    let bitnami =
        |name| Ok::<_, Error>(read_from_file(environment, name)?.or(environment.value(name)).map(|value| value.text()));
    for (variable, key, value) in BITNAMI_SWITCHES {
        let text = bitnami(variable)?.unwrap_or_default().to_ascii_lowercase();
        if !matches!(source::trim(&text).trim_matches(['"', '\'']), "yes" | "true" | "1") {
            continue;
        }
        request(variable, key, value);
        let (variable, key) = match key {
            "secureClientPort" => ("ZOO_TLS_CLIENT_AUTH", "ssl.clientAuth"),
            "sslQuorum" => ("ZOO_TLS_QUORUM_CLIENT_AUTH", "ssl.quorum.clientAuth"),
            _ => continue,
        };
        request(variable, key, &bitnami(variable)?.unwrap_or_default());
    }

    // Kubernetes describes each Service in variables such as ZOOKEEPER_SECURE_CLIENT_PORT.
    for (variable, value) in environment.0.iter().filter(|(_, value)| !value.starts_with("tcp://")) {
        if variable == "ZOO_CFG_EXTRA" {
            for (key, value) in value.split_whitespace().filter_map(|line| line.split_once('=')) {
                request(variable, key.trim_start_matches(['"', '\'']), value);
            }
        } else if matches!(variable.as_str(), "ZOO_ADMINSERVER_ENABLED" | "ZOO_ENABLE_ADMIN_SERVER") {
            request(variable, "admin.enableServer", value);
        } else if let Some(name) = ["ZOO_CFG_", "ZOOKEEPER_"].iter().find_map(|prefix| variable.strip_prefix(prefix))
            && let Some(key) = key_of_variable(name, properties)
        {
            request(variable, &key, value);
        }
    }
    Ok(requested_settings)
}

/// The key that a variable's name spells, whatever its case and punctuation.
fn key_of_variable(name: &str, properties: &Properties) -> Option<String> {
    let letters = |text: &str| text.replace(['.', '_'], "").to_ascii_lowercase();
    // Confluent's template misspells OCSP.
    let name = letters(&name.replace("OCPS", "OCSP"));
    match name.strip_prefix("authprovider") {
        Some(suffix) => Some(format!("authProvider.{suffix}")),
        None => properties.known_keys().find(|key| letters(key) == name).map(String::from),
    }
}

fn is_met(properties: &Properties, key: &str, wanted: &str) -> bool {
    let given = properties.written();
    if key.starts_with("authProvider.") {
        return given.iter().any(|(key, value)| key.starts_with("authProvider.") && value == wanted);
    }
    let value = given.get(key).map(|value| value.to_ascii_lowercase()).filter(|value| !value.is_empty());
    let items = |list: &str| list.split(',').map(|item| item.trim().to_ascii_lowercase()).collect::<Vec<_>>();
    match value {
        // These are at their strictest by default.
        None => key.ends_with(".clientAuth") || key.ends_with(".hostnameVerification"),
        Some(value) if key.ends_with(".clientAuth") => value == "need" || value.eq_ignore_ascii_case(wanted),
        Some(value) if key == "enforce.auth.schemes" || key.ends_with(".enabledProtocols") => {
            items(&value).iter().all(|item| items(wanted).contains(item))
        }
        // Paths, ports and passwords may well have changed with the move.
        Some(value) => sensitive::protects(key, &value) && !(key.ends_with("Port") && value == "0"),
    }
}
