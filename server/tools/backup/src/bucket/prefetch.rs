//! Downloads objects ahead of their reader, so that it does not wait out a request for each.

use std::collections::VecDeque;
use std::iter::Peekable;

use object_store::path::Path;
use tokio::task::JoinHandle;

use super::download::Download;
use super::{Bucket, unreadable};
use crate::{Error, Result};

const MAX_OBJECTS: usize = 32;
/// A larger object is fetched alone.
const MAX_BYTES: u64 = 16 << 20;

/// An object from a listing, and what its caller knows of it.
pub struct Wanted<T> {
    pub object: String,
    pub bytes: u64,
    pub tag: T,
}

/// Yields each object's bytes, in the order asked. They are `None` if it has been deleted since it was listed.
pub struct Prefetch<T, I: Iterator<Item = Wanted<T>>> {
    bucket: Bucket,
    wanted: Peekable<I>,
    started: VecDeque<(Wanted<T>, JoinHandle<Fetched>)>,
}

type Fetched = Result<Option<Vec<u8>>>;

impl Bucket {
    pub fn prefetch<T, I: Iterator<Item = Wanted<T>>>(&self, wanted: I) -> Prefetch<T, I> {
        Prefetch { bucket: self.clone(), wanted: wanted.peekable(), started: VecDeque::new() }
    }

    /// One whole object, or `None` if there is none.
    pub fn fetch(&self, object: &str) -> Fetched {
        self.runtime.block_on(fetch(self.clone(), object.to_owned()))
    }
}

async fn fetch(bucket: Bucket, object: String) -> Fetched {
    let whole = async { Download::start(bucket, Path::from(&*object)).await?.rest().await };
    match whole.await {
        Ok(bytes) => Ok(Some(bytes)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(cause) => Err(unreadable(&object, &cause)),
    }
}

impl<T, I: Iterator<Item = Wanted<T>>> Iterator for Prefetch<T, I> {
    type Item = (T, Fetched);

    fn next(&mut self) -> Option<Self::Item> {
        let mut bytes: u64 = self.started.iter().map(|(wanted, _)| wanted.bytes).sum();
        while self.started.len() < MAX_OBJECTS
            && let Some(next) = self.wanted.next_if(|next| self.started.is_empty() || bytes + next.bytes <= MAX_BYTES)
        {
            bytes += next.bytes;
            let task = self.bucket.runtime.spawn(fetch(self.bucket.clone(), next.object.clone()));
            self.started.push_back((next, task));
        }
        let (Wanted { object, tag, .. }, task) = self.started.pop_front()?;
        Some((tag, self.bucket.runtime.block_on(task).unwrap_or_else(|cause| Err(Error::read(&object, cause)))))
    }
}

impl<T, I: Iterator<Item = Wanted<T>>> Drop for Prefetch<T, I> {
    fn drop(&mut self) {
        self.started.iter().for_each(|(_, task)| task.abort());
    }
}
