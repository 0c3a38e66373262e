//! Follows the assignments in the files that launchers source, and runs nothing.
//!
//! No condition is evaluated. What is assigned under one is kept with an [`Uncertainty`], and whoever uses it decides
//! whether that matters: it does not for a heap size, and does for a security setting.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::files::is_absent;
use super::shell::{self, Command, End, Part, Word};
use super::value::{Uncertainty, Value};
use super::{Environment, Flags};
use crate::{Error, Place, printable, sensitive, source};

const MAX_SOURCED_FILES: usize = 32;
/// A few lines can double a variable's length again and again.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const BYTES_PER_PIECE: usize = 256;

/// The state of one shell.
pub(super) struct Script<'a> {
    environment: &'a Environment,
    /// `None` has been unset.
    variables: BTreeMap<String, Option<Value>>,
    functions: BTreeSet<String>,
    files: usize,
    expanded_bytes: usize,
}

/// The word that closes each open block, and the line on which it opened.
type Blocks = Vec<(&'static str, usize)>;

/// Where a command stands.
struct Context {
    place: Place,
    is_conditional: bool,
}

impl<'a> Script<'a> {
    /// Starts with what `zkEnv.sh` has set by the time that it sources anything.
    pub fn new(environment: &'a Environment, directory: &Path) -> Self {
        let directory = if directory.as_os_str().is_empty() { Path::new(".") } else { directory };
        let mut paths = vec![("ZOOCFGDIR", directory.to_owned())];
        if environment.get("ZOOBINDIR").is_none() && directory.join("../bin").is_dir() {
            paths.extend([("ZOOBINDIR", directory.join("../bin")), ("ZOOKEEPER_PREFIX", directory.join(".."))]);
        }
        let variables = paths.into_iter().map(|(name, path)| {
            (name.into(), Some(Value::known(&path.to_string_lossy(), Place::Variable(name.into()))))
        });
        Self { environment, variables: variables.collect(), functions: BTreeSet::new(), files: 0, expanded_bytes: 0 }
    }

    /// The variable, if a file has set it.
    pub fn assigned(&self, name: &str) -> Option<&Value> {
        self.variables.get(name)?.as_ref()
    }

    pub fn read_if_present(&mut self, file: &Path, flags: &mut Flags) -> Result<(), Error> {
        if is_absent(file) { Ok(()) } else { self.source(file, false, flags) }
    }

    fn source(&mut self, file: &Path, mut is_conditional: bool, flags: &mut Flags) -> Result<(), Error> {
        let text = source::read_regular(file).map_err(|error| {
            Place::File(file.into()).error(format!("may hold security settings, and cannot be read: {error}"))
        })?;
        let at = |line| Place::Script(file.into(), line);
        let commands = shell::commands(&text).map_err(|(line, problem)| at(line).error(problem))?;

        let mut blocks = Blocks::new();
        let mut is_chained = false;
        for command in &commands {
            let place = at(command.line);
            flags.note_mentions(command.source, &place);
            let words = self.skip_keywords(command, &mut blocks, &place)?;
            match (words, command.end) {
                ([name], End::Open) if !matches!(plain(name), Some("for" | "[[")) => {
                    self.functions.extend(plain(name).map(String::from));
                }
                _ => {
                    let context = Context { place, is_conditional: is_conditional || is_chained || !blocks.is_empty() };
                    self.follow(command, words, &context, flags)?;
                }
            }
            // After a `return` or an `exit`, the rest of the file runs only if that did not.
            is_conditional |= matches!(words.first().and_then(|word| plain(word)), Some("return" | "exit"));
            is_chained = command.end == End::Chained || (is_chained && command.words.is_empty());
            match command.end {
                End::Open => blocks.push((")", command.line)),
                // A pattern of `case` has only the closing one.
                End::Close => _ = blocks.pop_if(|(closer, _)| *closer == ")"),
                End::Plain | End::Chained => {}
            }
        }
        blocks
            .pop()
            .map_or(Ok(()), |(closer, line)| Err(at(line).error(format!("a block opens here and lacks its {closer}"))))
    }

    /// Opens and closes blocks for the keywords that start a command, and returns the rest of it.
    fn skip_keywords<'c>(
        &mut self,
        command: &'c Command<'_>,
        blocks: &mut Blocks,
        place: &Place,
    ) -> Result<&'c [Word], Error> {
        let mut words = command.words.as_slice();
        while let [first, rest @ ..] = words {
            match plain(first) {
                Some("if") => blocks.push(("fi", command.line)),
                Some("while" | "until") => blocks.push(("done", command.line)),
                Some("{") => blocks.push(("}", command.line)),
                // What follows these is no command.
                Some(keyword @ ("case" | "for" | "select")) => {
                    blocks.push((if keyword == "case" { "esac" } else { "done" }, command.line));
                    break;
                }
                Some(keyword @ ("fi" | "done" | "esac" | "}")) => {
                    if blocks.pop_if(|(closer, _)| *closer == keyword).is_none() {
                        return Err(place.error(format!("{keyword} closes nothing here; correct the file")));
                    }
                }
                Some("function") if !rest.is_empty() => {
                    self.functions.extend(plain(&rest[0]).map(String::from));
                    words = &rest[1..];
                    continue;
                }
                Some("then" | "elif" | "else" | "do" | "!" | "time" | "builtin" | "command") => {}
                _ => break,
            }
            words = rest;
        }
        Ok(words)
    }

    fn follow(
        &mut self,
        command: &Command<'_>,
        words: &[Word],
        context: &Context,
        flags: &mut Flags,
    ) -> Result<(), Error> {
        let place = &context.place;
        let (assignments, rest) = words.split_at(words.iter().take_while(|word| assignment(word).is_some()).count());
        let Some((program, arguments)) = rest.split_first() else {
            return assignments.iter().try_for_each(|word| self.assign(word, context));
        };
        let unsupported = |what: &str| {
            Err(place.error(format!(
                "{what} may set security settings, and quorate runs no shell; write plain assignments in its place"
            )))
        };
        match plain(program) {
            Some("export" | "readonly" | "declare" | "typeset" | "local") => {
                for word in arguments {
                    match plain(word) {
                        _ if assignment(word).is_some() => self.assign(word, context)?,
                        Some("-x" | "-r" | "-g" | "-rx" | "-xr" | "-gx" | "-a" | "--") => {}
                        Some(name) if shell::name_length(name) == name.len() => {}
                        Some(_) => refuse_stray_flag(command, place)?,
                        None => return unsupported("a computed name"),
                    }
                }
            }
            Some("unset") => {
                for name in arguments.iter().filter_map(|word| plain(word)) {
                    let old = self.get(name, place)?.filter(|_| context.is_conditional);
                    self.variables.insert(name.into(), old.map(|old| old.conditional(place)));
                }
            }
            Some("." | "source") if !arguments.is_empty() => self.source_named(&arguments[0], context, flags)?,
            Some("eval") => return unsupported("eval"),
            Some(name) if self.functions.contains(name) => return unsupported("a call of a function"),
            Some(name @ ("read" | "readarray" | "mapfile" | "printf" | "for" | "select")) => {
                refuse_stray_flag(command, place)?;
                let targets = match name {
                    "printf" if arguments.first().and_then(|word| plain(word)) == Some("-v") => arguments.get(1..2),
                    "printf" => None,
                    "for" | "select" => arguments.get(..1),
                    _ => Some(arguments),
                };
                for name in targets.into_iter().flatten().filter_map(|word| plain(word)) {
                    self.variables.insert(name.into(), Some(Value::uncertain(Uncertainty::Computed, place.clone())));
                }
            }
            name => {
                // Expanding is how `: ${NAME:=value}` assigns.
                rest.iter().try_for_each(|word| self.expand(word, context).map(drop))?;
                if name != Some(":") {
                    refuse_stray_flag(command, place)?;
                }
                if !context.is_conditional && !matches!(name, Some(":" | "set" | "[" | "[[" | "test")) {
                    flags.warnings.push(format!("{place}: ignored, as quorate runs no commands"));
                }
            }
        }
        Ok(())
    }

    fn source_named(&mut self, word: &Word, context: &Context, flags: &mut Flags) -> Result<(), Error> {
        let path = self.expand(word, context)?;
        if let Some((uncertainty, _)) = path.uncertainty() {
            return Err(context.place.error(format!(
                "sources a file that may hold security settings, and whose name depends on {}; write its path",
                uncertainty.cause()
            )));
        }
        self.files += 1;
        if self.files > MAX_SOURCED_FILES {
            return Err(context
                .place
                .error(format!("more than {MAX_SOURCED_FILES} files are sourced; is there a loop?")));
        }
        let path = PathBuf::from(path.text());
        // Its condition is nearly always that it exists.
        if context.is_conditional && is_absent(&path) {
            Ok(())
        } else {
            self.source(&path, context.is_conditional, flags)
        }
    }

    fn assign(&mut self, word: &Word, context: &Context) -> Result<(), Error> {
        let (name, appends, first) = assignment(word).expect("the caller has checked");
        let mut parts = Vec::from_iter(appends.then(|| Part::Variable(name.into())));
        parts.extend((!first.is_empty()).then(|| Part::Text(first.into())));
        parts.extend_from_slice(&word[1..]);

        let is_itself = |part: &Part| match part {
            Part::Variable(other) => other == name,
            Part::Choice { name: other, operator: '-', word, .. } => other == name && word.is_empty(),
            _ => false,
        };
        let mut value = Value::default();
        for part in &parts {
            let expanded = self.expand(std::slice::from_ref(part), context)?;
            // What the variable held is there in both branches.
            let is_certain = !context.is_conditional || is_itself(part);
            value.0.extend(if is_certain { expanded.0 } else { expanded.conditional(&context.place).0 });
        }
        if context.is_conditional && !parts.iter().any(is_itself) {
            value = Value::either(self.get(name, &context.place)?.unwrap_or_default(), value, &context.place);
        }
        self.variables.insert(name.into(), Some(value));
        Ok(())
    }

    fn expand(&mut self, word: &[Part], context: &Context) -> Result<Value, Error> {
        let place = &context.place;
        let mut value = Value::default();
        for part in word {
            let expanded = match part {
                Part::Text(text) => Value::known(text, place.clone()),
                Part::Computed => Value::uncertain(Uncertainty::Computed, place.clone()),
                Part::Variable(name) => self
                    .get(name, place)?
                    .unwrap_or_else(|| Value::uncertain(Uncertainty::Unset(name.clone()), place.clone())),
                Part::Choice { name, operator, colon, word } => {
                    let held = self.get(name, place)?;
                    let chosen = match held.filter(|held| !(*colon && held.is_certain() && held.text().is_empty())) {
                        Some(held) if held.may_be_empty() && !held.is_certain() => {
                            Value::either(held, self.expand(word, context)?, place)
                        }
                        Some(held) if *operator != '+' => held,
                        None if *operator == '+' => Value::default(),
                        _ => self.expand(word, context)?,
                    };
                    if *operator == '=' {
                        let kept =
                            if context.is_conditional { chosen.clone().conditional(place) } else { chosen.clone() };
                        self.variables.insert(name.clone(), Some(kept));
                    }
                    chosen
                }
            };
            value.0.extend(expanded.0);
        }
        Ok(value)
    }

    fn get(&mut self, name: &str, place: &Place) -> Result<Option<Value>, Error> {
        let value = self.variables.get(name).cloned().unwrap_or_else(|| self.environment.value(name));
        let pieces = value.iter().flat_map(|value| &value.0);
        self.expanded_bytes += pieces.map(|piece| piece.text.len() + BYTES_PER_PIECE).sum::<usize>();
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(place.error("its variables expand to more than 16 MiB; shorten them"));
        }
        Ok(value)
    }
}

/// A flag outside any assignment was surely meant to be inside one.
fn refuse_stray_flag(command: &Command<'_>, place: &Place) -> Result<(), Error> {
    sensitive::mentioned(command.source).next().map_or(Ok(()), |key| {
        Err(place.error(format!(
            "{} is not part of an assignment; write NAME=\"...\", with quotes and with no space around the =",
            printable(key)
        )))
    })
}

/// The text of a word that expands nothing.
fn plain(word: &[Part]) -> Option<&str> {
    if let [Part::Text(text)] = word { Some(text) } else { None }
}

/// The name, whether it appends, and the start of the value.
fn assignment(word: &[Part]) -> Option<(&str, bool, &str)> {
    let Part::Text(text) = word.first()? else { return None };
    let (name, rest) = text.split_at(shell::name_length(text));
    let value = rest.strip_prefix("+=").or(rest.strip_prefix('=')).filter(|_| !name.is_empty())?;
    Some((name, rest.starts_with('+'), value))
}
