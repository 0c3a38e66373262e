//! Where ZooKeeper keeps its files, and how it names them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Error, at, damaged};

pub(crate) const VERSION_DIRECTORY: &str = "version-2";

/// People point at either `dataDir` or the `version-2` inside it.
pub(crate) fn directory(given: &Path) -> PathBuf {
    let inner = given.join(VERSION_DIRECTORY);
    if inner.is_dir() { inner } else { given.to_owned() }
}

pub(crate) fn id_file(given: &Path) -> PathBuf {
    if given.ends_with(VERSION_DIRECTORY) { given.with_file_name("myid") } else { given.join("myid") }
}

/// What a file such as `myid` holds, if it exists.
pub(crate) fn number(path: &Path) -> Result<Option<u64>, Error> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.map_err(at(path))?,
    };
    let line = text.lines().next().unwrap_or_default();
    line.trim().parse().map(Some).map_err(|_| at(path)(damaged("it does not hold a number")))
}

/// The files named `KIND.HEXZXID`, perhaps with a suffix of compression, in order of zxid.
pub(crate) fn list(directory: &Path, kind: &str) -> Result<Vec<(u64, PathBuf)>, Error> {
    let mut files = Vec::new();
    for entry in directory.read_dir().map_err(at(directory))? {
        let entry = entry.map_err(at(directory))?;
        let name = entry.file_name();
        let parts: Vec<&str> = name.to_str().unwrap_or_default().split('.').collect();
        if let [found, zxid] | [found, zxid, "gz" | "snappy"] = parts[..]
            && found == kind
            && let Ok(zxid) = u64::from_str_radix(zxid, 16)
        {
            files.push((zxid, entry.path()));
        }
    }
    files.sort();
    Ok(files)
}
