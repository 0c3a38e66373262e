//! The names of clients and services.

use std::fmt;

const MAX_BYTES: usize = 1 << 10;

/// `primary[/instance]@REALM`. No part is empty or holds a separator, so the text of two names is equal only if they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PrincipalName {
    pub(crate) primary: String,
    pub(crate) instance: Option<String>,
    pub(crate) realm: String,
}

impl PrincipalName {
    /// `default_realm` completes a name that has none.
    pub fn parse(text: &str, default_realm: Option<&str>) -> Option<Self> {
        let (name, realm) = text.split_once('@').or(default_realm.map(|realm| (text, realm)))?;
        Self::from_parts(&name.split('/').map(str::as_bytes).collect::<Vec<_>>(), realm.as_bytes()).ok()
    }

    pub fn realm(&self) -> &str {
        &self.realm
    }

    /// Fails with as much of the name as a log line should show.
    pub(crate) fn from_parts(components: &[&[u8]], realm: &[u8]) -> Result<Self, String> {
        let part = |bytes: &[u8]| {
            let is_plain =
                |text: &&str| !text.is_empty() && !text.contains(|c: char| c.is_control() || "/@".contains(c));
            str::from_utf8(bytes).ok().filter(is_plain).map(str::to_owned)
        };
        let text = [&components.join(&b'/')[..], realm].join(&b'@');
        let name = || {
            let (primary, instance) = match components {
                _ if text.len() > MAX_BYTES => return None,
                [primary] => (part(primary)?, None),
                [primary, instance] => (part(primary)?, Some(part(instance)?)),
                _ => return None,
            };
            Some(Self { primary, instance, realm: part(realm)? })
        };
        name().ok_or_else(|| String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]).into_owned())
    }

    /// Active Directory issues a ticket in whichever case the client spelt the service.
    pub(crate) fn is_same_service(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|name| name.instance.as_deref().unwrap_or_default());
        self.primary.eq_ignore_ascii_case(&other.primary)
            && self.realm.eq_ignore_ascii_case(&other.realm)
            && own.eq_ignore_ascii_case(others)
    }

    /// RFC 8062's name for a client that has proved nothing.
    pub(crate) fn is_anonymous(&self) -> bool {
        self.primary == "WELLKNOWN" && self.instance.as_deref() == Some("ANONYMOUS")
    }
}

impl fmt::Display for PrincipalName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.instance {
            Some(instance) => write!(formatter, "{}/{instance}@{}", self.primary, self.realm),
            None => write!(formatter, "{}@{}", self.primary, self.realm),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_component_cannot_pass_for_two() {
        assert!(PrincipalName::from_parts(&[b"hbase", b"a"], b"R").is_ok());
        for component in [&b"hbase/a"[..], b"ann@OTHER", b"", b"a\nb", b"\xff"] {
            assert!(PrincipalName::from_parts(&[component], b"R").is_err(), "{component:?}");
        }
    }

    #[test]
    fn the_default_realm_completes_only_a_name_without_one() {
        let parse = |text, realm| PrincipalName::parse(text, realm).map(|name| name.to_string());
        assert_eq!(parse("zookeeper/a", Some("R")).unwrap(), "zookeeper/a@R");
        assert_eq!(parse("zookeeper/a@S", Some("R")).unwrap(), "zookeeper/a@S");
        assert_eq!([parse("zookeeper/a", None), parse("a/b/c@R", None), parse("a@b@R", None)], [None, None, None]);
    }
}
