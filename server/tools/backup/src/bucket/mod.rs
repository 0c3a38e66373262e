//! A directory or an object store, behind blocking calls. An object appears whole or not at all.

mod cloud;
mod download;
mod prefetch;
mod s3;
mod transport;

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore};
use tokio::runtime::Handle;
use tokio_util::io::SyncIoBridge;

use self::download::Download;
pub(crate) use self::prefetch::Wanted;
use crate::{Error, Result};

/// Parts of 10 MiB each, which bounds an upload's memory.
const PARTS_IN_FLIGHT: usize = 2;

/// How to reach an object store. A directory needs none of it.
#[derive(Clone)]
pub struct StoreOptions {
    /// `object_store`'s options, under the names of its environment variables. Others are ignored.
    pub variables: Vec<(String, String)>,
    /// A request that makes no progress for this long is tried again.
    pub stall_timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// The same store, deleting one object with each request. Not every S3 store can delete in bulk.
    without_bulk_delete: Option<Arc<dyn ObjectStore>>,
    runtime: Handle,
}

impl Bucket {
    pub fn open(location: &str, options: &StoreOptions, runtime: Handle) -> Result<Self> {
        let unusable = |cause: &dyn ToString| Error::Location { location: location.into(), cause: cause.to_string() };
        let Some(directory) = location.strip_prefix("file://").or((!location.contains("://")).then_some(location))
        else {
            return cloud::open(location, options, runtime).map_err(|cause| unusable(&cause));
        };
        let absolute = std::path::absolute(directory).map_err(|cause| unusable(&cause))?;
        let absolute = absolute.canonicalize().unwrap_or(absolute);
        let prefix = Path::from_absolute_path(absolute).map_err(|cause| unusable(&cause))?;
        let files = LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true);
        Ok(Self { store: Arc::new(PrefixStore::new(files, prefix)), without_bulk_delete: None, runtime })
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
        let download = self.runtime.block_on(Download::start(self.clone(), Path::from(object)));
        download.map_err(|cause| unreadable(object, &cause))
    }

    /// The names of the folders at the top.
    pub fn folders(&self) -> Result<Vec<String>> {
        let listing = self.runtime.block_on(self.store.list_with_delimiter(None))?;
        Ok(listing.common_prefixes.into_iter().map(String::from).collect())
    }

    /// Holds one page of names at a time. They come in any order, and are no snapshot of one moment.
    pub fn list(&self, folder: &str, mut visit: impl FnMut(ObjectMeta)) -> Result<()> {
        self.runtime.block_on(async {
            let mut objects = self.store.list(Some(&Path::from(folder)));
            while let Some(object) = objects.try_next().await? {
                visit(object);
            }
            Ok(())
        })
    }

    pub fn delete(&self, objects: Vec<String>) -> Result<()> {
        match (self.delete_from(&self.store, objects.clone()), &self.without_bulk_delete) {
            (Err(_), Some(store)) => self.delete_from(store, objects),
            (outcome, _) => outcome,
        }
    }

    fn delete_from(&self, store: &dyn ObjectStore, objects: Vec<String>) -> Result<()> {
        let paths = stream::iter(objects).map(|object| Ok(Path::from(object))).boxed();
        let mut outcomes = store.delete_stream(paths);
        while let Some(outcome) = self.runtime.block_on(outcomes.next()) {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn unreadable(object: &str, cause: &object_store::Error) -> Error {
    let cause = cause.to_string();
    let is_offline = ["InvalidObjectState", "BlobArchived"].iter().any(|code| cause.contains(code));
    let hint = "it is in an archive storage tier; bring it back with the store's own tools first: ";
    Error::read(object, format!("{}{cause}", if is_offline { hint } else { "" }))
}
