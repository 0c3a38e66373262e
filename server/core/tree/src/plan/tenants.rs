//! Plans the declaration, removal and purge of tenants.

use std::borrow::Cow;

use quorate_wire::path::is_within;
use quorate_wire::{Acl, Perms, SessionId, path};
use quorate_zxid::Zxid;
use serde::{Deserialize, Serialize};

use super::txn_builder::TxnBuilder;
use super::{LimitViolation, Planner};
use crate::access::Credential;
use crate::store::{NodeId, Store};
use crate::tenants::{Login, Tenant, Tenants, is_placeholder};
use crate::tree::Tree;
use crate::txn::{Change, Kind, Op, Txn};

/// Data is deleted in entries of about this size, so that no one of them holds up the ensemble.
const PURGE_BYTES: usize = 256 << 10;
const PURGE_BYTES_PER_NODE: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TenantRequest {
    Declare(Box<Declaration>),
    /// Revokes its credentials. Its data stays, and only a superuser can access it.
    Remove {
        name: String,
        manager: String,
    },
    /// Deletes some of a removed tenant's data, and the tenant itself once none is left.
    Purge {
        name: String,
        manager: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// Its credentials are ignored.
    pub tenant: Tenant,
    /// `None` keeps the present ones.
    pub credentials: Option<Vec<Credential>>,
    pub reader_credentials: Option<Vec<Credential>>,
    /// Whether a new tenant may take a root that holds data, or that an ACL guards.
    pub adopt: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TenantConflict {
    #[error("{0:?} cannot be a root: it must be a valid path other than /, and outside /zookeeper")]
    BadRoot(String),
    #[error("the root overlaps {root}, which belongs to tenant {name}")]
    Overlaps { name: String, root: String },
    #[error(
        "the root overlaps {root}, where removed tenant {name} keeps data; delete that, or adopt exactly that root"
    )]
    OverlapsKept { name: String, root: String },
    #[error("the tenant's root is {0}, and cannot change; remove the tenant with its data first, or use another name")]
    RootIsFixed(String),
    #[error("the tenant is managed by {0:?}, so change it there")]
    Managed(String),
    #[error("the subject {subject:?} already belongs to tenant {name}")]
    SubjectTaken { subject: String, name: String },
    #[error("the principal {principal:?} already belongs to tenant {name}")]
    PrincipalTaken { principal: String, name: String },
    #[error("{0} already holds data, which the tenant would take from its present users; adopt it to do so")]
    Occupied(String),
    #[error("the ACL of {0} keeps others out; adopt the root to put a tenant there all the same")]
    Guarded(String),
    #[error("the root is an ephemeral, container or TTL node, or is below an ephemeral one")]
    NotPersistent,
    #[error("the tenant has been declared again, so its data stays")]
    Redeclared,
    #[error("the tenants changed while this request was under way; try again")]
    ConcurrentChange,
}

