//! The syntax of node paths.

pub const ROOT: &str = "/";

/// Whether ZooKeeper would let a node have this path.
pub fn is_valid(path: &str) -> bool {
    // A fast path: nearly every path is like this, and needs no check of each name.
    let is_plain = |pair: &[u8]| matches!(pair[1], b' '..=b'~') && !matches!(pair, b"//" | b"/.");
    if path.starts_with('/') && !path.ends_with('/') && path.as_bytes().windows(2).all(is_plain) {
        return true;
    }
    path == ROOT || path.strip_prefix('/').is_some_and(|names| names.split('/').all(is_valid_name))
}

/// Whether `path` is `top`, or below it.
#[inline]
pub fn is_within(path: &str, top: &str) -> bool {
    top == ROOT || path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn is_valid_name(name: &str) -> bool {
    // ZooKeeper tests UTF-16 units and bars surrogates, which bars everything above U+FFFF too.
    let allowed = |c| c != '/' && matches!(c, ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}');
    !matches!(name, "" | "." | "..") && name.chars().all(allowed)
}

/// The parent's path and the node's own name. The root has neither, nor has a path without a slash.
pub fn split(path: &str) -> Option<(&str, &str)> {
    match path.rsplit_once('/')? {
        ("", "") => None,
        ("", name) => Some((ROOT, name)),
        halves => Some(halves),
    }
}

pub fn parent(path: &str) -> Option<&str> {
    split(path).map(|(parent, _)| parent)
}

/// The path itself, then each of its ancestors up to the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| parent(path))
}

pub fn join(parent: &str, name: &str) -> String {
    [parent.strip_suffix('/').unwrap_or(parent), name].join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax_is_zookeepers() {
        for path in ["/", "/a", "/a/b", "/a b", "/...", "/.a", "/a.", "/é/世界", "/\u{a0}\u{d7ff}\u{f900}\u{ffef}"] {
            assert!(is_valid(path), "{path:?}");
        }
        for path in ["", "a", "/a/", "//", "/a//b", "/.", "/a/../b"] {
            assert!(!is_valid(path), "{path:?}");
        }
        for barred in ['\0', '\u{1f}', '\u{7f}', '\u{9f}', '\u{e000}', '\u{f8ff}', '\u{fff0}', '\u{fffd}', '😀'] {
            assert!(!is_valid(&format!("/a{barred}")), "{barred:?}");
        }
    }

    #[test]
    fn ancestors_end_at_the_root() {
        assert_eq!(ancestors("/a/b").collect::<Vec<_>>(), ["/a/b", "/a", "/"]);
        assert_eq!(ancestors("/").collect::<Vec<_>>(), ["/"]);
        assert_eq!(ancestors("a").collect::<Vec<_>>(), ["a"]);
    }

    #[test]
    fn join_undoes_split() {
        for path in ["/a", "/a/b"] {
            let (parent, name) = split(path).unwrap();
            assert_eq!(join(parent, name), path);
        }
    }
}
