//! Backups of a tree that is changed by real transactions, kept in a directory.

mod compaction;
mod forks;
mod redaction;
mod restores;
mod retention;
mod scans;
mod subtrees;
mod support;
