//! [`Zxid`], a position in the replicated log. ZAB assigns it, the tree stamps nodes with it, and the admin API
//! reports it.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An entry's place in history: its epoch in the high half, a counter in the low.
///
/// In JSON it is text such as `0x100000002`, as ZooKeeper prints it, since many JSON readers round large numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Zxid(pub u64);

/// One leader's term.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u32);

impl Zxid {
    /// The position of an empty history.
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn new(epoch: Epoch, counter: u32) -> Self {
        Self((epoch.0 as u64) << 32 | counter as u64)
    }

    pub const fn epoch(self) -> Epoch {
        Epoch((self.0 >> 32) as u32)
    }

    pub const fn counter(self) -> u32 {
        self.0 as u32
    }

    /// The next position in the same epoch.
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// Whether an entry with this zxid may stand directly after `previous`.
    pub fn may_follow(self, previous: Self) -> bool {
        if self.counter() == 0 { self.epoch() > previous.epoch() } else { self.0 - 1 == previous.0 }
    }
}

impl fmt::Display for Zxid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl fmt::Debug for Zxid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.0)
    }
}

impl fmt::Debug for Epoch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Zxid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_u64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Zxid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        let text = String::deserialize(deserializer)?;
        let number = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        number.map(Self).ok_or_else(|| de::Error::custom(format!("{text:?} is not a zxid; write it as 0x100000002")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_text_in_json_and_a_number_on_disk() {
        let zxid = Zxid::new(Epoch(1), 2);
        assert_eq!(serde_json::to_string(&zxid).unwrap(), r#""0x100000002""#);
        assert_eq!(serde_json::from_str::<Zxid>(r#""0x100000002""#).unwrap(), zxid);
        assert!(serde_json::from_str::<Zxid>(r#""12""#).is_err());

        let stored = postcard::to_stdvec(&zxid).unwrap();
        assert_eq!(stored, postcard::to_stdvec(&0x1_0000_0002_u64).unwrap());
        assert_eq!(postcard::from_bytes::<Zxid>(&stored).unwrap(), zxid);
    }
}
