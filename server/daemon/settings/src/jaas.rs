//! Java's login configuration: `Section { module flag option=value ...; ... };`.
//!
//! No message quotes the file, since any word in a mistyped one may be a password.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::path::Path;
use std::vec;

use crate::{Error, Place, Secret, printable};

#[derive(PartialEq)]
enum Token {
    Text(String),
    Punctuation(char),
}

#[derive(Default)]
pub(crate) struct Section {
    /// The `user_NAME` options.
    pub users: BTreeMap<String, Secret>,
    pub kerberos: Option<KerberosLogin>,
}

/// The options of a `Krb5LoginModule` that matter to a server. The others are about logging in to the KDC.
pub(crate) struct KerberosLogin {
    pub place: Place,
    pub keytab: Option<String>,
    pub principal: Option<String>,
}

/// `None` if there is no such section.
pub(crate) fn read_section(
    path: &Path,
    text: &str,
    section: &str,
    system_properties: &BTreeMap<String, String>,
) -> Result<Option<Section>, Error> {
    let mut parser = Parser { path, tokens: tokens(path, text)?.into_iter().peekable(), line: 1 };
    let mut ours = None;
    while parser.tokens.peek().is_some() {
        let is_ours = parser.text("a section's name")? == section;
        if is_ours && ours.replace(Section::default()).is_some() {
            return Err(parser.error(format!("a second {} section starts here; merge the two", printable(section))));
        }
        parser.expect('{')?;
        while !parser.accept('}') {
            let module = parser.text("a login module or }")?;
            let mut ours = ours.as_mut().filter(|_| is_ours);
            let is_kerberos = module.contains("Krb5");
            if let Some(ours) = ours.as_mut().filter(|_| is_kerberos) {
                let place = Place::Line(path.into(), parser.line);
                if ours.kerberos.replace(KerberosLogin { place, keytab: None, principal: None }).is_some() {
                    return Err(parser.error("a second Kerberos module starts here; keep one, with principal=\"*\""));
                }
            }
            let flag = parser.text("required")?.to_lowercase();
            if !matches!(flag.as_str(), "required" | "requisite" | "sufficient" | "optional") {
                return Err(parser.error("expected required after the login module"));
            }
            while !parser.accept(';') {
                let option = parser.text("an option, or ; after the last one")?;
                parser.expect('=')?;
                let value = parser.text("a value in quotes")?;
                let Some(Section { users, kerberos }) = ours.as_deref_mut() else { continue };
                // Apache takes no password beside Kerberos, so one left in that module has never been able to log in.
                if let Some(user) = option.strip_prefix("user_").filter(|_| !is_kerberos) {
                    let password = expand(&value, system_properties).ok_or_else(|| {
                        parser
                            .error("a password cites a ${property} that is not set; set it with -D in SERVER_JVMFLAGS")
                    })?;
                    users.insert(user.to_owned(), Secret::new(password));
                }
                let field = match (option.as_str(), kerberos) {
                    ("keyTab", Some(login)) if is_kerberos => &mut login.keytab,
                    ("principal", Some(login)) if is_kerberos => &mut login.principal,
                    _ => continue,
                };
                let unset =
                    "keyTab or principal cites a ${property} that is not set; set it with -D in SERVER_JVMFLAGS";
                *field = Some(expand(&value, system_properties).ok_or_else(|| parser.error(unset))?);
            }
        }
        parser.expect(';')?;
    }
    Ok(ours)
}

/// Replaces each `${name}` with that property.
fn expand(value: &str, system_properties: &BTreeMap<String, String>) -> Option<String> {
    let mut expanded = String::new();
    let mut rest = value;
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
    {
        expanded.extend([before, system_properties.get(name)?]);
        rest = after;
    }
    Some(expanded + rest)
}

struct Parser<'a> {
    path: &'a Path,
    tokens: Peekable<vec::IntoIter<(usize, Token)>>,
    line: usize,
}

impl Parser<'_> {
    fn error(&self, problem: impl Into<String>) -> Error {
        Place::Line(self.path.into(), self.line).error(problem)
    }

    fn next(&mut self) -> Option<Token> {
        let (line, token) = self.tokens.next()?;
        self.line = line;
        Some(token)
    }

    fn accept(&mut self, punctuation: char) -> bool {
        self.tokens.peek().is_some_and(|(_, token)| *token == Token::Punctuation(punctuation)) && self.next().is_some()
    }

    fn expect(&mut self, punctuation: char) -> Result<(), Error> {
        if self.accept(punctuation) { Ok(()) } else { Err(self.error(format!("expected {punctuation}"))) }
    }

    fn text(&mut self, expected: &str) -> Result<String, Error> {
        match self.next() {
            Some(Token::Text(text)) => Ok(text),
            _ => Err(self.error(format!("expected {expected}"))),
        }
    }
}

/// The tokens, each with its line.
fn tokens(path: &Path, text: &str) -> Result<Vec<(usize, Token)>, Error> {
    let is_punctuation = |c| matches!(c, '{' | '}' | ';' | '=');
    let mut tokens = Vec::new();
    let mut line = 1;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let error = |problem| Place::Line(path.into(), line).error(problem);
        let length = if first.is_whitespace() {
            first.len_utf8()
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").ok_or_else(|| error("a comment starts here and never ends; close it with */"))? + 4
        } else if rest.starts_with("//") || first == '#' {
            rest.find('\n').unwrap_or(rest.len())
        } else if is_punctuation(first) {
            tokens.push((line, Token::Punctuation(first)));
            1
        } else if matches!(first, '"' | '\'') {
            let (text, length) =
                quoted(rest, first).ok_or_else(|| error("a quote opens here; close it on this line"))?;
            if text.contains(char::REPLACEMENT_CHARACTER) {
                return Err(error("a value is not UTF-8; save the file as UTF-8"));
            }
            tokens.push((line, Token::Text(text)));
            length
        } else if matches!(first, '“' | '”' | '‘' | '’') {
            return Err(error("a typographic quote would become part of the value; write \" in its place"));
        } else {
            let length = rest.find(|c: char| c.is_whitespace() || is_punctuation(c) || c == '"').unwrap_or(rest.len());
            tokens.push((line, Token::Text(rest[..length].into())));
            length
        };
        line += rest[..length].matches('\n').count();
        rest = &rest[length..];
    }
    Ok(tokens)
}

/// The string that opens `text`, and its length there. The escapes are those of Java's `StreamTokenizer`.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut value = String::new();
    let mut chars = text.char_indices().skip(1).peekable();
    loop {
        let c = match chars.next()? {
            (index, c) if c == quote => return Some((value, index + 1)),
            (_, '\n') => return None,
            (_, '\\') => match chars.next()?.1 {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => {
                    let mut code = first.to_digit(8)?;
                    for _ in 0..if first <= '3' { 2 } else { 1 } {
                        let Some((_, digit)) = chars.next_if(|(_, c)| c.is_digit(8)) else { break };
                        code = code * 8 + digit.to_digit(8)?;
                    }
                    char::from_u32(code)?
                }
                other => other,
            },
            (_, c) => c,
        };
        value.push(c);
    }
}
