//! The part of each node whose length varies: its kind, name and data, in one run of bytes.
//!
//! The run is the owner or the TTL if there is one, the name, and the data. A short run lives in a
//! cell. A long one has an allocation of its own, which replies can share.

use std::sync::Arc;

use quorate_wire::SessionId;

use super::cells::{self, Address, Cells};
use super::node::NodeId;
use super::slab::Slab;
use crate::footprint::of_allocation;
use crate::txn::Kind;

/// The size of an owner or a TTL.
const DETAIL_BYTES: usize = size_of::<i64>();

/// The node's kind, and whether its data is null.
#[derive(Clone, Copy)]
pub(super) struct Flags(u16);

impl Flags {
    const BITS: u32 = 3;
    const PERSISTENT: u16 = 0;
    const CONTAINER: u16 = 1;
    const EPHEMERAL: u16 = Self::HAS_DETAIL;
    const TTL: u16 = Self::HAS_DETAIL | 1;
    const HAS_DETAIL: u16 = 2;
    const NULL_DATA: u16 = 4;

    fn of(kind: Kind) -> (Self, Option<i64>) {
        match kind {
            Kind::Persistent => (Self(Self::PERSISTENT), None),
            Kind::Container => (Self(Self::CONTAINER), None),
            Kind::Ephemeral(owner) => (Self(Self::EPHEMERAL), Some(owner.0)),
            Kind::Ttl { ttl_ms } => (Self(Self::TTL), Some(ttl_ms)),
        }
    }

    fn with_data(self, data: Option<&[u8]>) -> Self {
        Self(self.0 & !Self::NULL_DATA | if data.is_none() { Self::NULL_DATA } else { 0 })
    }

    fn detail_length(self) -> usize {
        if self.0 & Self::HAS_DETAIL == 0 { 0 } else { DETAIL_BYTES }
    }
}

/// A short run's length and its flags, in two bytes so that a slot fits in 64.
#[derive(Clone, Copy)]
pub(super) struct LengthAndFlags(u16);

const _: () = assert!(cells::MAX_LENGTH < 1 << (u16::BITS - Flags::BITS));

impl LengthAndFlags {
    fn new(length: usize, flags: Flags) -> Self {
        Self((length as u16) << Flags::BITS | flags.0)
    }

    fn length(self) -> usize {
        (self.0 >> Flags::BITS).into()
    }

    fn flags(self) -> Flags {
        Flags(self.0 % (1 << Flags::BITS))
    }
}

/// Where a node's run is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Cell { address: Address, packed: LengthAndFlags, name_length: u8 },
    Long { id: u32, flags: Flags },
}

#[derive(Clone)]
struct Long {
    bytes: Arc<[u8]>,
    name_length: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    bytes: &'a [u8],
    flags: Flags,
    pub name_length: usize,
}

impl<'a> Run<'a> {
    #[inline]
    fn data_offset(self) -> usize {
        self.flags.detail_length() + self.name_length
    }

    #[inline]
    pub fn name(self) -> &'a [u8] {
        &self.bytes[self.flags.detail_length()..self.data_offset()]
    }

    #[inline]
    pub fn data(self) -> Option<&'a [u8]> {
        (self.flags.0 & Flags::NULL_DATA == 0).then(|| &self.bytes[self.data_offset()..])
    }

    #[inline]
    pub fn data_length(self) -> usize {
        self.bytes.len() - self.data_offset()
    }

    #[inline]
    pub fn name_and_data(self) -> &'a [u8] {
        &self.bytes[self.flags.detail_length()..]
    }
}

/// The memory that a node's run takes.
pub(crate) fn content_footprint(kind: Kind, name_length: usize, data_length: usize) -> usize {
    footprint(name_length, Flags::of(kind).0.detail_length() + name_length + data_length)
}

fn footprint(name_length: usize, length: usize) -> usize {
    if length <= cells::MAX_LENGTH && name_length <= u8::MAX.into() {
        cells::footprint(length)
    } else {
        // An `Arc` begins with two counts.
        size_of::<Long>() + of_allocation(2 * size_of::<usize>() + length)
    }
}

/// A node's run has moved to another cell.
pub(super) struct Moved {
    pub node: NodeId,
    pub to: Address,
}

pub(super) struct Contents {
    cells: Cells,
    long: Slab<Long>,
    footprint: usize,
    /// Of all the long runs that were ever dropped while a snapshot or a reply still held them.
    dropped_bytes: u64,
    scratch: Vec<u8>,
}

impl Contents {
    pub fn new() -> Self {
        Self { cells: Cells::new(), long: Slab::new(), footprint: 0, dropped_bytes: 0, scratch: Vec::new() }
    }

