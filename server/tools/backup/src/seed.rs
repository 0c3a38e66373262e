//! Writes a tree into an empty data directory, from which a new ensemble is then founded.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use quorate_disk::SystemDisk;
use quorate_storage::{Options, Store};
use quorate_tree::Tree;
use quorate_zab::{Checkpoint, DiskId, Epoch, Epochs, Zxid};

use crate::{Error, Result};

/// A server refuses a client that has seen a later zxid than its own. The old ensemble may have held elections
/// that no backup records, so the new one starts this many epochs later.
const EPOCH_MARGIN: u32 = 1_000;

/// Files that a new volume or a prepared member has, and that do not count as data.
const IGNORED_FILES: [&str; 3] = ["lost+found", "myid", "initialize"];
/// Present while we write, so that a retry may overwrite what a killed attempt left.
const UNFINISHED: &str = "restore-unfinished";

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Directory { path: path.to_owned(), cause }
}

fn contents(directory: &Path) -> Result<Vec<fs::DirEntry>> {
    let entries = match directory.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(at(directory))?,
    };
    Ok(entries.into_iter().filter(|entry| !IGNORED_FILES.iter().any(|name| entry.file_name() == *name)).collect())
}

/// Fails unless both directories are empty or absent, which is worth knowing before a long download.
pub(crate) fn check_empty(options: &Options) -> Result<()> {
    if options.data_directory.join(UNFINISHED).exists()
        && Store::last_configuration(Arc::new(SystemDisk), options)?.is_none()
    {
        return Ok(());
    }
    for directory in [&options.data_directory, &options.log_directory] {
        if let Some(entry) = contents(directory)?.iter().find(|entry| entry.path() != options.log_directory) {
            return Err(Error::Occupied {
                directory: directory.clone(),
                entry: entry.file_name().display().to_string(),
            });
        }
    }
    Ok(())
}

/// Returns the zxid that the tree now stands at.
pub fn seed(options: &Options, tree: &Tree, latest: Epoch) -> Result<Zxid> {
    check_empty(options)?;
    let marker = options.data_directory.join(UNFINISHED);
    fs::create_dir_all(&options.data_directory)
        .and_then(|()| fs::write(&marker, ""))
        .map_err(at(&options.data_directory))?;

    let epoch = Epoch(latest.0.saturating_add(EPOCH_MARGIN));
    // Members seeded with different trees must get different zxids, so that the founder's tree replaces the others.
    let counter = (tree.digest() >> 33) as u32;
    let checkpoint = Checkpoint { zxid: Zxid::new(epoch, counter), configuration: None };
    let epochs = Epochs { accepted: epoch, current: epoch, ..Epochs::default() };
    let store = Store::open(Arc::new(SystemDisk), options, DiskId(rand::random()))?.finish()?;
    store.replace(&checkpoint, epochs, |out| tree.snapshot().encode(out))?;
    fs::remove_file(&marker).map_err(at(&marker))?;
    Ok(checkpoint.zxid)
}
