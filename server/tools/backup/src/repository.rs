//! Reads and writes the two kinds of object: streams, which [`envelope`] compresses and encrypts, and small JSON
//! records.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::bucket::Bucket;
use crate::{Error, Keys, Result, StoreOptions, envelope};

const RECORD_FORMAT: u32 = 1;
pub(crate) const MAX_RECORD_BYTES: u64 = 64 << 10;

/// Where backups and archived logs are kept. Each ensemble writes only below its own id.
#[derive(Clone)]
pub struct Repository {
    pub(crate) bucket: Bucket,
    pub(crate) keys: Keys,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

impl Repository {
    /// `location` is a directory, or an `s3://`, `gs://` or `az://` URL.
    pub fn open(location: &str, options: &StoreOptions, keys: Keys, runtime: Handle) -> Result<Self> {
        Ok(Self { bucket: Bucket::open(location, options, runtime)?, keys })
    }

    pub(crate) fn write_sealed(
        &self,
        object: &str,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.bucket.write(object, |out| envelope::seal(out, &self.keys, object, contents))
    }

    /// Returns a value only if the whole object passes its integrity checks.
    pub(crate) fn read_sealed<T, E: ToString>(
        &self,
        object: &str,
        contents: impl FnOnce(&mut dyn Read) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let mut input = envelope::open(self.bucket.read(object)?, &self.keys, object)
            .map_err(|cause| Error::read(object, cause))?;
        let value = contents(&mut input).map_err(|cause| Error::read(object, cause))?;
        io::copy(&mut input, &mut io::sink()).map_err(|cause| Error::read(object, cause))?;
        Ok(value)
    }

    pub(crate) fn write_record(&self, object: &str, record: &impl Serialize) -> Result<()> {
        let versioned = Versioned { format: RECORD_FORMAT, record };
        self.bucket.write(object, |out| Ok(serde_json::to_writer_pretty(out, &versioned)?))
    }

    pub(crate) fn read_record<T: DeserializeOwned>(&self, object: &str) -> Result<T> {
        parse_record(object, io::BufReader::new(self.bucket.read(object)?.take(MAX_RECORD_BYTES)))
    }
}

pub(crate) fn parse_record<T: DeserializeOwned>(object: &str, input: impl Read) -> Result<T> {
    let Versioned { format, record } = serde_json::from_reader(input).map_err(|cause| Error::read(object, cause))?;
    if format != RECORD_FORMAT {
        let cause = format!("it has format {format}, and this release reads only {RECORD_FORMAT}");
        return Err(Error::read(object, cause));
    }
    serde_json::from_value(record).map_err(|cause| Error::read(object, cause))
}
