//! Backups. `policy` keeps a cluster's archiver running and asks for each scheduled backup and drill by making a
//! CoordinationBackup; `controller` runs those, whoever made them.

pub mod controller;
mod lineage;
pub mod policy;