impl Planner {
    /// The change is [`Change::Nothing`] if nothing differs, which any member can find out with a planner of its own.
    pub fn tenant(&mut self, tree: &Tree, zxid: Zxid, request: &TenantRequest) -> Result<Txn<'static>, TenantConflict> {
        let tenants = self.overlay.checker(tree).access.tenants().clone();
        let managed = |name, manager: &String| match tenants.named(name) {
            Some(tenant) if tenant.manager != *manager => Err(TenantConflict::Managed(tenant.manager.clone())),
            found => Ok(found),
        };
        let change = match request {
            TenantRequest::Declare(declaration) => self.declare_tenant(tree, zxid, &tenants, declaration)?,
            TenantRequest::Remove { name, manager } => match managed(name, manager)? {
                Some(tenant) if !tenant.removed => {
                    let (writer, reader) = (Login::default(), Login::default());
                    self.set_tenant(tree, zxid, Tenant { writer, reader, removed: true, ..tenant.clone() }, Vec::new())
                }
                _ => Change::Nothing,
            },
            TenantRequest::Purge { name, manager } => match managed(name, manager)? {
                Some(tenant) if tenant.removed => self.purge(tree, zxid, tenant),
                Some(_) => return Err(TenantConflict::Redeclared),
                None => Change::Nothing,
            },
        };
        Ok(Txn { session: SessionId::NONE, change })
    }

    /// The limits that the latest write went over. Each is returned once.
    #[inline]
    pub fn take_violation(&mut self) -> Option<LimitViolation> {
        self.overlay.usage.violations.pop()
    }

    fn declare_tenant(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        tenants: &Tenants,
        declaration: &Declaration,
    ) -> Result<Change<'static>, TenantConflict> {
        let mut tenant = Tenant { removed: false, ..declaration.tenant.clone() };
        let former = tenants.named(&tenant.name);
        let credentials = |given: &Option<Vec<Credential>>, former: Option<&Login>| {
            given.clone().or_else(|| former.map(|login| login.credentials.clone())).unwrap_or_default()
        };
        tenant.writer.credentials = credentials(&declaration.credentials, former.map(|former| &former.writer));
        tenant.reader.credentials = credentials(&declaration.reader_credentials, former.map(|former| &former.reader));
        check_conflicts(tenants, &tenant, declaration.adopt)?;

        let root = self.overlay.node(tree, &tenant.root);
        match &root {
            Some(root) if root.kind != Kind::Persistent => return Err(TenantConflict::NotPersistent),
            Some(root) if former.is_none() && !declaration.adopt && (root.children > 0 || root.data_length > 0) => {
                return Err(TenantConflict::Occupied(tenant.root.to_string()));
            }
            Some(_) if former == Some(&tenant) => return Ok(Change::Nothing),
            _ => {}
        }
        if former.is_none() && !declaration.adopt {
            self.check_unguarded(tree, &tenant.root)?;
        }
        let mut ops = Vec::new();
        if root.is_none() || former.is_none() {
            let parent = path::parent(&tenant.root).expect("the root is not /");
            let needs_parent = self.overlay.node(tree, parent).is_none();
            let mut builder = TxnBuilder::new(tree, &mut self.overlay, zxid);
            let parent_created = if needs_parent {
                builder.ensure_node(parent, vec![Acl::anyone(Perms::READ)], &mut ops)
            } else {
                Ok(())
            };
            let acl = vec![Acl::new(Perms::ALL, "sasl", &tenant.name)];
            if parent_created.and_then(|()| builder.ensure_node(&tenant.root, acl, &mut ops)).is_err() {
                builder.roll_back();
                return Err(TenantConflict::NotPersistent);
            }
        }
        if tenants.at(&tenant.root).is_none() {
            let stored = self.overlay.measure(tree, &tenant.root);
            self.overlay.usage.set(zxid, &tenant, stored);
        }
        Ok(self.set_tenant(tree, zxid, tenant, ops))
    }

    /// Declaring a tenant must not create a node where an ACL forbids others to, since whoever owns that path may act
    /// on nodes that appear there.
    fn check_unguarded(&self, tree: &Tree, root: &str) -> Result<(), TenantConflict> {
        let mut ancestors = path::ancestors(root).filter(|path| *path != path::ROOT);
        let Some((path, node)) = ancestors.find_map(|path| Some((path, self.overlay.node(tree, path)?))) else {
            return Ok(());
        };
        let is_ancestor_of_roots = path != root && *node.acl == [Acl::anyone(Perms::READ)];
        let is_open = node.acl.contains(&Acl::anyone(Perms::ALL));
        if is_ancestor_of_roots || is_open { Ok(()) } else { Err(TenantConflict::Guarded(path.to_owned())) }
    }

    fn set_tenant(&mut self, tree: &Tree, zxid: Zxid, tenant: Tenant, ops: Vec<Op<'static>>) -> Change<'static> {
        let mut access = self.overlay.checker(tree).access.clone();
        access.tenants_mut().insert(tenant.clone());
        self.overlay.set_access(zxid, access);
        Change::SetTenant { tenant: tenant.into(), ops }
    }

    fn purge(&mut self, tree: &Tree, zxid: Zxid, tenant: &Tenant) -> Change<'static> {
        if self.overlay.node(tree, &tenant.root).is_none() {
            let ops = self.remove_placeholder_ancestors(tree, zxid, &tenant.root);
            if !ops.is_empty() {
                return Change::Multi(ops);
            }
            let mut access = self.overlay.checker(tree).access.clone();
            access.tenants_mut().remove(&tenant.root);
            self.overlay.set_access(zxid, access);
            return Change::ForgetTenant { root: tenant.root.to_string() };
        }
        let (mut ops, mut bytes) = (Vec::new(), 0);
        for id in tree.store.find(&tenant.root).into_iter().flat_map(|top| children_first(&tree.store, top)) {
            let path = tree.store.path(id);
            bytes += PURGE_BYTES_PER_NODE + path.len();
            // Whatever a proposal in flight has added waits for a later round.
            if self.overlay.node(tree, &path).is_some_and(|node| node.children == 0) {
                TxnBuilder::new(tree, &mut self.overlay, zxid).remove(&path);
                ops.push(Op::Delete { path: Cow::Owned(path) });
            }
            if bytes >= PURGE_BYTES {
                break;
            }
        }
        if ops.is_empty() { Change::Nothing } else { Change::Multi(ops) }
    }

    /// They would come into view once the tenant is forgotten, and may well bear its name.
    fn remove_placeholder_ancestors(&mut self, tree: &Tree, zxid: Zxid, root: &str) -> Vec<Op<'static>> {
        let mut ops = Vec::new();
        for path in path::ancestors(root).filter(|path| *path != path::ROOT) {
            let Some(node) = self.overlay.node(tree, path) else { continue };
            if node.children > 0 || !is_placeholder(node.kind, &node.acl, node.data_length) {
                break;
            }
            TxnBuilder::new(tree, &mut self.overlay, zxid).remove(path);
            ops.push(Op::Delete { path: Cow::Owned(path.to_owned()) });
        }
        ops
    }
}

