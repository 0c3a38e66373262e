//! JSON as the AdminServer writes it: in Jackson's layout, and with lists that are never held whole.

use std::cell::RefCell;
use std::io::{self, Write};
use std::iter::{self, Peekable};

use serde::{Serialize, Serializer};

/// A list of what an iterator yields. It can be written once.
pub struct List<I>(RefCell<I>);

pub fn list<I: Iterator>(items: I) -> List<I> {
    List(items.into())
}

impl<I: Iterator<Item: Serialize>> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

/// An object with a list for each run of pairs that share a key. It can be written once.
pub struct Groups<I: Iterator>(RefCell<Peekable<I>>);

pub fn groups<I: Iterator>(pairs: I) -> Groups<I> {
    Groups(pairs.peekable().into())
}

impl<K: Serialize + Clone + PartialEq, V: Serialize, I: Iterator<Item = (K, V)>> Serialize for Groups<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(iter::from_fn(|| {
            let key = self.0.borrow_mut().peek()?.0.clone();
            let own = key.clone();
            let values = iter::from_fn(move || Some(self.0.borrow_mut().next_if(|(key, _)| *key == own)?.1));
            Some((key, list(values)))
        }))
    }
}

pub fn write(out: &mut impl Write, document: &impl Serialize) -> io::Result<()> {
    let mut lines = Lines { out, line: Vec::new() };
    serde_json::to_writer_pretty(&mut lines, document)?;
    lines.write_all(b"\n")
}

/// Scripts grep for `"error" : null`, with the space that Jackson writes before the colon. Every key starts a line,
/// and a quote within one is escaped.
struct Lines<W> {
    out: W,
    line: Vec<u8>,
}

impl<W: Write> Write for Lines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(part);
            if part.ends_with(b"\n") {
                if let Some(colon) = colon_after_key(&self.line) {
                    self.line.insert(colon, b' ');
                }
                self.out.write_all(&self.line)?;
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn colon_after_key(line: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(line).into_iter::<serde::de::IgnoredAny>();
    values.next()?.ok()?;
    Some(values.byte_offset()).filter(|&end| line.get(end) == Some(&b':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_become_lists_and_only_the_colon_after_a_key_gains_a_space() {
        let mut text = Vec::new();
        write(&mut text, &groups([("a\": b", "c\": d"), ("a\": b", "e"), ("f", "g")].into_iter())).unwrap();
        let lines = ["{", r#"  "a\": b" : ["#, r#"    "c\": d","#, r#"    "e""#, "  ],", r#"  "f" : ["#, r#"    "g""#];
        assert_eq!(String::from_utf8(text).unwrap(), lines.join("\n") + "\n  ]\n}\n");
    }
}
