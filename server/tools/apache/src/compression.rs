//! Opens a snapshot as its suffix says: plain, `.gz` or `.snappy`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use crate::error::damaged;
use crate::jute::ReadJute;

const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// snappy-java writes blocks of 32 KiB. The bound keeps a damaged length from claiming gigabytes.
const MAX_BLOCK_BYTES: usize = 16 << 20;

pub(crate) fn open(path: &Path) -> io::Result<BufReader<Box<dyn Read>>> {
    let file = File::open(path)?;
    Ok(BufReader::new(match path.extension().and_then(|suffix| suffix.to_str()) {
        Some("gz") => Box::new(flate2::read::GzDecoder::new(file)),
        Some("snappy") => Box::new(SnappyJava::new(BufReader::new(file))?),
        _ => Box::new(file),
    }))
}

/// snappy-java's own stream, which is not the standard framing: a header, then raw blocks with their lengths.
struct SnappyJava<R> {
    input: R,
    block: Cursor<Vec<u8>>,
}

impl<R: BufRead> SnappyJava<R> {
    fn new(mut input: R) -> io::Result<Self> {
        let mut header = [0; 16];
        input.read_exact(&mut header)?;
        if !header.starts_with(SNAPPY_MAGIC) {
            return Err(damaged("it is not a snappy stream"));
        }
        Ok(Self { input, block: Cursor::default() })
    }
}

impl<R: BufRead> Read for SnappyJava<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.input.fill_buf()?.is_empty() {
            let compressed = self.input.buffer()?.unwrap_or_default();
            if snap::raw::decompress_len(&compressed)? > MAX_BLOCK_BYTES {
                return Err(damaged("a snappy block is implausibly large"));
            }
            self.block = Cursor::new(snap::raw::Decoder::new().decompress_vec(&compressed)?);
        }
        self.block.read(buffer)
    }
}
