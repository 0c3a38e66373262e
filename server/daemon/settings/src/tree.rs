//! Kinds of node, quotas and the cleanup of containers.

use std::time::Duration;

use crate::Error;
use crate::properties::{MAX_INT, Properties};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    /// `extendedTypesEnabled`: whether TTL nodes may be created.
    pub extended_types: bool,
    pub enforce_quota: bool,
    pub container_check_interval: Duration,
    pub container_max_per_minute: u32,
    /// The age at which a container that never had a child is deleted, if ever.
    pub container_max_never_used: Option<Duration>,
}

impl Tree {
    pub(crate) fn read(properties: &mut Properties) -> Result<Self, Error> {
        Ok(Self {
            extended_types: properties.flag("extendedTypesEnabled", false)?,
            enforce_quota: properties.flag("enforceQuota", false)?,
            container_check_interval: properties
                .millis("znode.container.checkIntervalMs", 1)?
                .unwrap_or(Duration::from_mins(1)),
            container_max_per_minute: properties.number("znode.container.maxPerMinute", 1..=MAX_INT)?.unwrap_or(10_000),
            container_max_never_used: properties
                .millis("znode.container.maxNeverUsedIntervalMs", 0)?
                .filter(|age| !age.is_zero()),
        })
    }
}
