//! Short strings of bytes, packed into pages by length.
//!
//! An allocation for each would add a pointer, a reference count and the allocator's rounding, which together come to
//! half of a typical value. The cells of one size are kept without gaps, so deletes leave no fragments behind.

use super::node::NodeId;
use super::pages::Pages;
use crate::footprint::{ALIGNMENT_SLACK, of_allocation};

const PAGE_ALLOCATION: usize = 8 << 10;
/// The rest is the page's reference count, and the allocator's slack.
const PAGE_BYTES: usize = PAGE_ALLOCATION - size_of::<usize>() - ALIGNMENT_SLACK;
/// A cell's size is a multiple of this.
const UNIT: usize = 8;
/// A cell begins with the id of its node, which must be told when the cell moves.
const OWNER_BYTES: usize = size_of::<NodeId>();
/// With fewer than seven cells, a page would waste as much as the allocator does.
const MAX_CELL_BYTES: usize = PAGE_BYTES / 7 / UNIT * UNIT;
pub(super) const MAX_LENGTH: usize = MAX_CELL_BYTES - OWNER_BYTES;
const UNITS_PER_PAGE: u32 = (PAGE_ALLOCATION / UNIT) as u32;
const MAX_PAGES: u32 = u32::MAX / UNITS_PER_PAGE;
/// This many empty pages keep their memory, so that churn allocates nothing.
const SPARE_PAGES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address(u32);

impl Address {
    fn new(page: u32, offset: usize) -> Self {
        Self(page * UNITS_PER_PAGE + (offset / UNIT) as u32)
    }

    fn page(self) -> usize {
        (self.0 / UNITS_PER_PAGE) as usize
    }

    fn offset(self) -> usize {
        (self.0 % UNITS_PER_PAGE) as usize * UNIT
    }
}

/// The cells of one size. Every page but the last is full.
#[derive(Clone, Default)]
struct SizeClass {
    pages: Vec<u32>,
    last_page_bytes: usize,
}

pub(super) struct Cells {
    pages: Pages<[u8; PAGE_BYTES]>,
    classes: Vec<SizeClass>,
    spare: Vec<u32>,
    released: Vec<u32>,
    never_used: u32,
}

const fn cell_bytes(length: usize) -> usize {
    (OWNER_BYTES + length).next_multiple_of(UNIT)
}

/// The share of a page that this many bytes take.
pub(super) fn footprint(length: usize) -> usize {
    (of_allocation(PAGE_BYTES) as u32).div_ceil(PAGE_BYTES as u32 / cell_bytes(length) as u32) as usize
}

pub(super) fn are_same_size(length: usize, other: usize) -> bool {
    cell_bytes(length) == cell_bytes(other)
}

impl Cells {
    pub fn new() -> Self {
        let classes = vec![SizeClass::default(); MAX_CELL_BYTES / UNIT + 1];
        Self { classes, ..Self::with_pages(Pages::new([0; PAGE_BYTES])) }
    }

    /// A copy that is only for reading.
    pub fn share(&self) -> Self {
        Self::with_pages(self.pages.clone())
    }

    fn with_pages(pages: Pages<[u8; PAGE_BYTES]>) -> Self {
        Self { pages, classes: Vec::new(), spare: Vec::new(), released: Vec::new(), never_used: 0 }
    }

    pub fn copied_bytes(&self) -> u64 {
        self.pages.copied_bytes()
    }

    #[inline(always)]
    pub fn get(&self, address: Address, length: usize) -> &[u8] {
        &self.pages.get(address.page())[address.offset() + OWNER_BYTES..][..length]
    }

    #[inline]
    pub fn get_mut(&mut self, address: Address, length: usize) -> &mut [u8] {
        &mut self.pages.get_mut(address.page())[address.offset() + OWNER_BYTES..][..length]
    }

    /// Returns `None` if the bytes are too long for a cell, or cells already fill the 32 GiB that addresses reach.
    pub fn insert(&mut self, owner: NodeId, length: usize) -> Option<(Address, &mut [u8])> {
        let size = cell_bytes(length);
        let class = self.classes.get_mut(size / UNIT)?;
        if class.pages.is_empty() || class.last_page_bytes + size > PAGE_BYTES {
            let unused = self.spare.pop().or_else(|| self.released.pop());
            let page = unused.or(Some(self.never_used).filter(|&page| page < MAX_PAGES))?;
            self.never_used += u32::from(unused.is_none());
            class.pages.push(page);
            class.last_page_bytes = 0;
        }
        let address = Address::new(*class.pages.last()?, class.last_page_bytes);
        class.last_page_bytes += size;
        let (head, rest) = self.pages.get_mut(address.page())[address.offset()..].split_at_mut(OWNER_BYTES);
        head.copy_from_slice(&owner.to_le_bytes());
        Some((address, &mut rest[..length]))
    }

    /// Fills the gap with the last cell of the same size, and returns the owner of that one, which is now at `address`.
    pub fn remove(&mut self, address: Address, length: usize) -> Option<NodeId> {
        let size = cell_bytes(length);
        let class = &mut self.classes[size / UNIT];
        class.last_page_bytes -= size;
        let last_page = *class.pages.last().expect("the cell is in a page");
        let last = Address::new(last_page, class.last_page_bytes);
        let moved = (last != address).then(|| {
            let cell = &mut [0; MAX_CELL_BYTES][..size];
            cell.copy_from_slice(&self.pages.get(last.page())[last.offset()..][..size]);
            self.pages.get_mut(address.page())[address.offset()..][..size].copy_from_slice(cell);
            NodeId::from_le_bytes(*cell.first_chunk().expect("a cell begins with its owner"))
        });
        if class.last_page_bytes == 0 {
            class.pages.pop();
            class.last_page_bytes = PAGE_BYTES / size * size;
            if self.spare.len() < SPARE_PAGES {
                self.spare.push(last_page);
            } else {
                self.pages.release(last.page());
                self.released.push(last_page);
            }
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scattered_removals_leave_no_gaps_and_the_freed_pages_serve_another_size() {
        const LENGTH: usize = 100;
        let (mut cells, count) = (Cells::new(), 100 * (PAGE_BYTES / cell_bytes(LENGTH)));
        let mut addresses = Vec::new();
        for owner in 0..count {
            let (address, bytes) = cells.insert(owner as NodeId, LENGTH).unwrap();
            bytes.fill(owner as u8);
            addresses.push(address);
        }

        for owner in (0..count).step_by(2) {
            if let Some(moved) = cells.remove(addresses[owner], LENGTH) {
                addresses[moved as usize] = addresses[owner];
            }
        }
        assert_eq!((cells.spare.len(), cells.released.len()), (SPARE_PAGES, 50 - SPARE_PAGES));
        (0..50 * 7).for_each(|_| cells.insert(0, MAX_LENGTH).unwrap().1.fill(0));

        assert_eq!(cells.never_used, 100);
        assert!((1..count).step_by(2).all(|owner| cells.get(addresses[owner], LENGTH) == [owner as u8; LENGTH]));
    }

    #[test]
    fn it_refuses_what_is_too_long_or_has_no_address() {
        let mut cells = Cells::new();
        assert!(cells.insert(0, MAX_LENGTH + 1).is_none());
        cells.never_used = MAX_PAGES;
        assert!(cells.insert(0, 1).is_none());
    }
}
