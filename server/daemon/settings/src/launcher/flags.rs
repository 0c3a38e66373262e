//! Turns a JVM's arguments into properties, following the files of arguments that they name.

use std::path::Path;

use super::Flags;
use super::value::{Uncertainty, Value};
use crate::properties::key_of_property;
use crate::source::{self, Entry};
use crate::{Error, Place, printable, sensitive};

const MAX_FILES: usize = 32;
/// The options that a warning may name. Any other word may be the second half of a password.
const SHOWN_OPTIONS: [&str; 7] = ["-X", "-server", "-agent", "-javaagent", "-verbose", "--add-", "-ea"];

impl Flags {
    /// The scripts split their variables at white space and give quotes no meaning. The JVM honours quotes in its own.
    pub(super) fn add(&mut self, value: &Value, honour_quotes: bool) -> Result<(), Error> {
        self.add_words(&split(value, honour_quotes)?)
    }

    fn add_words(&mut self, words: &[Value]) -> Result<(), Error> {
        let mut options: Vec<(&Place, String)> = Vec::new();
        for word in words {
            let text = word.text();
            let place = &word.0.iter().find(|piece| !piece.text.is_empty()).unwrap_or(&word.0[0]).place;
            refuse_embedded_flag(&text, place)?;
            if !is_usable(word, &text, &mut self.warnings)? || text.is_empty() {
                continue;
            }
            let (name, value) = text.split_once('=').unwrap_or((&text, ""));
            if let Some(name) = name.strip_prefix("-D") {
                let entry = Entry { key: name.into(), value: value.into(), place: place.clone() };
                if key_of_property(name).is_some_and(sensitive::is_security) {
                    if !text.contains('=') {
                        return Err(entry.error("has no value; write = and one after it, with no space"));
                    } else if value.contains(char::REPLACEMENT_CHARACTER) {
                        return Err(entry.error("has a value that is not UTF-8; write it in UTF-8"));
                    }
                }
                self.properties.push(entry);
            } else if let Some(path) = text.strip_prefix('@').filter(|path| !path.starts_with('@')) {
                let text = self.read_named(path, place)?;
                self.add_words(&argument_file(path.as_ref(), &text))?;
            } else if name == "-XX:VMOptionsFile" {
                let text = self.read_named(value, place)?;
                let lines = text.split_inclusive('\n').zip(1..);
                let pieces = lines.flat_map(|(text, line)| Value::known(text, Place::Script(value.into(), line)).0);
                self.add_words(&split(&Value(pieces.collect()), true)?)?;
            } else if let Some(key) = key_without_d_prefix(name).filter(|_| text.contains('=')) {
                return Err(
                    place.error(format!("{} is not a -D flag; write -D directly before its name", printable(key)))
                );
            } else {
                let is_shown = SHOWN_OPTIONS.iter().any(|start| name.starts_with(start));
                options.push((place, if is_shown { name } else { "(a word that is no option)" }.into()));
            }
        }
        for group in options.chunk_by(|a, b| a.0 == b.0) {
            let names = Vec::from_iter(group.iter().map(|(_, name)| name.as_str()));
            self.warnings.push(format!("{}: ignored, as there is no JVM: {}", group[0].0, printable(&names.join(" "))));
        }
        Ok(())
    }

    /// The path is not shown, since a password with a space in it may end in a word that starts with `@`.
    fn read_named(&mut self, path: &str, place: &Place) -> Result<String, Error> {
        self.argument_files += 1;
        if self.argument_files > MAX_FILES {
            return Err(place.error(format!("more than {MAX_FILES} files of arguments are named; is there a loop?")));
        }
        source::read_regular(Path::new(path)).map_err(|error| {
            place.error(format!("an @file or VMOptionsFile may hold security settings, and cannot be read: {error}"))
        })
    }
}

fn split(value: &Value, honour_quotes: bool) -> Result<Vec<Value>, Error> {
    value.words(honour_quotes).ok_or_else(|| value.0[0].place.error("a quote among the JVM's options never closes"))
}

/// Quotes that became part of a variable, or a missing space, hide a flag inside another word.
fn refuse_embedded_flag(text: &str, place: &Place) -> Result<(), Error> {
    sensitive::mentioned(text.strip_prefix("-D").unwrap_or(text)).next().map_or(Ok(()), |key| {
        Err(place.error(format!(
            "{} is inside another word and would have no effect; \
             start it with a space and a plain -D, and remove any quotes from the value",
            printable(key)
        )))
    })
}

/// The security setting in a word such as `-dzookeeper.KEY`, on which a JVM would not have started.
fn key_without_d_prefix(name: &str) -> Option<&str> {
    let key = name.split_once("zookeeper.").map_or(name.trim_start_matches('-'), |(_, key)| key);
    sensitive::is_security(key).then_some(key)
}

/// Whether a word is known well enough to be used. One that is not, and may affect security, is an error.
fn is_usable(word: &Value, text: &str, warnings: &mut Vec<String>) -> Result<bool, Error> {
    let Some((uncertainty, place)) = word.uncertainty() else { return Ok(true) };
    let known_pieces = word.0.iter().take_while(|piece| piece.uncertainty != Some(Uncertainty::Computed));
    let start: String = known_pieces.map(|piece| piece.text.as_str()).collect();
    let name = start.strip_prefix("-D").map(|rest| rest.split('=').next().unwrap_or(rest));
    let key = name.and_then(key_of_property);

    let has_unknown_name =
        *uncertainty == Uncertainty::Computed && !start.contains('=') && (name.is_some() || start.len() < 2);
    let names_file = text.starts_with('@') || text.starts_with("-XX:VMOptionsFile");
    let subject = match key.filter(|key| sensitive::is_security(key)) {
        Some(key) if !has_unknown_name => format!("{} depends", printable(key)),
        _ if has_unknown_name || names_file => "flags that may hold security settings depend".into(),
        _ if word.is_certain() => return Ok(true),
        _ => {
            warnings.extend(
                key.map(|key| format!("{place}: {} is ignored: it depends on {}", printable(key), uncertainty.cause())),
            );
            return Ok(false);
        }
    };
    Err(place.error(format!("{subject} on {}; write the value out in a plain assignment", uncertainty.cause())))
}

/// The arguments in a `java @file`, where `#` starts a comment, and a quotation has escapes and ends with its line.
fn argument_file(path: &Path, text: &str) -> Vec<Value> {
    let (mut words, mut word, mut quote, mut line) = (Vec::new(), String::new(), None, 1);
    let mut chars = text.chars().chain(['\n']).peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (_, '\n') | (None, ' ' | '\t' | '\x0c') => {
                words.extend((!word.is_empty()).then(|| Value::known(&word, Place::Script(path.into(), line))));
                (word, quote) = (String::new(), None);
                line += usize::from(c == '\n');
            }
            (None, '#') => while chars.next_if(|c| *c != '\n').is_some() {},
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), c) if c == open => quote = None,
            (Some(_), '\\') if chars.peek() == Some(&'\n') => {
                while let Some(space) = chars.next_if(char::is_ascii_whitespace) {
                    line += usize::from(space == '\n');
                }
            }
            (Some(_), '\\') => word.extend(chars.next().map(|c| match c {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'f' => '\x0c',
                other => other,
            })),
            _ => word.push(c),
        }
    }
    words.extend((!word.is_empty()).then(|| Value::known(&word, Place::Script(path.into(), line))));
    words
}
