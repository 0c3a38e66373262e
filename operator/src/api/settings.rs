use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.minSessionTimeout) ? self.minSessionTimeout : 2 * self.tickTime) <= (has(self.maxSessionTimeout) ? self.maxSessionTimeout : 20 * self.tickTime)",
        "message": "minSessionTimeout (2 ticks unless set) must not exceed maxSessionTimeout (20 ticks unless set)",
    },
]))]
pub struct Settings {
    /// The length of a tick, in milliseconds.
    #[schemars(range(min = 100, max = 60_000))]
    pub tick_time: i32,
    /// The ticks that a follower that is catching up may make no progress.
    #[schemars(range(min = 1, max = 10_000))]
    pub init_limit: i32,
    /// The ticks that a follower may take to acknowledge a proposal.
    #[schemars(range(min = 1, max = 10_000))]
    pub sync_limit: i32,
    /// The connections that one member accepts from one address. 0 means no limit.
    #[schemars(range(min = 0))]
    pub max_client_cnxns: i32,
    /// The shortest session timeout that is granted, in milliseconds. Without it, 2 ticks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 200))]
    pub min_session_timeout: Option<i32>,
    /// The longest session timeout that is granted, in milliseconds. Without it, 20 ticks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 200))]
    pub max_session_timeout: Option<i32>,
    /// How long a leader may be silent before it is replaced, in milliseconds.
    #[schemars(range(min = 100, max = 60_000))]
    pub failure_timeout_ms: i32,
    /// The four-letter words that members answer, to anyone who reaches a client port. `*` means all.
    #[schemars(length(max = 32), inner(regex(pattern = r"^([a-z]{4}|\*)$")))]
    pub four_letter_words: Vec<String>,
    /// The form of the members' logs.
    pub log_format: LogFormat,
    /// Whether members write the audit trail, as JSON lines on standard output.
    pub audit: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tick_time: 2000,
            init_limit: 10,
            sync_limit: 5,
            max_client_cnxns: 1000,
            min_session_timeout: None,
            max_session_timeout: None,
            failure_timeout_ms: 1000,
            four_letter_words: ["ruok", "srvr", "stat", "mntr"].map(String::from).into(),
            log_format: LogFormat::Text,
            audit: true,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Autopurge {
    /// Whether members purge. If not, they purge only when space is short.
    pub enabled: bool,
    /// The snapshots that are kept, with the log since the oldest.
    #[schemars(range(min = 3))]
    pub snap_retain_count: i32,
    /// The hours between purges.
    #[schemars(range(min = 1, max = 8760))]
    pub purge_interval_hours: i32,
}

impl Default for Autopurge {
    fn default() -> Self {
        Self { enabled: true, snap_retain_count: 3, purge_interval_hours: 1 }
    }
}
