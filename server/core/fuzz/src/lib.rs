//! What the fuzz targets share. Most of them mutate valid input, which reaches far deeper than random bytes do.

pub mod apache_leader;
mod samples;
mod single_member;

use std::collections::BTreeMap;
use std::path::PathBuf;

use arbitrary::Arbitrary;
use quorate_storage::{Disk, MemoryDisk};

pub use samples::{handshake, requests};
pub use single_member::SingleMember;

#[derive(Arbitrary, Debug)]
pub enum Edit {
    Set { at: u16, byte: u8 },
    Overwrite { at: u16, bytes: Vec<u8> },
    Insert { at: u16, bytes: Vec<u8> },
    Remove { at: u16, count: u8 },
}

impl Edit {
    pub fn apply(&self, target: &mut Vec<u8>) {
        let (at, removed, inserted) = match self {
            Self::Set { at, byte } => (at, 1, std::slice::from_ref(byte)),
            Self::Overwrite { at, bytes } => (at, bytes.len(), bytes.as_slice()),
            Self::Insert { at, bytes } => (at, 0, bytes.as_slice()),
            Self::Remove { at, count } => (at, usize::from(*count), &[][..]),
        };
        let start = usize::from(*at) % (target.len() + 1);
        target.splice(start..target.len().min(start + removed), inserted.iter().copied());
    }
}

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The files of a member that has served every sample request.
pub fn valid_files(with_snapshot: bool) -> Files {
    let disk = MemoryDisk::new(0);
    let mut member = SingleMember::open(&disk, 1).expect("an empty disk opens");
    member.serve(&[handshake(), requests().concat()].concat());
    if with_snapshot {
        member.take_snapshot();
    }
    disk.files()
}

/// Edits the files whose names start with `prefix`, and starts a member on them. It may refuse, but never panic.
pub fn start_on_damaged(files: &Files, prefix: &str, edits: &[Edit]) {
    let disk = MemoryDisk::new(0);
    for directory in ["/data", "/data/quorate"] {
        disk.create_directory(directory.as_ref()).unwrap();
    }
    let mut damaged = 0;
    for (path, bytes) in files {
        let mut bytes = bytes.clone();
        if path.file_name().unwrap().to_string_lossy().starts_with(prefix) {
            edits.iter().for_each(|edit| edit.apply(&mut bytes));
            damaged += 1;
        }
        disk.create(path).unwrap().write(0, &bytes).unwrap();
    }
    assert!(damaged > 0, "no file's name starts with {prefix}");
    let member = SingleMember::open(&disk, 2);
    assert!(member.is_some() || !edits.is_empty(), "valid files were refused");
}
