//! Every setting that was given, by key. Each section takes the keys that it knows, and any that are left cause a
//! warning.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::launcher::Flags;
use crate::source::Entry;
use crate::{Error, Given, Place, printable, sensitive, unsupported};

/// Java's `int`, which bounds most of Apache's numbers and all of its times.
pub(crate) const MAX_INT: u32 = i32::MAX as u32;

/// The properties that Apache reads without the `zookeeper.` prefix, and our own.
const UNPREFIXED: [&str; 7] = [
    "jute.maxbuffer",
    "readonlymode.enabled",
    "znode.container.",
    "java.security.auth.login.config",
    "java.security.krb5.conf",
    "java.security.krb5.realm",
    "quorate.",
];

/// The key in `zoo.cfg` that a `-D` property stands for, if it is ZooKeeper's.
pub(crate) fn key_of_property(name: &str) -> Option<&str> {
    name.strip_prefix("zookeeper.").or(UNPREFIXED.iter().any(|prefix| name.starts_with(prefix)).then_some(name))
}

pub(crate) struct Properties {
    file: PathBuf,
    /// By the key as `zoo.cfg` spells it; an entry keeps the spelling that it came with.
    entries: BTreeMap<String, Entry>,
    /// The value of each entry, which stays here when the entry is taken.
    written: BTreeMap<String, String>,
    /// Every `-D` property by its full name, which a JAAS file may refer to.
    system: BTreeMap<String, String>,
    /// `-D` properties that are not ZooKeeper's.
    jvm_properties: BTreeMap<String, Entry>,
    /// Every key that was asked for, given or not: the candidates for a suggestion.
    known: BTreeSet<String>,
    given: Vec<Given>,
    warnings: Vec<String>,
}

impl Properties {
    pub fn new(file: &Path, entries: Vec<Entry>, flags: Flags) -> Result<Self, Error> {
        let mut properties = Self {
            file: file.into(),
            entries: BTreeMap::new(),
            written: BTreeMap::new(),
            system: BTreeMap::new(),
            jvm_properties: BTreeMap::new(),
            known: BTreeSet::new(),
            given: Vec::new(),
            warnings: flags.warnings,
        };
        for entry in flags.properties {
            properties.system.insert(entry.key.clone(), entry.value.clone());
            match key_of_property(&entry.key) {
                Some(key) => properties.insert(key.into(), entry),
                None => _ = properties.jvm_properties.insert(entry.key.clone(), entry),
            }
        }
        entries.into_iter().for_each(|entry| properties.add(entry));

        for (key, place) in flags.mentions {
            if !properties.written.keys().any(|written| sensitive::is_among(written, &[&key])) {
                return Err(place.error(format!(
                    "{} is given here, but no launcher that quorate knows would pass it on; \
                     write it in zoo.cfg, or remove it",
                    printable(&key)
                )));
            }
        }
        Ok(properties)
    }

    pub fn add(&mut self, entry: Entry) {
        self.insert(entry.key.clone(), entry);
    }

    fn insert(&mut self, key: String, entry: Entry) {
        if let Some(earlier) = self.entries.get(&key).filter(|earlier| earlier.value != entry.value) {
            // An empty value counts as absent, and so must not turn off a protection.
            if entry.value.is_empty() && sensitive::protects(&key, &earlier.value) {
                return;
            }
            let predicate = format!("replaces the value from {}", earlier.place);
            self.warn(&entry, predicate);
        }
        self.written.insert(key.clone(), entry.value.clone());
        self.entries.insert(key, entry);
    }

    pub fn set_default(&mut self, key: &str, value: &str) {
        let entry = Entry { key: key.into(), value: value.into(), place: Place::File(self.file.clone()) };
        if !self.entries.contains_key(key) {
            self.add(entry);
        }
    }

    pub fn written(&self) -> &BTreeMap<String, String> {
        &self.written
    }

