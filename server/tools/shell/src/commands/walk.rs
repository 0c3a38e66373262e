//! Visits a subtree, parents first and siblings by name, and requests the next znodes' listings in advance.

use futures_util::future::BoxFuture;
use zookeeper_client::{Error, Stat};

use super::errors::Operation;
use super::{IN_FLIGHT, Session, path};

pub struct Visit {
    pub path: String,
    /// The start is at 0.
    pub depth: usize,
    pub is_last_sibling: bool,
    /// Absent if the znode may not be read.
    pub stat: Option<Stat>,
}

pub struct Walk<'a> {
    session: &'a Session,
    max_depth: usize,
    /// A stack: the next to visit is last.
    waiting: Vec<(Visit, Option<Listing>)>,
}

type Listing = BoxFuture<'static, Result<(Vec<String>, Stat), Error>>;

impl<'a> Walk<'a> {
    pub(super) fn new(session: &'a Session, start: &str, max_depth: usize) -> Self {
        let start = Visit { path: start.to_owned(), depth: 0, is_last_sibling: true, stat: None };
        Self { session, max_depth, waiting: vec![(start, None)] }
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<Visit>> {
        loop {
            for (visit, listing) in self.waiting.iter_mut().rev().take(IN_FLIGHT) {
                listing.get_or_insert_with(|| Box::pin(self.session.client.get_children(&visit.path)));
            }
            let Some((visit, Some(listing))) = self.waiting.pop() else { return Ok(None) };
            match listing.await {
                Ok((names, stat)) => {
                    if visit.depth < self.max_depth {
                        self.descend(&visit, names);
                    }
                    return Ok(Some(Visit { stat: Some(stat), ..visit }));
                }
                // It was deleted after its parent was listed.
                Err(Error::NoNode) if visit.depth > 0 => {}
                Err(Error::NoAuth) if visit.depth > 0 => return Ok(Some(visit)),
                Err(error) => return Err(self.session.explain(Operation::Read, &visit.path, error)),
            }
        }
    }

    fn descend(&mut self, parent: &Visit, mut names: Vec<String>) {
        names.sort_unstable();
        self.waiting.extend(names.iter().rev().enumerate().map(|(from_end, name)| {
            let path = path::join(&parent.path, name);
            (Visit { path, depth: parent.depth + 1, is_last_sibling: from_end == 0, stat: None }, None)
        }));
    }
}
