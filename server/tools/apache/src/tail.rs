//! The end of one member's log, as it is.

use crate::error::{Error, at};
use crate::files;
use crate::log::{Log, record};
use crate::replay::Source;

/// The records that follow the one with this zxid, each without its checksum and length.
pub fn records_after(source: Source<'_>, after: u64) -> Result<Vec<Vec<u8>>, Error> {
    let logs = files::list(&files::directory(source.log.unwrap_or(source.data)), "log")?;
    let first = logs.partition_point(|(first, _)| *first <= after).saturating_sub(1);
    let (mut records, mut is_found) = (Vec::new(), false);
    for (_, path) in &logs[first..] {
        let mut log = Log::open(path).map_err(at(path))?;
        while let Some(payload) = log.next_payload().map_err(at(path))? {
            let zxid = record(&payload).map_err(at(path))?.zxid;
            is_found |= zxid == after;
            records.extend(Some(payload).filter(|_| zxid > after));
        }
    }
    if is_found { Ok(records) } else { Err(Error::NotInLog { directory: source.data.to_owned(), zxid: after }) }
}