    /// A `-D` property that is the JVM's.
    pub fn jvm_property(&self, name: &str) -> Option<&Entry> {
        self.jvm_properties.get(name)
    }

    pub fn system_properties(&self) -> &BTreeMap<String, String> {
        &self.system
    }

    /// An error about something that the file lacks.
    pub fn error(&self, problem: impl Into<String>) -> Error {
        Place::File(self.file.clone()).error(problem)
    }

    pub fn warn(&mut self, entry: &Entry, predicate: impl AsRef<str>) {
        self.warnings.push(entry.error(predicate).to_string());
    }

    /// Like `take`, for a key whose empty value means something.
    pub fn take_even_empty(&mut self, key: &str) -> Option<Entry> {
        self.known.insert(key.into());
        let entry = self.entries.remove(key)?;
        let is_secret = key.ends_with(".password") || key.ends_with(".superDigest");
        self.given.push(Given {
            key: entry.key.clone(),
            value: if is_secret { "<secret>".into() } else { entry.value.clone() },
            property_place: entry.place.holds_flags().then(|| entry.place.to_string()),
        });
        Some(entry)
    }

    /// Templates leave `key=` behind for what their user did not set, so that counts as absent.
    pub fn take(&mut self, key: &str) -> Option<Entry> {
        self.take_even_empty(key).filter(|entry| !entry.value.is_empty())
    }

