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
    pub async fn start(bucket: Bucket, path: Path) -> object_store::Result<Self> {
        let found = bucket.store.get(&path).await?;
        let (meta, body) = (found.meta.clone(), found.into_stream());
        Ok(Self { bucket, path, meta, body, chunk: Bytes::new(), received: 0, resumed_at: 0 })
    }

    pub async fn rest(mut self) -> object_store::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while self.received < self.meta.size {
            bytes.extend_from_slice(&self.next_chunk().await?);
        }
        Ok(bytes)
    }

    /// There must be more to receive.
    async fn next_chunk(&mut self) -> object_store::Result<Bytes> {
        loop {
            match self.body.next().await {
                Some(Ok(chunk)) => {
                    self.received += chunk.len() as u64;
                    return Ok(chunk);
                }
                Some(Err(_)) if self.received > self.resumed_at => self.resume().await?,
                Some(Err(error)) => return Err(error),
                None => {
                    let source = io::Error::from(io::ErrorKind::UnexpectedEof).into();
                    return Err(object_store::Error::Generic { store: "download", source });
                }
            }
        }
    }

    async fn resume(&mut self) -> object_store::Result<()> {
        let (range, if_match) = (Some(GetRange::Offset(self.received)), self.meta.e_tag.clone());
        let rest = self.bucket.store.get_opts(&self.path, GetOptions { range, if_match, ..GetOptions::default() });
        (self.body, self.resumed_at) = (rest.await?.into_stream(), self.received);
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.received < self.meta.size {
            self.chunk = self.bucket.runtime.clone().block_on(self.next_chunk()).map_err(io::Error::other)?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
