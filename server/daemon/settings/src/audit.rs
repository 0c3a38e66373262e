//! The audit trail.

use std::path::PathBuf;

use crate::Error;
use crate::properties::Properties;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audit {
    pub format: AuditFormat,
    /// `None` is standard output.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditFormat {
    Json,
    Apache,
}

impl Audit {
    pub(crate) fn read(properties: &mut Properties) -> Result<Option<Self>, Error> {
        let implied = properties.flag("audit.enable", false)?.then_some(AuditFormat::Apache);
        let choices = [("off", None), ("json", Some(AuditFormat::Json)), ("apache", Some(AuditFormat::Apache))];
        let format = properties.choice("quorate.audit", &choices)?.unwrap_or(implied);
        let file = properties.take("quorate.audit.file");
        if let (None, Some(entry)) = (format, &file) {
            properties.warn(entry, "is ignored: there is no audit trail without quorate.audit or audit.enable");
        }
        Ok(format.map(|format| Self { format, file: file.map(|entry| entry.value.into()) }))
    }
}
