//! The flags that name a place for backups, and a backup in it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use quorate_cli::Members;
use quorate_zab::EnsembleId;

use super::live::LiveEnsemble;
use crate::{Keys, Repository, Selection, StoreOptions};

/// Only variables with these prefixes are passed to `object_store`, which would also read `TOKEN` or `ENDPOINT`.
/// The last is where Azure's container services offer a managed identity.
const STORE_VARIABLES: [&str; 4] = ["AWS_", "GOOGLE_", "AZURE_", "IDENTITY_ENDPOINT"];

#[derive(Args)]
pub struct StoreFlags {
    /// Encrypt and decrypt with the keys in this file, one to a line; the first encrypts
    #[arg(long, env = "QUORATE_ENCRYPTION_KEY_FILE", value_name = "FILE")]
    encryption_key_file: Option<PathBuf>,
    /// Also read objects that were written before there was a key
    #[arg(long)]
    allow_unencrypted: bool,
    /// Retry a request to an object store that has made no progress for this long
    #[arg(long, env = "QUORATE_STORE_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = parse_timeout)]
    store_timeout: Duration,
}

impl StoreFlags {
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
        let variables = variables.filter(|(name, _)| is_for_store(name)).collect();
        let options = StoreOptions { variables, stall_timeout: self.store_timeout };
        Ok(Repository::open(location, &options, keys, tokio::runtime::Handle::current())?)
    }
}

fn is_for_store(variable: &str) -> bool {
    STORE_VARIABLES.iter().any(|prefix| variable.starts_with(prefix))
}

fn parse_timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    ensure!((Duration::from_millis(100)..=Duration::from_secs(3_600)).contains(&timeout), "give from 100ms to 1h");
    Ok(timeout)
}

/// The ensemble to back up.
#[derive(Args)]
pub struct Origin {
    #[command(flatten)]
    pub members: Members,
    /// Archive under the ensemble's id XOR this, once its members have been restored from copies of their volumes
    #[arg(long, env = "QUORATE_TIMELINE", value_name = "HEX16", value_parser = parse_timeline)]
    timeline: Option<u64>,
}

impl Origin {
    pub fn open(&self) -> LiveEnsemble {
        LiveEnsemble::new(self.members.clone()).on_timeline(self.timeline.unwrap_or_default())
    }
}

fn parse_timeline(text: &str) -> anyhow::Result<u64> {
    let bytes = hex::FromHex::from_hex(text).ok();
    bytes.map(u64::from_be_bytes).context("a timeline is 16 hexadecimal digits, as from `openssl rand -hex 8`")
}

#[derive(Args)]
pub struct Location {
    /// A directory, or an s3://, gs:// or az:// URL. The store's endpoint and credentials come from the environment
    #[arg(long, value_name = "LOCATION")]
    from: String,
    #[command(flatten)]
    store: StoreFlags,
}

impl Location {
    pub fn open(&self) -> anyhow::Result<Repository> {
        self.store.open(&self.from)
    }
}

/// An archive that a command may read in place of the members.
#[derive(Args)]
pub struct Archive {
    /// Read the archive in this directory, or at this s3://, gs:// or az:// URL, and not the members' log
    #[arg(long, value_name = "LOCATION")]
    from: Option<String>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    owner: Owner,
}

impl Archive {
    pub fn open(&self) -> anyhow::Result<Option<(Repository, Selection)>> {
        match &self.from {
            Some(location) => Ok(Some((self.store.open(location)?, self.owner.selection()))),
            None => Ok(None),
        }
    }
}

#[derive(Args)]
pub struct Owner {
    /// Only backups taken with this name
    #[arg(long, requires = "from")]
    name: Option<String>,
    /// Only backups of the ensemble with this id
    #[arg(long, value_name = "ID", value_parser = parse_ensemble, requires = "from")]
    ensemble: Option<EnsembleId>,
}

impl Owner {
    pub fn selection(&self) -> Selection {
        Selection { name: self.name.clone(), ensemble: self.ensemble, ..Selection::default() }
    }
}

#[derive(Args)]
pub struct Filter {
    #[command(flatten)]
    owner: Owner,
    /// Only this backup
    #[arg(long, value_name = "ID")]
    pub backup: Option<String>,
}

pub fn parse_ensemble(text: &str) -> anyhow::Result<EnsembleId> {
    u64::from_str_radix(text, 16).map(EnsembleId).context("an ensemble's id is 16 hexadecimal digits")
}

impl Filter {
    pub fn selection(&self) -> Selection {
        Selection { backup: self.backup.clone(), ..self.owner.selection() }
    }
}

#[cfg(test)]
mod tests {
    use std::str::FromStr;

    use object_store::aws::AmazonS3ConfigKey;
    use object_store::azure::AzureConfigKey;
    use object_store::gcp::GoogleConfigKey;

    fn check<Key: FromStr>(variables: &str) {
        for name in variables.split_whitespace() {
            assert!(super::is_for_store(name) && name.to_lowercase().parse::<Key>().is_ok(), "{name}");
        }
    }

    #[test]
    fn the_variables_of_each_workload_identity_reach_its_store() {
        check::<AmazonS3ConfigKey>(
            "AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE AWS_REGION AWS_DEFAULT_REGION AWS_ENDPOINT_URL_STS
             AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        );
        check::<AzureConfigKey>(
            "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_FEDERATED_TOKEN_FILE AZURE_AUTHORITY_HOST IDENTITY_ENDPOINT
             AZURE_STORAGE_ACCOUNT_NAME AZURE_STORAGE_ENDPOINT AZURE_ALLOW_HTTP",
        );
        check::<GoogleConfigKey>("GOOGLE_APPLICATION_CREDENTIALS GOOGLE_SERVICE_ACCOUNT_KEY");
    }
}
