//! The web console: a page, and the read-only JSON routes behind it.
//!
//! Two things matter. [`router`] serves it all, and reaches the process through a [`Host`]. Inside, a `Viewer` is
//! someone who has logged in, and each view shows only what its `Principal` may see.

mod assets;
mod copy_limit;
mod ensemble;
mod ephemerals;
mod failure;
mod locks;
mod login_limiter;
mod logins;
mod nodes;
mod routes;
mod sessions;
mod text;
mod traffic;
mod viewer;

use std::sync::Arc;

use quorate_admin::TenantReport;
use quorate_member::{Inspection, Now, Shared};
use quorate_tree::Actor;
pub use routes::router;
use serde::Serialize;

/// The process that serves the console.
pub trait Host: Send + Sync + 'static {
    type Findings: Serialize + Send;

    fn now(&self) -> Now;

    /// `None` while the member is being opened.
    fn shared(&self) -> Option<Arc<Shared>>;

    /// Asks the member's thread.
    fn inspect(&self) -> impl Future<Output = Option<Inspection>> + Send;

    fn tenants(&self, shared: &Shared) -> Vec<TenantReport>;

    /// Runs the doctor. `None` while the member does not serve.
    fn examine(&self) -> impl Future<Output = Option<Self::Findings>> + Send;

    /// A refusal has no identity, since what was typed as a name may have been a password.
    fn record_login(&self, actor: Actor<'_>, is_admitted: bool);
}
