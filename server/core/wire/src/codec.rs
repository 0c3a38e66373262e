//! Framing, and the primitives that every record is made of.

use std::borrow::Cow;

/// The default of `jute.maxbuffer`.
pub const DEFAULT_MAX_FRAME_BYTES: usize = 0xf_ffff;

const NULL_LENGTH: i32 = -1;

/// The bytes do not hold the record that was expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record is cut short or holds an impossible value")]
pub struct Malformed;

/// A frame's length is negative or over the limit, so the stream cannot be followed any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame of {length} bytes is outside the limit of 0 to {max_bytes}")]
pub struct BadLength {
    pub length: i32,
    pub max_bytes: usize,
}

/// One message, and the input that follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub body: &'a [u8],
    pub rest: &'a [u8],
}

/// Cuts the first frame off `input`, or returns `None` until all of it has arrived.
#[inline]
pub fn split_frame(input: &[u8], max_bytes: usize) -> Result<Option<Frame<'_>>, BadLength> {
    let Some((prefix, after)) = input.split_first_chunk() else { return Ok(None) };
    let length = i32::from_be_bytes(*prefix);
    match usize::try_from(length) {
        Ok(bytes) if bytes <= max_bytes => Ok(after.split_at_checked(bytes).map(|(body, rest)| Frame { body, rest })),
        _ => Err(BadLength { length, max_bytes }),
    }
}

/// Reads jute, ZooKeeper's serialisation, from the front of a slice.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn bool(&mut self) -> Result<bool, Malformed> {
        self.array().map(|[byte]| byte != 0)
    }

    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    fn length(&mut self) -> Result<Option<usize>, Malformed> {
        match self.int()? {
            NULL_LENGTH => Ok(None),
            length => usize::try_from(length).map(Some).map_err(|_| Malformed),
        }
    }

    pub fn buffer(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let Some(length) = self.length()? else { return Ok(None) };
        let (bytes, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(Some(bytes))
    }

    /// Invalid UTF-8 becomes U+FFFD, as in Java. No valid path holds that, so it can never name a node.
    pub fn nullable_text(&mut self) -> Result<Option<Cow<'a, str>>, Malformed> {
        Ok(self.buffer()?.map(String::from_utf8_lossy))
    }

    pub fn text(&mut self) -> Result<Cow<'a, str>, Malformed> {
        self.nullable_text()?.ok_or(Malformed)
    }

    /// kazoo sends every empty string as null.
    pub fn text_or_empty(&mut self) -> Result<Cow<'a, str>, Malformed> {
        Ok(self.nullable_text()?.unwrap_or_default())
    }

    /// Text from a server, which never sends invalid UTF-8.
    pub fn str(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.buffer()?.ok_or(Malformed)?).map_err(|_| Malformed)
    }

    /// The count is never trusted for an allocation: the vector grows only as items are really decoded.
    pub fn nullable_vector<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Option<Vec<T>>, Malformed> {
        self.length()?.map(|count| (0..count).map(|_| item(self)).collect()).transpose()
    }

    pub fn vector<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
        self.nullable_vector(item)?.ok_or(Malformed)
    }

    /// The operation of the next entry in a multi, or `None` at its end.
    pub fn multi_header(&mut self) -> Result<Option<i32>, Malformed> {
        Ok(self.multi_header_with_error()?.map(|(op, _)| op))
    }

    pub(crate) fn multi_header_with_error(&mut self) -> Result<Option<(i32, i32)>, Malformed> {
        let (op, done, error) = (self.int()?, self.bool()?, self.int()?);
        Ok((!done).then_some((op, error)))
    }
}

/// Appends jute.
pub struct Encoder<'a>(pub &'a mut Vec<u8>);

/// Appends one frame holding whatever `body` writes.
#[inline]
pub(crate) fn frame(out: &mut Vec<u8>, body: impl FnOnce(&mut Encoder<'_>)) {
    let prefix = out.len();
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    body(&mut Encoder(out));
    let length = wire_length(out.len() - start);
    out[prefix..start].copy_from_slice(&length.to_be_bytes());
}

/// A reply past 2 GiB cannot be expressed. Every client refuses the largest length, and drops the connection.
fn wire_length(length: usize) -> i32 {
    i32::try_from(length).unwrap_or(i32::MAX)
}

impl Encoder<'_> {
    #[inline]
    pub fn int(&mut self, value: i32) -> &mut Self {
        self.0.extend_from_slice(&value.to_be_bytes());
        self
    }

    #[inline]
    pub fn long(&mut self, value: i64) -> &mut Self {
        self.0.extend_from_slice(&value.to_be_bytes());
        self
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.byte(value.into())
    }

    pub fn byte(&mut self, value: u8) -> &mut Self {
        self.0.push(value);
        self
    }

    pub fn buffer(&mut self, value: Option<&[u8]>) -> &mut Self {
        let Some(bytes) = value else { return self.int(NULL_LENGTH) };
        self.int(wire_length(bytes.len())).0.extend_from_slice(bytes);
        self
    }

    pub fn text(&mut self, value: &str) -> &mut Self {
        self.buffer(Some(value.as_bytes()))
    }

    pub fn nullable_text(&mut self, value: Option<&str>) -> &mut Self {
        self.buffer(value.map(str::as_bytes))
    }

    pub fn vector<T>(&mut self, items: &[T], item: impl for<'e> Fn(&'e mut Self, &T) -> &'e mut Self) -> &mut Self {
        self.int(wire_length(items.len()));
        for value in items {
            item(self, value);
        }
        self
    }

    pub fn texts(&mut self, items: &[impl AsRef<str>]) -> &mut Self {
        self.vector(items, |out, text| out.text(text.as_ref()))
    }

    pub fn multi_header(&mut self, op: i32, error: i32) -> &mut Self {
        self.int(op).bool(false).int(error)
    }

    pub fn multi_end(&mut self) -> &mut Self {
        self.int(-1).bool(true).int(-1)
    }
}

/// Declares an enum whose variants travel as fixed numbers.
macro_rules! numbered {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn code(self) -> i32 {
                self as i32
            }

            pub const fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use numbered;
