//! A directory or an object store, behind blocking calls. An object appears whole or not at all.

use std::io::{self, Read, Write};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use crate::{Error, Result};

/// Parts of 10 MiB each, which bounds an upload's memory.
const PARTS_IN_FLIGHT: usize = 2;

#[derive(Clone)]
pub(crate) struct Bucket {
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
}

impl Bucket {
    pub fn open(location: &str, options: impl IntoIterator<Item = (String, String)>, runtime: Handle) -> Result<Self> {
        let unusable = |cause: &dyn ToString| Error::Location { location: location.into(), cause: cause.to_string() };
        let directory = location.strip_prefix("file://").or((!location.contains("://")).then_some(location));
        let store: Arc<dyn ObjectStore> = if let Some(directory) = directory {
            let absolute = std::path::absolute(directory).map_err(|cause| unusable(&cause))?;
            let absolute = absolute.canonicalize().unwrap_or(absolute);
            let prefix = Path::from_absolute_path(absolute).map_err(|cause| unusable(&cause))?;
            Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true), prefix))
        } else {
            let url = Url::parse(location).map_err(|cause| unusable(&cause))?;
            let (store, prefix) = object_store::parse_url_opts(&url, options).map_err(|cause| unusable(&cause))?;
            Arc::new(PrefixStore::new(store, prefix))
        };
        Ok(Self { store, runtime })
    }

    /// Nothing appears unless `contents` succeeds.
    pub fn write(&self, object: &str, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let upload = BufWriter::new(self.store.clone(), Path::from(object)).with_max_concurrency(PARTS_IN_FLIGHT);
        let mut out = SyncIoBridge::new_with_handle(upload, self.runtime.clone());
        let outcome = match contents(&mut out) {
            Ok(()) => out.shutdown(),
            Err(cause) => {
                // A failure to abort is ignored: the cause matters more, and leftover parts never become an object.
                let _ = self.runtime.block_on(out.into_inner().abort());
                Err(cause)
            }
        };
        outcome.map_err(|cause| Error::Write { object: object.to_owned(), cause })
    }

    pub fn read(&self, object: &str) -> Result<impl Read + use<>> {
        let found = self.runtime.block_on(self.store.get(&Path::from(object)));
        let chunks = found.map_err(|cause| Error::read(object, cause))?.into_stream().map_err(io::Error::other);
        Ok(SyncIoBridge::new_with_handle(StreamReader::new(chunks), self.runtime.clone()))
    }

    /// The names of the folders at the top.
    pub fn folders(&self) -> Result<Vec<String>> {
        let listing = self.runtime.block_on(self.store.list_with_delimiter(None))?;
        Ok(listing.common_prefixes.into_iter().map(String::from).collect())
    }

    pub fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self.runtime.block_on(self.store.list(Some(&Path::from(folder))).try_collect())?)
    }

    pub fn delete(&self, objects: Vec<String>) -> Result<()> {
        let paths = stream::iter(objects).map(|object| Ok(Path::from(object))).boxed();
        let mut outcomes = self.store.delete_stream(paths);
        while let Some(outcome) = self.runtime.block_on(outcomes.next()) {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
