//! Each distinct access control list, held once however many nodes use it.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_wire::Acl;

use super::hash_of;
use super::slab::Slab;
use crate::footprint;

pub(crate) type AclId = u32;

#[derive(Clone)]
pub(crate) struct SharedAcl {
    pub list: Arc<[Acl]>,
    pub(super) hash: u64,
    uses: u32,
}

pub(super) struct Acls {
    slab: Slab<SharedAcl>,
    ids: BTreeMap<Arc<[Acl]>, AclId>,
    bytes: usize,
}

impl Acls {
    pub fn new() -> Self {
        Self { slab: Slab::new(), ids: BTreeMap::new(), bytes: 0 }
    }

    pub fn lists(&self) -> &Slab<SharedAcl> {
        &self.slab
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn contains(&self, list: &[Acl]) -> bool {
        self.ids.contains_key(list)
    }

    /// The list must be retained before anything is released.
    pub fn intern(&mut self, list: &[Acl]) -> AclId {
        self.ids.get(list).copied().unwrap_or_else(|| {
            let id = self.slab.insert(SharedAcl { list: list.into(), hash: hash_of(&list), uses: 0 });
            self.ids.insert(self.slab[id].list.clone(), id);
            self.bytes += footprint::of_acl(list);
            id
        })
    }

    pub fn retain(&mut self, id: AclId) {
        self.slab[id].uses += 1;
    }

    pub fn release(&mut self, id: AclId) {
        self.slab[id].uses -= 1;
        if self.slab[id].uses == 0 {
            let list = self.slab.remove(id).list;
            self.bytes -= footprint::of_acl(&list);
            self.ids.remove(&list);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_shared_and_goes_with_its_last_user() {
        let mut acls = Acls::new();
        let id = acls.intern(&Acl::open());
        acls.retain(id);
        assert_eq!(acls.intern(&Acl::open()), id);
        acls.retain(id);

        acls.release(id);
        assert_eq!(acls.ids.len(), 1);
        acls.release(id);
        assert_eq!(acls.ids.len(), 0);
    }
}
