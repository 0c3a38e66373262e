//! ZooKeeper's serialisation on streams, with the running checksum that seals a snapshot.

use std::io::{self, Read, Write};

use adler2::Adler32;
use byteorder::{BE, ReadBytesExt, WriteBytesExt};
use quorate_wire::{Acl, Perms};

use crate::error::damaged;

/// The version of both of ZooKeeper's file formats, from 3.4 to 3.9.
const FILE_VERSION: i32 = 2;

pub(crate) trait ReadJute: Read {
    fn int(&mut self) -> io::Result<i32> {
        self.read_i32::<BE>()
    }

    fn long(&mut self) -> io::Result<i64> {
        self.read_i64::<BE>()
    }

    fn zxid(&mut self) -> io::Result<u64> {
        self.read_u64::<BE>()
    }

    /// The length is not trusted for an allocation.
    fn buffer(&mut self) -> io::Result<Option<Vec<u8>>> {
        let length = match self.int()? {
            -1 => return Ok(None),
            length => usize::try_from(length).map_err(|_| damaged("a length is negative"))?,
        };
        let mut bytes = Vec::with_capacity(length.min(1 << 20));
        if self.take(length as u64).read_to_end(&mut bytes)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Some(bytes))
    }

    /// Null reads as empty.
    fn text(&mut self) -> io::Result<String> {
        String::from_utf8(self.buffer()?.unwrap_or_default()).map_err(|_| damaged("a text is not UTF-8"))
    }

    fn vector<T>(&mut self, mut item: impl FnMut(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.int()?).map(|_| item(self)).collect()
    }

    fn acl(&mut self) -> io::Result<Vec<Acl>> {
        self.vector(|input| Ok(Acl { perms: Perms(input.int()?), scheme: input.text()?, id: input.text()? }))
    }

    fn file_header(&mut self, magic: [u8; 4]) -> io::Result<()> {
        let (found, version, _database) = (self.int()?, self.int()?, self.long()?);
        if found.to_be_bytes() != magic {
            return Err(damaged("it does not begin as ZooKeeper's files do"));
        }
        if version != FILE_VERSION {
            return Err(damaged(format!("it has format {version}, and only format {FILE_VERSION} is known")));
        }
        Ok(())
    }
}

impl<R: Read + ?Sized> ReadJute for R {}

pub(crate) trait WriteJute: Write {
    fn int(&mut self, value: i32) -> io::Result<()> {
        self.write_i32::<BE>(value)
    }

    fn long(&mut self, value: i64) -> io::Result<()> {
        self.write_i64::<BE>(value)
    }

    fn length(&mut self, length: usize) -> io::Result<()> {
        self.int(length.try_into().map_err(io::Error::other)?)
    }

    fn buffer(&mut self, value: Option<&[u8]>) -> io::Result<()> {
        let Some(bytes) = value else { return self.int(-1) };
        self.length(bytes.len())?;
        self.write_all(bytes)
    }

    fn text(&mut self, value: &str) -> io::Result<()> {
        self.buffer(Some(value.as_bytes()))
    }

    fn acl(&mut self, acl: &[Acl]) -> io::Result<()> {
        self.length(acl.len())?;
        acl.iter().try_for_each(|entry| {
            self.int(entry.perms.0)?;
            self.text(&entry.scheme)?;
            self.text(&entry.id)
        })
    }

    fn file_header(&mut self, magic: [u8; 4]) -> io::Result<()> {
        self.write_all(&magic)?;
        self.int(FILE_VERSION)?;
        self.long(-1)
    }
}

impl<W: Write + ?Sized> WriteJute for W {}

/// A stream, and the Adler-32 of all that has passed through it.
pub(crate) struct Sealed<S> {
    pub stream: S,
    checksum: Adler32,
}

impl<S> Sealed<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, checksum: Adler32::new() }
    }
}

impl<R: Read> Sealed<R> {
    pub fn check_seal(&mut self) -> io::Result<()> {
        let checksum = i64::from(self.checksum.checksum());
        if self.long()? == checksum && self.text()? == "/" { Ok(()) } else { Err(damaged("it fails its checksum")) }
    }
}

impl<W: Write> Sealed<W> {
    pub fn seal(&mut self) -> io::Result<()> {
        self.long(self.checksum.checksum().into())?;
        self.text("/")
    }
}

impl<R: Read> Read for Sealed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.checksum.write_slice(&buffer[..length]);
        Ok(length)
    }
}

impl<W: Write> Write for Sealed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.stream.write(bytes)?;
        self.checksum.write_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
