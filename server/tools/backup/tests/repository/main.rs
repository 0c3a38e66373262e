//! Backups of a tree that is changed by real transactions, kept in a directory.

mod forks;
mod redaction;
mod restores;
mod retention;
mod subtrees;
mod support;
