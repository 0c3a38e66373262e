//! Kerberos for clients: the JAAS file's login module, `krb5.conf`, and the settings that shorten principals.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use quorate_kerberos::krb5_conf::{self, Directive};
use quorate_kerberos::{Mapping, PrincipalName, Rules};

use crate::jaas::KerberosLogin;
use crate::properties::Properties;
use crate::{Environment, Error, Place, printable, source};

const SYSTEM_KRB5_CONF: &str = "/etc/krb5.conf";
const DEFAULT_CLOCK_SKEW_S: u32 = 300;
/// Files may include each other in a circle.
const MAX_FILES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kerberos {
    pub keytab: PathBuf,
    /// `None` answers for every name in the keytab.
    pub principal: Option<PrincipalName>,
    pub acceptor: quorate_kerberos::Settings,
}

impl Kerberos {
    pub(crate) fn read(
        properties: &mut Properties,
        login: Option<KerberosLogin>,
        environment: &Environment,
    ) -> Result<Option<Self>, Error> {
        let own_keytab = properties.take("quorate.kerberos.keytab");
        let named_file = properties.take("java.security.krb5.conf");
        let named_realm = properties.text("java.security.krb5.realm");
        let rules = properties.take("security.auth_to_local");
        let remove_host = is_exactly_true(properties, "kerberos.removeHostFromPrincipal");
        let remove_realm = is_exactly_true(properties, "kerberos.removeRealmFromPrincipal");
        let KerberosLogin { place, keytab, principal } = match (login, own_keytab) {
            (None, None) => return Ok(None),
            (Some(login), None) => login,
            (None, Some(entry)) => KerberosLogin { place: entry.place, keytab: Some(entry.value), principal: None },
            (Some(login), Some(entry)) => {
                return Err(entry.error(format!("names a keytab, and so does {}; keep one of the two", login.place)));
            }
        };
        let keytab = keytab.ok_or_else(|| place.error("the Kerberos module has no keys; add keyTab=\"FILE\""))?;
        let keytab = keytab.trim_start_matches("FILE:").trim_start_matches("file:").into();

        let mut defaults = LibDefaults::default();
        match named_file {
            Some(entry) => defaults.read(Path::new(&entry.value))?,
            None => {
                let listed = environment.get("KRB5_CONFIG").filter(|list| !list.is_empty()).unwrap_or(SYSTEM_KRB5_CONF);
                let is_absent = |path: &Path| path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
                let mut present = listed.split(':').map(Path::new).filter(|path| !is_absent(path));
                present.try_for_each(|path| defaults.read(path))?;
            }
        }
        let default_realm = named_realm.or(defaults.default_realm);
        let parse = |text: String| {
            PrincipalName::parse(&text, default_realm.as_deref()).ok_or_else(|| {
                place.error(format!("the principal is \"{}\"; write it as zookeeper/HOST@REALM", printable(&text)))
            })
        };
        let principal = principal.filter(|text| text != "*").map(parse).transpose()?;
        let default_realm = default_realm.or(principal.as_ref().map(|name| name.realm().into()));
        if default_realm.is_none() && rules.is_none() && (remove_host || remove_realm) {
            return Err(place.error(
                "only principals of the default realm are shortened, and there is none; \
                 set default_realm in krb5.conf, or java.security.krb5.realm",
            ));
        }
        let rules = rules.map(|entry| Rules::parse(&entry.value).map_err(|error| entry.error(error.to_string())));
        let mapping =
            Mapping { rules: rules.transpose()?.unwrap_or_default(), default_realm, remove_host, remove_realm };
        let clock_skew_s = defaults.clock_skew_s.unwrap_or(DEFAULT_CLOCK_SKEW_S);
        Ok(Some(Self { keytab, principal, acceptor: quorate_kerberos::Settings { clock_skew_s, mapping } }))
    }
}

/// Reading `True` as Apache does not would give clients other ids than their ACLs name.
fn is_exactly_true(properties: &mut Properties, key: &str) -> bool {
    let Some(entry) = properties.take(key) else { return false };
    if !matches!(entry.value.as_str(), "true" | "false") {
        properties.warn(&entry, "counts as false, as on Apache: only the value true turns it on");
    }
    entry.value == "true"
}

#[derive(Default)]
struct LibDefaults {
    default_realm: Option<String>,
    clock_skew_s: Option<u32>,
    files: usize,
}

impl LibDefaults {
    fn read(&mut self, path: &Path) -> Result<(), Error> {
        let unreadable = |path: &Path, error| Place::File(path.into()).error(format!("cannot be read: {error}"));
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(Place::File(path.into()).error("is included too often; check whether it includes itself"));
        }
        let text = source::read_regular(path).map_err(|error| unreadable(path, error))?;
        let directives = krb5_conf::parse(&text);
        for directive in directives.map_err(|error| Place::Line(path.into(), error.line).error(error.to_string()))? {
            match directive {
                Directive::DefaultRealm(realm) => _ = self.default_realm.get_or_insert_with(|| realm.into()),
                Directive::ClockSkew { seconds } => _ = self.clock_skew_s.get_or_insert(seconds),
                Directive::Include(file) => self.read(Path::new(file))?,
                Directive::IncludeDirectory(directory) => {
                    let directory = Path::new(directory);
                    let files = included_from(directory).map_err(|error| unreadable(directory, error))?;
                    files.iter().try_for_each(|file| self.read(file))?;
                }
            }
        }
        Ok(())
    }
}

/// MIT's rule, which leaves out what editors and package managers leave behind.
fn included_from(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        if path.is_file() && (is_plain || name.ends_with(".conf") && !name.starts_with('.')) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
