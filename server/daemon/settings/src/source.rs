//! Turns files into entries that remember where they were written.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use crate::{Error, Place, printable};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// One `key=value`. It has no `Debug`, since the value may be a password.
#[derive(Clone)]
pub(crate) struct Entry {
    pub key: String,
    pub value: String,
    pub place: Place,
}

impl Entry {
    /// The key followed by `predicate`, which never holds the value unless the caller puts it there.
    pub fn error(&self, predicate: impl AsRef<str>) -> Error {
        self.place.error(format!("{} {}", printable(&self.key), predicate.as_ref()))
    }

    /// An error for a value that is no secret and is not what `expected` describes.
    pub fn invalid(&self, expected: &str) -> Error {
        self.error(format!("is \"{}\"; write {expected}{}", printable(&self.value), self.comment_hint()))
    }

    /// For an error about a value that seems to end in a comment.
    pub fn comment_hint(&self) -> &'static str {
        if self.value.contains('#') { " (a comment needs a line of its own)" } else { "" }
    }

    /// `parse` fails with a description of what it expects.
    pub fn parse_with<T>(&self, parse: impl FnOnce(&str) -> Result<T, &'static str>) -> Result<T, Error> {
        parse(&self.value).map_err(|expected| self.invalid(expected))
    }

    pub fn flag(&self) -> Result<bool, Error> {
        self.parse_with(|value| value.to_ascii_lowercase().parse().map_err(|_| "true or false"))
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark, with `\n` ending every line.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB, the limit for a file of settings"));
    }
    let (text, ..) = UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(io::Error::other("it is not text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Like `read_text`, for a file that nobody named to us directly. Opening a pipe could wait for ever.
pub(crate) fn read_regular(path: &Path) -> io::Result<String> {
    if path.metadata()?.is_file() { read_text(path) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Drops what an editor leaves around a word and does not show.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'))
}

pub(crate) fn read_properties(path: &Path) -> Result<Vec<Entry>, Error> {
    let text = read_text(path).map_err(|error| Place::File(path.into()).error(format!("cannot be read: {error}")))?;

    // The parser rejects a comment such as `# C:\users` as a bad escape, which Java does not.
    let mut continued = false;
    let mut uncommented = String::with_capacity(text.len());
    for line in text.lines().map(trim).chain([""]) {
        let line = if !continued && line.starts_with(['#', '!']) { "" } else { line };
        continued = line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        uncommented.extend([line, "\n"]);
    }

    let mut entries = Vec::new();
    for line in PropertiesIter::new_with_encoding(uncommented.as_bytes(), UTF_8) {
        let line = line.map_err(|error| {
            Place::Line(path.into(), error.line_number().unwrap_or_default())
                .error("\\u needs four hexadecimal digits after it; write a backslash as \\\\")
        })?;
        let place = Place::Line(path.into(), line.line_number());
        if let LineContent::KVPair(key, value) = line.content() {
            let entry = Entry { key: trim(key).into(), value: trim(value).into(), place };
            if entry.value.contains(char::REPLACEMENT_CHARACTER) {
                return Err(entry.error("has a value that is not UTF-8; save the file as UTF-8"));
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}
