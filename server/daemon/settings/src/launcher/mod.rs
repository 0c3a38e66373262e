//! The `-D` properties that Apache's JVM would have got from the scripts, packages and images that start it.
//!
//! Nobody tells us which launcher we replace, so we read what all of them read. Nothing is ever run.

mod files;
mod flags;
pub(crate) mod images;
mod script;
mod shell;
mod value;

use std::collections::BTreeMap;
use std::path::Path;

use self::value::Value;
use crate::source::Entry;
use crate::{Error, Place, sensitive};

/// The variables of a process.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn value(&self, name: &str) -> Option<Value> {
        Some(Value::known(self.get(name)?, Place::Variable(name.into())))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Launcher {
    Jvm,
    Debian,
    Kafka,
    ZkServer,
}

/// In the order in which a JVM meets them, so that the last wins.
const VARIABLES: [(&str, Launcher); 15] = [
    ("JAVA_TOOL_OPTIONS", Launcher::Jvm),
    ("JDK_JAVA_OPTIONS", Launcher::Jvm),
    ("JAVA_OPTS", Launcher::Debian),
    ("KAFKA_HEAP_OPTS", Launcher::Kafka),
    ("KAFKA_JVM_PERFORMANCE_OPTS", Launcher::Kafka),
    ("KAFKA_GC_LOG_OPTS", Launcher::Kafka),
    ("KAFKA_JMX_OPTS", Launcher::Kafka),
    ("KAFKA_LOG4J_OPTS", Launcher::Kafka),
    ("KAFKA_OPTS", Launcher::Kafka),
    ("STRIMZI_JAVA_SYSTEM_PROPERTIES", Launcher::Kafka),
    ("EXTRA_ARGS", Launcher::Kafka),
    ("SERVER_JVMFLAGS", Launcher::ZkServer),
    ("ZOO_JVMFLAGS", Launcher::ZkServer),
    ("JVMFLAGS", Launcher::ZkServer),
    ("_JAVA_OPTIONS", Launcher::Jvm),
];

/// What the launchers give.
#[derive(Default)]
pub(crate) struct Flags {
    /// `-D` properties by their full names. Of two with one name, the later wins.
    pub properties: Vec<Entry>,
    pub warnings: Vec<String>,
    /// Security requirements that appear as flags anywhere, even in a variable that no launcher reads.
    pub mentions: Vec<(String, Place)>,
    argument_files: usize,
}

impl Flags {
    pub fn gather(environment: &Environment, zoo_cfg: Option<&Path>) -> Result<Self, Error> {
        let mut flags = Self::default();
        let mut scripts = Vec::new();
        for directory in files::directories(environment, zoo_cfg) {
            scripts.push(files::read_as_zk_env(environment, &directory, &mut flags)?);
            scripts.push(files::read_as_debian(environment, &directory, &mut flags)?);
        }

        let mut first_given = BTreeMap::new();
        for (name, launcher) in VARIABLES {
            // The inherited value counts even if a file replaces the variable: whoever set it may not know that the
            // file is read.
            let inherited = [environment.value(name), images::read_from_file(environment, name)?];
            let assigned = scripts.iter().filter_map(|script| script.assigned(name));
            for value in inherited.iter().flatten().chain(assigned) {
                let from = flags.properties.len();
                flags.add(value, launcher == Launcher::Jvm)?;
                refuse_disagreement(&mut first_given, launcher, &flags.properties[from..])?;
            }
        }
        for (name, text) in &environment.0 {
            flags.note_mentions(text, &Place::Variable(name.clone()));
        }
        Ok(flags)
    }

    fn note_mentions(&mut self, text: &str, place: &Place) {
        let required = sensitive::mentioned(text).filter(|key| sensitive::is_requirement(key));
        self.mentions.extend(required.map(|key| (key.to_owned(), place.clone())));
    }
}

/// Only one launcher started Apache, so there is no order between two of them to fall back on.
fn refuse_disagreement(
    given: &mut BTreeMap<String, (Launcher, Entry)>,
    launcher: Launcher,
    properties: &[Entry],
) -> Result<(), Error> {
    let is_security =
        |entry: &&Entry| crate::properties::key_of_property(&entry.key).is_some_and(sensitive::is_security);
    for entry in properties.iter().filter(is_security) {
        if let Some((other, earlier)) = given.insert(entry.key.clone(), (launcher, entry.clone()))
            && other != launcher
            && earlier.value != entry.value
        {
            return Err(entry.error(format!("has another value in {}; keep one of the two", earlier.place)));
        }
    }
    Ok(())
}
