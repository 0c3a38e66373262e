//! How an object's contents are stored: a header, then one checksummed zstd frame, which may be encrypted in chunks.

use std::io::{self, Cursor, Read, Write};

use ring::aead::{Aad, LessSafeKey, MAX_TAG_LEN, Nonce};

use crate::Keys;

const MAGIC: &[u8; 8] = b"QUORARCH";
const VERSION: u8 = 1;
const SALT_BYTES: usize = 32;
/// Only the last chunk is shorter, so truncation at a chunk's end is detected.
const CHUNK_BYTES: usize = 64 << 10;
const COMPRESSION_LEVEL: i32 = 1;

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// Chunk 0 is empty and only proves the key, which tells a wrong key from a damaged object.
fn nonce(chunk: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&chunk.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

pub(crate) fn seal(
    out: &mut dyn Write,
    keys: &Keys,
    object: &str,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let salt: [u8; SALT_BYTES] = rand::random();
    let cipher = keys.ciphers(&salt, object).next();
    out.write_all(MAGIC)?;
    out.write_all(&[VERSION, cipher.is_some().into()])?;
    let Some(cipher) = cipher else { return compress(out, contents) };
    out.write_all(&salt)?;
    let mut sealer = Sealer { out, cipher, number: 0, chunk: Vec::new() };
    sealer.end_chunk()?;
    compress(&mut sealer, contents)?;
    sealer.end_chunk()
}

fn compress(out: &mut dyn Write, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(out, COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    contents(&mut encoder)?;
    encoder.finish().map(drop)
}

/// The contents are verified only once they have been read to their end.
pub(crate) fn open(mut input: impl Read + 'static, keys: &Keys, object: &str) -> io::Result<Box<dyn Read>> {
    let mut header = [0; MAGIC.len() + 2];
    input.read_exact(&mut header)?;
    let [magic @ .., version, encrypted] = header;
    if magic != *MAGIC {
        return Err(invalid("it is not an object of quorate's"));
    }
    if version != VERSION {
        return Err(invalid(format!("it has format {version}, and this release reads only {VERSION}")));
    }
    match encrypted {
        0 if keys.is_empty() || keys.allow_unencrypted => return Ok(Box::new(zstd::Decoder::new(input)?)),
        0 => return Err(invalid("it is not encrypted, though a key was given; allow that only if you expect it")),
        1 if keys.is_empty() => return Err(invalid("it is encrypted, and no key was given")),
        1 => {}
        _ => return Err(invalid("its header is damaged")),
    }
    let (mut salt, mut proof) = ([0; SALT_BYTES], [0; MAX_TAG_LEN]);
    input.read_exact(&mut salt)?;
    input.read_exact(&mut proof)?;
    let mut ciphers = keys.ciphers(&salt, object);
    let cipher = ciphers.find(|cipher| cipher.open_in_place(nonce(0), Aad::empty(), &mut { proof }).is_ok());
    let cipher = cipher.ok_or_else(|| invalid("the key is wrong, or the object was renamed or its header altered"))?;
    let opener = Opener { input, cipher, number: 0, chunk: Cursor::default(), ended: false };
    Ok(Box::new(zstd::Decoder::new(opener)?))
}

struct Sealer<'a> {
    out: &'a mut dyn Write,
    cipher: LessSafeKey,
    number: u64,
    chunk: Vec<u8>,
}

impl Sealer<'_> {
    fn end_chunk(&mut self) -> io::Result<()> {
        let sealed = self.cipher.seal_in_place_append_tag(nonce(self.number), Aad::empty(), &mut self.chunk);
        sealed.expect("a chunk is within the cipher's limit");
        self.number += 1;
        self.out.write_all(&self.chunk)?;
        self.chunk.clear();
        Ok(())
    }
}

impl Write for Sealer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..length]);
        if self.chunk.len() == CHUNK_BYTES {
            self.end_chunk()?;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Opener<R> {
    input: R,
    cipher: LessSafeKey,
    number: u64,
    chunk: Cursor<Vec<u8>>,
    ended: bool,
}

impl<R: Read> Read for Opener<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.ended {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES + MAX_TAG_LEN);
            self.input.by_ref().take((CHUNK_BYTES + MAX_TAG_LEN) as u64).read_to_end(&mut chunk)?;
            self.number += 1;
            let opened = self.cipher.open_in_place(nonce(self.number), Aad::empty(), &mut chunk);
            let length = opened.map_err(|_| invalid("it is truncated or altered"))?.len();
            chunk.truncate(length);
            (self.chunk, self.ended) = (Cursor::new(chunk), length < CHUNK_BYTES);
        }
        self.chunk.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngCore, SeedableRng};

    use super::*;

    const OLD: &str = "an old key that is quite long enough";
    const NEW: &str = "a new key that is also long enough!";

    fn keys(text: &str) -> Keys {
        Keys::parse(text).unwrap()
    }

    fn sealed(keys: &Keys, contents: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        seal(&mut bytes, keys, "name", |out| out.write_all(contents)).unwrap();
        bytes
    }

    fn opened(keys: &Keys, object: &str, bytes: &[u8]) -> Result<Vec<u8>, String> {
        let mut contents = Vec::new();
        let outcome =
            open(Cursor::new(bytes.to_vec()), keys, object).and_then(|mut input| input.read_to_end(&mut contents));
        outcome.map(|_| contents).map_err(|error| error.to_string())
    }

    fn noise(length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        rand::rngs::StdRng::seed_from_u64(1).fill_bytes(&mut bytes);
        bytes
    }

    #[test]
    fn contents_come_back_at_every_length_around_a_chunks_end() {
        for length in [0, 3 * CHUNK_BYTES].into_iter().chain(CHUNK_BYTES - 24..CHUNK_BYTES) {
            let (keys, contents) = (keys(NEW), noise(length));
            assert_eq!(opened(&keys, "name", &sealed(&keys, &contents)).unwrap(), contents);
        }
    }

    #[test]
    fn no_cut_and_no_altered_byte_yields_other_contents() {
        for keys in [Keys::default(), keys(NEW)] {
            let (contents, bytes) = (noise(200), sealed(&keys, &noise(200)));
            for index in 0..bytes.len() {
                assert!(opened(&keys, "name", &bytes[..index]).is_err(), "cut at {index}");
                let mut altered = bytes.clone();
                altered[index] ^= 1;
                assert!(opened(&keys, "name", &altered).map_or(true, |found| found == contents), "altered at {index}");
            }
        }
    }

    #[test]
    fn each_mistake_with_keys_is_named() {
        let bytes = sealed(&keys(OLD), b"secret");
        assert!(opened(&keys(NEW), "name", &bytes).unwrap_err().starts_with("the key is wrong"));
        assert!(opened(&keys(OLD), "other", &bytes).unwrap_err().contains("renamed"));
        assert!(opened(&Keys::default(), "name", &bytes).unwrap_err().contains("no key was given"));
        assert!(opened(&keys(NEW), "name", &sealed(&Keys::default(), b"")).unwrap_err().contains("not encrypted"));
        assert_eq!(opened(&keys(&format!("\u{feff}{NEW}\r\n\r\n {OLD} \r\n")), "name", &bytes).unwrap(), b"secret");
    }
}
