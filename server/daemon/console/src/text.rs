//! Users' names and values, cut to a size that a page can carry.

use serde::Serialize;

/// A name can be as long as a request. Longer paths than this would not fit in a link either.
pub const MAX_PATH_BYTES: usize = 4096;

pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

/// The start of a node's data.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    bytes: usize,
    shown_bytes: usize,
    #[serde(flatten)]
    encoding: Encoding,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Encoding {
    Text(String),
    Hex(String),
}

impl Data {
    pub fn new(data: &[u8], max_bytes: usize) -> Self {
        let start = &data[..data.len().min(max_bytes)];
        let text = match str::from_utf8(start) {
            // The cut fell inside a character.
            Err(error) if error.error_len().is_none() && start.len() < data.len() => {
                str::from_utf8(&start[..error.valid_up_to()]).ok()
            }
            text => text.ok(),
        };
        match text.filter(|text| !text.contains(|c: char| c.is_control() && !c.is_ascii_whitespace())) {
            Some(text) => {
                Self { bytes: data.len(), shown_bytes: text.len(), encoding: Encoding::Text(text.to_owned()) }
            }
            None => Self { bytes: data.len(), shown_bytes: start.len(), encoding: Encoding::Hex(hex::encode(start)) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_inside_a_character_leaves_text() {
        assert_eq!(
            Data::new("aé".as_bytes(), 2),
            Data { bytes: 3, shown_bytes: 1, encoding: Encoding::Text("a".into()) }
        );
        assert_eq!(clip("aé", 2), "a…");
    }

    #[test]
    fn control_characters_and_broken_utf8_are_binary() {
        assert_eq!(Data::new(b"a\0", 8).encoding, Encoding::Hex("6100".into()));
        assert_eq!(Data::new(b"a\xc3", 8).encoding, Encoding::Hex("61c3".into()));
        assert_eq!(Data::new(b"a\r\n\t", 8).encoding, Encoding::Text("a\r\n\t".into()));
    }
}
