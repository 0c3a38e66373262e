//! The web console: a page, and the read-only JSON routes behind it.
//!
//! Two things matter. A [`Console`] serves it all, and reaches the process through a [`Host`]. Inside, a `Viewer` is
//! someone who has logged in, and each view shows only what its `Principal` may see.

mod activity;
mod assets;
mod console;
mod copy_limit;
mod ensemble;
mod ephemerals;
mod failure;
mod history;
mod locks;
mod login_limiter;
mod logins;
mod nodes;
mod peers;
mod routes;
mod sessions;
mod tenants;
mod text;
mod traffic;
mod viewer;

use std::sync::Arc;
use std::time::Duration;

pub use console::Console;
pub use peers::PeerError;
use quorate_admin::{Activity, History, TenantReport};
use quorate_member::{Inspection, Now, Shared};
use quorate_tree::Actor;
use quorate_zab::MemberId;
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

    /// Counts the clients' requests for that long. `None` while the member is being opened.
    fn measure(&self, window: Duration) -> impl Future<Output = Option<Activity>> + Send;

    /// The last `limit` changes to a valid path, or why the log cannot be searched.
    fn history(
        &self,
        path: String,
        recursive: bool,
        limit: usize,
    ) -> impl Future<Output = Result<History, String>> + Send;

    /// Has that member's [`Console::answer_peer`] answer, within a few seconds.
    fn query_peer(&self, member: MemberId, query: Vec<u8>) -> impl Future<Output = Result<Vec<u8>, PeerError>> + Send;

    /// Runs the doctor. `None` while the member does not serve.
    fn examine(&self) -> impl Future<Output = Option<Self::Findings>> + Send;

    /// A refusal has no identity, since what was typed as a name may have been a password.
    fn record_login(&self, actor: Actor<'_>, is_admitted: bool);
}