    /// The entries whose keys start with `prefix`, each with the rest of its key.
    pub fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, Entry)> {
        let keys: Vec<_> = self.entries.keys().filter(|key| key.starts_with(prefix)).cloned().collect();
        keys.iter().filter_map(|key| Some((key[prefix.len()..].to_owned(), self.take_even_empty(key)?))).collect()
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.take(key).map(|entry| entry.value)
    }

    pub fn path(&mut self, key: &str) -> Option<PathBuf> {
        let entry = self.take(key)?;
        if entry.value.contains(" #") || entry.value.starts_with(['"', '\'']) {
            let path = printable(&entry.value);
            self.warn(&entry, format!("names the path {path}: quotes and # are part of a value"));
        }
        Some(entry.value.into())
    }

    pub fn flag(&mut self, key: &str, default: bool) -> Result<bool, Error> {
        self.take(key).map_or(Ok(default), |entry| entry.flag())
    }

    /// The entry, if it is there and true.
    pub fn enabled(&mut self, key: &str) -> Result<Option<Entry>, Error> {
        let Some(entry) = self.take(key) else { return Ok(None) };
        Ok(entry.flag()?.then_some(entry))
    }

    pub fn number<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>, Error>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.take(key).map(|entry| number(&entry, range)).transpose()
    }

    /// A number for which zero or less means "no limit" or "the default".
    pub fn positive(&mut self, key: &str) -> Result<Option<u32>, Error> {
        let number = self.number(key, i32::MIN..=i32::MAX)?;
        Ok(number.filter(|&number| number > 0).map(i32::unsigned_abs))
    }

    pub fn millis(&mut self, key: &str, least: u32) -> Result<Option<Duration>, Error> {
        Ok(self.number(key, least..=MAX_INT)?.map(|millis| Duration::from_millis(millis.into())))
    }

    /// One of `choices`, in any case.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
        let Some(entry) = self.take(key) else { return Ok(None) };
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&entry.value)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => Err(entry.invalid(&choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(" or "))),
        }
    }

    pub fn known_keys(&self) -> impl Iterator<Item = &str> {
        self.known.iter().map(String::as_str)
    }

    /// Warns of every entry that was not taken, and returns what was given and all warnings.
    pub fn finish(&mut self) -> Result<(Vec<Given>, Vec<String>), Error> {
        for (key, entry) in std::mem::take(&mut self.entries) {
            let predicate = match (unsupported::why_ignored(&key), self.suggestion(&key)) {
                (Some(reason), _) => format!("is ignored: {reason}"),
                (None, Some(known)) if self.would_protect(&known, &entry) => {
                    return Err(
                        entry.error(format!("is not a known setting, and would protect nothing; write {known}"))
                    );
                }
                (None, Some(known)) => format!("is not a known setting and is ignored; did you mean {known}?"),
                (None, None) => "is not a known setting and is ignored".into(),
            };
            self.warn(&entry, predicate);
        }
        for entry in std::mem::take(&mut self.jvm_properties).into_values() {
            let predicate = match self.suggestion(&entry.key) {
                Some(known) if self.would_protect(&known, &entry) => {
                    return Err(entry.error(format!(
                        "is not a known setting, and would protect nothing; write -Dzookeeper.{known}"
                    )));
                }
                Some(known) if UNPREFIXED.iter().any(|prefix| known.starts_with(prefix)) => {
                    format!("is ignored; did you mean -D{known}?")
                }
                Some(known) => format!("is ignored; did you mean -Dzookeeper.{known}?"),
                None => "is ignored, as there is no JVM".into(),
            };
            self.warn(&entry, predicate);
        }
        // A variable that a file appends to is read both before and after.
        let mut seen = BTreeSet::new();
        self.warnings.retain(|warning| seen.insert(warning.clone()));
        self.given.sort_by(|a, b| a.key.cmp(&b.key));
        Ok((std::mem::take(&mut self.given), std::mem::take(&mut self.warnings)))
    }

    /// Whether a misspelt entry was meant to turn on a requirement that no other entry sets.
    fn would_protect(&self, known: &str, entry: &Entry) -> bool {
        let is_switch = entry.value.eq_ignore_ascii_case("true") && !known.starts_with("ssl.");
        is_switch && sensitive::is_requirement(known) && !self.written.contains_key(known)
    }

    fn suggestion(&self, key: &str) -> Option<String> {
        let server = as_server_key(key);
        let candidates = self.known_keys().chain(server.as_deref());
        candidates.filter_map(|known| Some((typo_distance(key, known)?, known))).min().map(|(_, known)| known.into())
    }

    /// The error for a required key that is absent, which points at a misspelling of it if there is one.
    pub fn missing(&self, key: &str, problem: &str) -> Error {
        match self.entries.iter().find(|(given, _)| typo_distance(given, key).is_some()) {
            Some((_, entry)) => entry.error(format!("is not a known setting; did you mean {key}?")),
            None => self.error(problem),
        }
    }

    /// An entry whose key is nearly a server line's, and that key.
    pub fn misspelt_server(&self) -> Option<(&Entry, String)> {
        let meant = |key| as_server_key(key).filter(|server| typo_distance(key, server).is_some());
        self.entries.iter().find_map(|(key, entry)| Some((entry, meant(key)?)))
    }
}

/// `server.N`, for a key that ends in a number.
fn as_server_key(key: &str) -> Option<String> {
    let id: u64 = key[key.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()?;
    Some(format!("server.{id}"))
}

/// The edit distance between `known` and `given`, if it is small enough for a typo.
fn typo_distance(given: &str, known: &str) -> Option<usize> {
    let given = given.strip_prefix("zookeeper.").unwrap_or(given);
    let tolerance = (given.len() / 4).clamp(1, 3);
    (known.len().abs_diff(given.len()) <= tolerance)
        .then(|| strsim::osa_distance(&known.to_lowercase(), &given.to_lowercase()))
        .filter(|&distance| distance <= tolerance)
}

pub(crate) fn number<T>(entry: &Entry, range: RangeInclusive<T>) -> Result<T, Error>
where
    T: FromStr + PartialOrd + Display,
{
    // Apache reads its properties with `Integer.decode`, and its manual gives `jute.maxbuffer` in hexadecimal.
    let hexadecimal = entry.value.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let decimal = hexadecimal.map_or_else(|| entry.value.clone(), |number| number.to_string());
    decimal
        .parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or_else(|| entry.invalid(&format!("a whole number from {} to {}", range.start(), range.end())))
}
