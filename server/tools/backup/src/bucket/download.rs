//! Reads one object, for as long as that makes progress.
//!
//! `object_store` resumes a broken body, but counts its retries over the whole object. Here the count starts again
//! whenever bytes have arrived.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStoreExt};

use super::Bucket;

pub struct Download {
    bucket: Bucket,
    path: Path,
    meta: ObjectMeta,
    body: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    received: u64,
    /// Where `body` began.
    resumed_at: u64,
}

impl Download {
    pub fn start(bucket: Bucket, path: Path) -> object_store::Result<Self> {
        let found = bucket.runtime.block_on(bucket.store.get(&path))?;
        let (meta, body) = (found.meta.clone(), found.into_stream());
        Ok(Self { bucket, path, meta, body, chunk: Bytes::new(), received: 0, resumed_at: 0 })
    }

    fn resume(&mut self) -> object_store::Result<()> {
        let (range, if_match) = (Some(GetRange::Offset(self.received)), self.meta.e_tag.clone());
        let rest = self.bucket.store.get_opts(&self.path, GetOptions { range, if_match, ..GetOptions::default() });
        (self.body, self.resumed_at) = (self.bucket.runtime.block_on(rest)?.into_stream(), self.received);
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.received < self.meta.size {
            match self.bucket.runtime.block_on(self.body.next()) {
                Some(Ok(chunk)) => (self.received, self.chunk) = (self.received + chunk.len() as u64, chunk),
                Some(Err(_)) if self.received > self.resumed_at => self.resume().map_err(io::Error::other)?,
                Some(Err(error)) => return Err(io::Error::other(error)),
                None => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
