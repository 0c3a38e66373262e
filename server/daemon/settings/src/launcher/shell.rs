//! The syntax of a shell script, down to commands, words and what those expand.
//!
//! No message quotes the file, since any word in it may be a password.

const MAX_NESTING: usize = 32;

/// A line number, and what is wrong there.
pub(super) type SyntaxError = (usize, &'static str);

pub(super) type Word = Vec<Part>;

#[derive(Clone)]
pub(super) enum Part {
    Text(String),
    Variable(String),
    /// `${name:-word}`, `${name:=word}` or `${name:+word}`. Without the colon, an empty variable counts as set.
    Choice {
        name: String,
        operator: char,
        colon: bool,
        word: Word,
    },
    /// What only running something could tell.
    Computed,
}

pub(super) struct Command<'a> {
    pub line: usize,
    pub source: &'a str,
    pub words: Vec<Word>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// A new line, `;` or `&`.
    Plain,
    /// `&&`, `||` or `|`, after which the next command may not run, or runs in a shell of its own.
    Chained,
    Open,
    Close,
}

pub(super) fn commands(text: &str) -> Result<Vec<Command<'_>>, SyntaxError> {
    let mut parser = Parser { rest: text, line: 1, nesting: 0 };
    let mut commands = Vec::new();
    while !parser.rest.is_empty() {
        commands.push(parser.command()?);
    }
    Ok(commands)
}

/// The length of the variable's name that starts `text`.
pub(super) fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        self.line += usize::from(c == '\n');
        Some(c)
    }

    fn accept(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        self.line += text.matches('\n').count();
        true
    }

    fn name(&mut self) -> &'a str {
        let name;
        (name, self.rest) = self.rest.split_at(name_length(self.rest));
        name
    }

    fn command(&mut self) -> Result<Command<'a>, SyntaxError> {
        let (line, start) = (self.line, self.rest);
        let (mut words, mut length) = (Vec::new(), 0);
        let end = loop {
            if self.accept(" ") || self.accept("\t") || self.accept("\\\n") {
                continue;
            } else if self.rest.starts_with('#') {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            } else if self.accept("&&") || self.accept("||") || self.accept("|") {
                break End::Chained;
            } else if self.accept("(") {
                break End::Open;
            } else if self.accept(")") {
                break End::Close;
            } else if self.rest.is_empty() || self.accept("\n") || self.accept(";") || self.accept("&") {
                break End::Plain;
            } else {
                words.push(self.word()?);
                length = start.len() - self.rest.len();
            }
        };
        Ok(Command { line, source: &start[..length], words, end })
    }

    fn word(&mut self) -> Result<Word, SyntaxError> {
        let mut word = Word::new();
        let name = self.name();
        push_text(&mut word, name);
        let is_assignment = !name.is_empty()
            && ["=", "+="].into_iter().any(|mark| {
                let is_there = self.accept(mark);
                push_text(&mut word, if is_there { mark } else { "" });
                is_there
            });
        if (is_assignment || name.is_empty()) && self.accept("~/") {
            word.extend([Part::Variable("HOME".into()), Part::Text("/".into())]);
        } else if is_assignment && self.accept("(") {
            word.push(self.skip_to('(', ')')?);
        }
        while !self.rest.is_empty() && !self.rest.starts_with([' ', '\t', '\n', ';', '&', '|', '(', ')']) {
            if self.accept("<<") {
                return Err((self.line, "a here-document starts here, which quorate cannot read; remove it"));
            } else if self.accept(">&") {
                push_text(&mut word, ">&");
            } else {
                self.part(&mut word, false)?;
            }
        }
        Ok(word)
    }

    /// Reads one character, quotation or expansion.
    fn part(&mut self, word: &mut Word, in_quotes: bool) -> Result<(), SyntaxError> {
        let line = self.line;
        let unclosed = (line, "a quote opens here and never closes");
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err((line, "expansions are nested too deeply here"));
        }
        match self.next().ok_or(unclosed)? {
            '\\' if self.accept("\n") => {}
            '\\' if in_quotes && !self.rest.starts_with(['$', '`', '"', '\\']) => push_text(word, "\\"),
            '\\' => push_char(word, self.next().unwrap_or('\\')),
            '\'' if !in_quotes => {
                while !self.accept("'") {
                    push_char(word, self.next().ok_or(unclosed)?);
                }
            }
            '"' => {
                while !self.accept("\"") {
                    if self.rest.is_empty() {
                        return Err(unclosed);
                    }
                    self.part(word, true)?;
                }
            }
            '`' => word.push(self.skip_escaped('`').ok_or(unclosed)?),
            '$' if !in_quotes && self.accept("'") => word.push(self.skip_escaped('\'').ok_or(unclosed)?),
            '$' => word.push(self.expansion(in_quotes)?),
            c => push_char(word, c),
        }
        self.nesting -= 1;
        Ok(())
    }

    /// What follows a `$`.
    fn expansion(&mut self, in_quotes: bool) -> Result<Part, SyntaxError> {
        if self.accept("(") {
            return self.skip_to('(', ')');
        }
        if !self.accept("{") {
            return Ok(match self.name() {
                "" if self.rest.starts_with(|c: char| c.is_ascii_digit() || "@*#?$!-".contains(c)) => {
                    self.next();
                    Part::Computed
                }
                "" => Part::Text("$".into()),
                name => Part::Variable(name.into()),
            });
        }
        let (line, name) = (self.line, self.name().to_owned());
        if !name.is_empty() && self.accept("}") {
            return Ok(Part::Variable(name));
        }
        let colon = self.accept(":");
        let operator = self.rest.chars().next().filter(|c| !name.is_empty() && "-=+".contains(*c));
        let Some(operator) = operator else { return self.skip_to('{', '}') };
        self.next();
        let mut word = Word::new();
        while !self.accept("}") {
            if self.rest.is_empty() {
                return Err((line, "a bracket opens here and never closes"));
            }
            self.part(&mut word, in_quotes)?;
        }
        Ok(Part::Choice { name, operator, colon, word })
    }

    /// Passes the bracket that closes the one just read.
    fn skip_to(&mut self, open: char, close: char) -> Result<Part, SyntaxError> {
        let (line, mut depth) = (self.line, 1_usize);
        while depth > 0 {
            let c = self.rest.chars().next().ok_or((line, "a bracket opens here and never closes"))?;
            depth = depth + usize::from(c == open) - usize::from(c == close);
            self.part(&mut Word::new(), false)?;
        }
        Ok(Part::Computed)
    }

    fn skip_escaped(&mut self, quote: char) -> Option<Part> {
        loop {
            match self.next()? {
                '\\' => _ = self.next(),
                c if c == quote => return Some(Part::Computed),
                _ => {}
            }
        }
    }
}

fn push_char(word: &mut Word, c: char) {
    push_text(word, c.encode_utf8(&mut [0; 4]));
}

fn push_text(word: &mut Word, text: &str) {
    match word.last_mut() {
        Some(Part::Text(last)) => last.push_str(text),
        _ if text.is_empty() => {}
        _ => word.push(Part::Text(text.into())),
    }
}
