//! The envelope that every file starts with: magic, version, length, body, checksum.

use bytes::{Buf, BufMut};
use quorate_zab::Level;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::layout::NamedFile;
use crate::{Error, Result};

const PREFIX_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
const MAX_BODY_BYTES: usize = 16 << 20;

pub(crate) trait Record: Serialize + DeserializeOwned {
    const MAGIC: &[u8; 8];

    /// The version is the feature level that it takes to read the file.
    fn level(&self) -> Level {
        Level::FIRST
    }

    fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("records are plain data");
        let mut bytes = Self::MAGIC.to_vec();
        bytes.put_u32_le(self.level().0.into());
        bytes.put_u32_le(body.len() as u32);
        bytes.extend(body);
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes
    }

    /// The record at that offset, and the offset that follows it.
    fn read(file: &NamedFile, offset: u64) -> Result<(Self, u64)> {
        let prefix = file.read(offset, PREFIX_BYTES)?;
        let (magic, mut fields) = prefix.split_at(Self::MAGIC.len());
        let (version, length) = (fields.get_u32_le(), fields.get_u32_le() as usize);
        if magic != Self::MAGIC || length > MAX_BODY_BYTES {
            return Err(file.corrupt("its header is not quorate's"));
        }
        let bytes = file.read(offset, PREFIX_BYTES + length + CHECKSUM_BYTES)?;
        let (covered, mut checksum) = bytes.split_at(PREFIX_BYTES + length);
        // The checksum comes first, so that a flipped bit is not mistaken for a newer release's file.
        if crc32fast::hash(covered) != checksum.get_u32_le() {
            return Err(file.corrupt("its header fails its checksum"));
        }
        if version > Level::HIGHEST.0.into() {
            return Err(Error::Newer { path: file.path.clone(), version });
        }
        let record = postcard::from_bytes(&covered[PREFIX_BYTES..]).map_err(|error| file.corrupt(error))?;
        Ok((record, offset + bytes.len() as u64))
    }
}
