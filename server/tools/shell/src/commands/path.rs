//! Paths of znodes.

/// For clap. The client library checks the rest.
pub fn parse(text: &str) -> Result<String, String> {
    // People often type a trailing slash, as for a directory.
    parse_prefix(text.strip_suffix('/').filter(|rest| !matches!(*rest, "" | "/")).unwrap_or(text))
}

/// As [`parse`], but a slash at the end stays, since a sequence number may follow it.
pub fn parse_prefix(text: &str) -> Result<String, String> {
    if text.starts_with('/') { Ok(text.to_owned()) } else { Err("a path begins with /".to_owned()) }
}

pub fn join(parent: &str, name: &str) -> String {
    format!("{}/{name}", parent.trim_end_matches('/'))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}

pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_loses_its_slash() {
        assert_eq!(["/", "/a/", "//", "/a"].map(|path| parse(path).unwrap()), ["/", "/a", "//", "/a"]);
        assert!(parse("a").is_err() && parse("").is_err());
    }
}
