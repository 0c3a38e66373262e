//! `exam`, the four-letter word by which quorate gives a superuser a whole [`Sample`].
//!
//! The other words carry no credential, so those that show sessions and paths are usually turned off. This one is
//! followed by a [`Request`] as one line of JSON, and gets an [`Answer`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Sample;

pub const WORD: &str = "exam";
pub const VERSION: u32 = 1;
pub const MAX_REQUEST_BYTES: u64 = 4096;
/// Listing more would hold up a member's writes for too long.
pub const MAX_LISTED_WATCHES: usize = 100_000;
/// The longest that a member watches itself for one caller of the admin API, while the others wait.
pub const MAX_MEMBER_WINDOW: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub version: u32,
    /// `user:password`
    pub credential: String,
    pub with_watches: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    #[serde(rename = "look")]
    Sample(Sample),
    NotServing,
    Refused(String),
}
