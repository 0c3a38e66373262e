//! The flags that name a place for backups, and a backup in it.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use quorate_zab::EnsembleId;

use crate::{Keys, Repository, Selection};

/// Only variables with these prefixes are passed to `object_store`, which would also read `TOKEN` or `ENDPOINT`.
const STORE_VARIABLES: [&str; 3] = ["AWS_", "GOOGLE_", "AZURE_"];

#[derive(Args)]
pub struct KeyFile {
    /// Encrypt and decrypt with the keys in this file, one to a line; the first encrypts
    #[arg(long, env = "QUORATE_ENCRYPTION_KEY_FILE", value_name = "FILE")]
    encryption_key_file: Option<PathBuf>,
    /// Also read objects that were written before there was a key
    #[arg(long)]
    allow_unencrypted: bool,
}

impl KeyFile {
    pub fn open(&self, location: &str) -> anyhow::Result<Repository> {
        let mut keys = match &self.encryption_key_file {
            Some(file) => {
                let read = || anyhow::Ok(Keys::parse(&std::fs::read_to_string(file)?)?);
                read().with_context(|| file.display().to_string())?
            }
            None => Keys::default(),
        };
        keys.allow_unencrypted = self.allow_unencrypted;
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let options = variables.filter(|(name, _)| STORE_VARIABLES.iter().any(|prefix| name.starts_with(prefix)));
        Ok(Repository::open(location, options, keys, tokio::runtime::Handle::current())?)
    }
}

#[derive(Args)]
pub struct Location {
    /// A directory, or an s3://, gs:// or az:// URL. The store's endpoint and credentials come from the environment
    #[arg(long, value_name = "LOCATION")]
    from: String,
    #[command(flatten)]
    keys: KeyFile,
}

impl Location {
    pub fn open(&self) -> anyhow::Result<Repository> {
        self.keys.open(&self.from)
    }
}

#[derive(Args)]
pub struct Filter {
    /// Only backups taken with this name
    #[arg(long)]
    name: Option<String>,
    /// Only backups of the ensemble with this id
    #[arg(long, value_name = "ID", value_parser = parse_ensemble)]
    ensemble: Option<EnsembleId>,
    /// Only this backup
    #[arg(long, value_name = "ID")]
    pub backup: Option<String>,
}

pub fn parse_ensemble(text: &str) -> anyhow::Result<EnsembleId> {
    u64::from_str_radix(text, 16).map(EnsembleId).context("an ensemble's id is 16 hexadecimal digits")
}

impl Filter {
    pub fn selection(&self) -> Selection {
        Selection { name: self.name.clone(), ensemble: self.ensemble, backup: self.backup.clone() }
    }
}