    /// A copy that is only for reading.
    pub fn share(&self) -> Self {
        Self { cells: self.cells.share(), long: self.long.share(), scratch: Vec::new(), ..*self }
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    pub fn vacant_bytes(&self) -> usize {
        self.long.vacant_bytes()
    }

    pub fn copied_bytes(&self) -> u64 {
        self.dropped_bytes + self.cells.copied_bytes() + self.long.copied_bytes()
    }

    #[inline(always)]
    pub fn get(&self, place: Place) -> Run<'_> {
        match place {
            Place::Cell { address, packed, name_length } => {
                let bytes = self.cells.get(address, packed.length());
                Run { bytes, flags: packed.flags(), name_length: name_length.into() }
            }
            Place::Long { id, flags } => {
                let long = &self.long[id];
                Run { bytes: &long.bytes, flags, name_length: long.name_length }
            }
        }
    }

    #[inline(always)]
    pub fn kind(&self, place: Place) -> Kind {
        let flags = match place {
            Place::Cell { packed, .. } => packed.flags(),
            Place::Long { flags, .. } => flags,
        };
        match flags.0 & !Flags::NULL_DATA {
            Flags::PERSISTENT => Kind::Persistent,
            Flags::CONTAINER => Kind::Container,
            Flags::EPHEMERAL => Kind::Ephemeral(SessionId(self.detail(place))),
            _ => Kind::Ttl { ttl_ms: self.detail(place) },
        }
    }

    fn detail(&self, place: Place) -> i64 {
        i64::from_le_bytes(*self.get(place).bytes.first_chunk().expect("the flags announce it"))
    }

    /// A long run, and where its data starts.
    pub fn shared(&self, place: Place) -> Option<(usize, Arc<[u8]>)> {
        let Place::Long { id, .. } = place else { return None };
        Some((self.get(place).data_offset(), self.long[id].bytes.clone()))
    }

    pub fn insert(&mut self, node: NodeId, kind: Kind, name: &[u8], data: Option<&[u8]>) -> Place {
        let (flags, detail) = Flags::of(kind);
        self.scratch.clear();
        self.scratch.extend(detail.into_iter().flat_map(i64::to_le_bytes));
        self.scratch.extend_from_slice(name);
        self.insert_after_scratch(node, flags.with_data(data), name.len(), data.unwrap_or_default())
    }

    /// Stores the start of a run, which is in `scratch`, and this data.
    fn insert_after_scratch(&mut self, node: NodeId, flags: Flags, name_length: usize, data: &[u8]) -> Place {
        let (offset, length) = (self.scratch.len(), self.scratch.len() + data.len());
        self.footprint += footprint(name_length, length);
        if let Ok(name_length) = name_length.try_into()
            && let Some((address, run)) = self.cells.insert(node, length)
        {
            run[..offset].copy_from_slice(&self.scratch);
            run[offset..].copy_from_slice(data);
            return Place::Cell { address, packed: LengthAndFlags::new(length, flags), name_length };
        }
        self.scratch.extend_from_slice(data);
        Place::Long { id: self.long.insert(Long { bytes: self.scratch.as_slice().into(), name_length }), flags }
    }

    /// Returns the new place. What has moved is never this node.
    pub fn set_data(&mut self, node: NodeId, place: Place, data: Option<&[u8]>) -> (Place, Option<Moved>) {
        let run = self.get(place);
        let (offset, name_length, old_length) = (run.data_offset(), run.name_length, run.bytes.len());
        let (flags, data) = (run.flags.with_data(data), data.unwrap_or_default());
        let length = offset + data.len();
        self.scratch.clear();
        match place {
            Place::Cell { address, name_length, .. } if cells::are_same_size(length, old_length) => {
                self.cells.get_mut(address, length)[offset..].copy_from_slice(data);
                return (Place::Cell { address, packed: LengthAndFlags::new(length, flags), name_length }, None);
            }
            Place::Cell { address, .. } => self.scratch.extend_from_slice(self.cells.get(address, offset)),
            Place::Long { id, .. } => {
                let bytes = &mut self.long[id].bytes;
                if let Some(run) = Arc::get_mut(bytes).filter(|_| length == old_length) {
                    run[offset..].copy_from_slice(data);
                    return (Place::Long { id, flags }, None);
                }
                self.scratch.extend_from_slice(&bytes[..offset]);
            }
        }
        let moved = self.release(place, name_length, old_length);
        (self.insert_after_scratch(node, flags, name_length, data), moved)
    }

    pub fn remove(&mut self, place: Place) -> Option<Moved> {
        let run = self.get(place);
        self.release(place, run.name_length, run.bytes.len())
    }

    fn release(&mut self, place: Place, name_length: usize, length: usize) -> Option<Moved> {
        self.footprint -= footprint(name_length, length);
        match place {
            Place::Cell { address, .. } => self.cells.remove(address, length).map(|node| Moved { node, to: address }),
            Place::Long { id, .. } => {
                if Arc::strong_count(&self.long.remove(id).bytes) > 1 {
                    self.dropped_bytes += length as u64;
                }
                None
            }
        }
    }
}
