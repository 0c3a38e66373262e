//! Numbered pages that a snapshot shares until the next write to each.

use triomphe::Arc;

/// A snapshot copies one pointer for each group, and the first write to a group copies this many.
const GROUP: usize = 64;

/// A page is blank, and takes no memory, until it is first written.
#[derive(Clone)]
pub(super) struct Pages<P> {
    groups: Vec<Arc<[Arc<P>; GROUP]>>,
    blank: Arc<P>,
    copied_bytes: u64,
}

impl<P: Clone> Pages<P> {
    pub fn new(blank: P) -> Self {
        Self { groups: Vec::new(), blank: Arc::new(blank), copied_bytes: 0 }
    }

    /// Of all the pages that were ever copied or released while a snapshot shared them.
    pub fn copied_bytes(&self) -> u64 {
        self.copied_bytes
    }

    /// The page must have been written.
    #[inline(always)]
    pub fn get(&self, number: usize) -> &P {
        &self.groups[number / GROUP][number % GROUP]
    }

    #[inline]
    pub fn get_mut(&mut self, number: usize) -> &mut P {
        let group = self.groups.get(number / GROUP);
        if !group.is_some_and(|group| group.is_unique() && group[number % GROUP].is_unique()) {
            self.unshare(number);
        }
        let group = Arc::get_mut(&mut self.groups[number / GROUP]);
        group.and_then(|group| Arc::get_mut(&mut group[number % GROUP])).expect("it is not shared")
    }

    /// Makes the page blank again.
    pub fn release(&mut self, number: usize) {
        *self.about_to_replace(number) = self.blank.clone();
    }

    #[cold]
    fn unshare(&mut self, number: usize) {
        Arc::make_mut(self.about_to_replace(number));
    }

    fn about_to_replace(&mut self, number: usize) -> &mut Arc<P> {
        while self.groups.len() <= number / GROUP {
            self.groups.push(Arc::new(std::array::from_fn(|_| self.blank.clone())));
        }
        let page = &mut Arc::make_mut(&mut self.groups[number / GROUP])[number % GROUP];
        if !page.is_unique() && !Arc::ptr_eq(page, &self.blank) {
            self.copied_bytes += size_of::<P>() as u64;
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_copies_only_its_own_page_and_only_once() {
        let mut pages = Pages::new(0_u64);
        (0..2 * GROUP).for_each(|number| *pages.get_mut(number) = 1);
        let shared = pages.clone();
        *pages.get_mut(1) = 2;
        *pages.get_mut(1) = 3;

        assert_eq!((*shared.get(1), *pages.get(1), pages.copied_bytes()), (1, 3, 8));
        assert!(std::ptr::eq(shared.get(2), pages.get(2)));
        assert!(Arc::ptr_eq(&shared.groups[1], &pages.groups[1]));

        pages.release(GROUP);
        assert_eq!((*shared.get(GROUP), *pages.get(GROUP), pages.copied_bytes()), (1, 0, 16));
    }
}