/// Checks that the tenant's root, manager, subjects and principals conflict with no other's.
fn check_conflicts(tenants: &Tenants, tenant: &Tenant, adopt: bool) -> Result<(), TenantConflict> {
    let Tenant { name, root, .. } = tenant;
    if !path::is_valid(root) || &**root == path::ROOT || is_within(root, "/zookeeper") {
        return Err(TenantConflict::BadRoot(root.to_string()));
    }
    match tenants.named(name) {
        Some(former) if former.manager != tenant.manager && !former.removed => {
            return Err(TenantConflict::Managed(former.manager.clone()));
        }
        Some(former) if former.root != *root => return Err(TenantConflict::RootIsFixed(former.root.to_string())),
        _ => {}
    }
    let is_replaceable = |other: &Tenant| other.name == *name || adopt && other.removed && other.root == *root;
    if let Some(other) = tenants.at(root).into_iter().chain(tenants.below(root)).find(|other| !is_replaceable(other)) {
        let (name, root) = (other.name.clone(), other.root.to_string());
        return Err(if other.removed {
            TenantConflict::OverlapsKept { name, root }
        } else {
            TenantConflict::Overlaps { name, root }
        });
    }
    for subject in tenant.subjects() {
        if let Some(holder) = tenants.subject(subject).filter(|holder| holder.tenant.name != *name) {
            return Err(TenantConflict::SubjectTaken { subject: subject.clone(), name: holder.tenant.name.clone() });
        }
    }
    for principal in tenant.principals() {
        if let Some(holder) = tenants.bound_to(principal).filter(|holder| holder.tenant.name != *name) {
            return Err(TenantConflict::PrincipalTaken {
                principal: principal.clone(),
                name: holder.tenant.name.clone(),
            });
        }
    }
    Ok(())
}

/// `top` and all below it, each after its children.
fn children_first(store: &Store, top: NodeId) -> impl Iterator<Item = NodeId> {
    let lowest = |mut id: NodeId| {
        while let Some(child) = store.node(id).first_child() {
            id = child;
        }
        id
    };
    std::iter::successors(Some(lowest(top)), move |&id| {
        let (parent, next) = (store[id].parent, store[id].next);
        (id != top).then(|| if Some(next) == store.node(parent).first_child() { parent } else { lowest(next) })
    })
}
