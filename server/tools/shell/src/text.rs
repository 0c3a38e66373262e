//! Makes untrusted bytes safe for a terminal.

use std::fmt::Write;

/// One line that shows every byte, and that no terminal takes for a command.
///
/// Text in any script stays as it is. A backslash is doubled, so two different inputs never look the same.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), &[])
}

/// As safe as [`printable`], for a document: its lines, tabs and backslashes stay as they are.
pub fn printable_lines(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), &['\n', '\t', '\\'])
}

/// Equivalent JSON with every invisible character escaped. JSON itself requires that only of the first 32 controls.
pub(crate) fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        if character == '\n' || is_visible(character) {
            shown.push(character);
        } else {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        }
    }
    shown
}

fn escape(bytes: &[u8], kept: &[char]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                _ if kept.contains(&character) => shown.push(character),
                '\\' | '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
                _ if is_visible(character) => shown.push(character),
                _ if character.is_ascii() => _ = write!(shown, "\\x{:02x}", u32::from(character)),
                _ => shown.extend(character.escape_unicode()),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// False for controls, and for the characters that hide or reorder the text around them.
fn is_visible(character: char) -> bool {
    // The standard library's table of printable characters is private. After the first character of a string, its
    // debug form escapes just those outside that table, and quotes and backslashes.
    matches!(character, ' '..='~') || String::from_iter([' ', character]).escape_debug().count() == 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_in_any_script_is_unchanged() {
        for text in ["/app/a b", "\"it's\"", "größe", "配置", "हिन्दी", "e\u{301}", "🔒"] {
            assert_eq!(printable(text), text);
        }
    }

    #[test]
    fn what_a_terminal_would_obey_is_escaped() {
        assert_eq!(printable("\x1b[2J\x07\r\n\t\x7f"), r"\x1b[2J\x07\r\n\t\x7f");
        assert_eq!(printable("\u{9b}\u{202e}\u{200b}\u{2028}"), r"\u{9b}\u{202e}\u{200b}\u{2028}");
        assert_eq!(printable(b"a\xff\x9b\0"), r"a\xff\x9b\x00");
    }

    #[test]
    fn a_document_keeps_its_shape() {
        assert_eq!(printable_lines("a\\b\n\tc\r\x1b"), "a\\b\n\tc\\r\\x1b");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!({"name": "\x7f\u{9b}\u{202e}\u{e0001}\n"});
        let shown = printable_json(&format!("{value:#}"));
        assert!(shown.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')), "{shown}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), value);
    }

    #[test]
    fn no_two_short_inputs_look_the_same() {
        let inputs = (0..=u16::MAX).map(|pair| pair.to_be_bytes().to_vec()).chain((0..=u8::MAX).map(|byte| vec![byte]));
        let shown: std::collections::HashSet<_> = inputs.map(printable).collect();
        assert_eq!(shown.len(), 65_536 + 256);
        assert!(!shown.iter().any(|line| line.contains(char::is_control)));
    }
}
