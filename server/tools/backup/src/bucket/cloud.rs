//! Makes the client for an `s3://`, `gs://` or `az://` location.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, ObjectStoreScheme, RetryConfig};
use tokio::runtime::Handle;
use url::Url;

use super::s3::S3Connector;
use super::transport::Connector;
use super::{Bucket, StoreOptions};

const RETRIES: usize = 5;

impl StoreOptions {
    fn configure<B, K: FromStr>(&self, builder: B, with_config: impl Fn(B, K, String) -> B) -> B {
        let known = self.variables.iter().filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
        known.fold(builder, |builder, (key, value)| with_config(builder, key, value.clone()))
    }

    /// Bounded by count alone. A time limit would deny a slow transfer its first retry.
    fn retry(&self) -> RetryConfig {
        let (init_backoff, max_backoff) = (self.stall_timeout / 60, self.stall_timeout / 2);
        let backoff = BackoffConfig { init_backoff, max_backoff, base: 3.0 };
        RetryConfig { backoff, max_retries: RETRIES, retry_timeout: Duration::MAX }
    }
}

pub fn open(location: &str, options: &StoreOptions, runtime: Handle) -> anyhow::Result<Bucket> {
    let url = Url::parse(location)?;
    let (scheme, prefix) = ObjectStoreScheme::parse(&url)?;
    let (connector, retry) = (Connector { stall_timeout: options.stall_timeout }, options.retry());
    let (store, without_bulk_delete): (Box<dyn ObjectStore>, Option<Box<dyn ObjectStore>>) = match scheme {
        ObjectStoreScheme::AmazonS3 => {
            let builder = options.configure(AmazonS3Builder::new(), AmazonS3Builder::with_config);
            let builder = builder.with_url(location).with_retry(retry).with_http_connector(connector);
            let credentials = builder.clone().build()?.credentials().clone();
            let builder = builder.with_credentials(credentials.clone());
            let builder = builder.with_http_connector(S3Connector { connector, credentials });
            (Box::new(builder.clone().build()?), Some(Box::new(builder.with_disable_bulk_delete(true).build()?)))
        }
        ObjectStoreScheme::GoogleCloudStorage => {
            let builder = options.configure(GoogleCloudStorageBuilder::new(), GoogleCloudStorageBuilder::with_config);
            (Box::new(builder.with_url(location).with_retry(retry).with_http_connector(connector).build()?), None)
        }
        ObjectStoreScheme::MicrosoftAzure => {
            let builder = options.configure(MicrosoftAzureBuilder::new(), MicrosoftAzureBuilder::with_config);
            let is_in_url = url.scheme() == "https" || !url.username().is_empty();
            ensure!(
                is_in_url || builder.get_config_value(&AzureConfigKey::AccountName).is_some_and(|it| !it.is_empty()),
                "it names only a container; set AZURE_STORAGE_ACCOUNT_NAME to the storage account"
            );
            (Box::new(builder.with_url(location).with_retry(retry).with_http_connector(connector).build()?), None)
        }
        _ => bail!("give a directory, or an s3://, gs:// or az:// URL"),
    };
    let prefixed = |store| Arc::new(PrefixStore::new(store, prefix.clone())) as Arc<dyn ObjectStore>;
    Ok(Bucket { store: prefixed(store), without_bulk_delete: without_bulk_delete.map(prefixed), runtime })
}
