//! The busiest sessions, tenants and paths of the whole ensemble.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quorate_admin::{Activity, Busiest, Load, Top, Waits};
use quorate_member::{Shared, Visibility};
use quorate_wire::path::is_within;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use crate::failure::Failure;
use crate::peers::Topic;
use crate::viewer::Viewer;
use crate::{Console, Host};

const WINDOW: Duration = Duration::from_secs(2);
/// How long counting goes on after the last viewer's request.
const LINGER: Duration = Duration::from_secs(15);
const ROWS_PER_MEMBER: usize = 100;
const ROWS: usize = 25;

#[derive(Deserialize)]
pub struct Query {
    #[serde(default)]
    by: Order,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    #[default]
    Requests,
    Writes,
}

impl Order {
    fn measure(self, load: &Load) -> f64 {
        match self {
            Self::Requests => load.requests_per_second(),
            Self::Writes => load.writes_per_second,
        }
    }
}

/// Measures one window after another while anyone looks, so that all viewers together cost as much as one.
#[derive(Default)]
pub struct Meter {
    asked_at: Mutex<Option<Instant>>,
    asked: Notify,
    /// `None` until the first window ends, and `Some(None)` after one that failed.
    latest: watch::Sender<Option<Option<Arc<Activity>>>>,
}

impl Meter {
    pub async fn run(&self, host: &impl Host) {
        loop {
            self.asked.notified().await;
            while self.asked_at.lock().is_some_and(|at| at.elapsed() < LINGER) {
                let (measured, ()) = tokio::join!(host.measure(WINDOW), tokio::time::sleep(WINDOW));
                self.latest.send_replace(Some(measured.map(Arc::new)));
            }
            self.latest.send_replace(None);
        }
    }

    async fn latest(&self) -> Option<Arc<Activity>> {
        *self.asked_at.lock() = Some(Instant::now());
        self.asked.notify_one();
        self.latest.subscribe().wait_for(Option::is_some).await.ok()?.clone()?
    }
}

pub async fn view<H: Host>(
    console: Arc<Console<H>>,
    shared: Arc<Shared>,
    viewer: Viewer,
    Query { by }: Query,
) -> Result<Value, Failure> {
    let peers = console.ask_peers(&viewer, Topic::Activity(by), |_| true);
    let (own, peers) = tokio::try_join!(own(&console, shared, viewer.clone(), by), peers)?;
    let members: Vec<Activity> = peers.answered.into_values().chain([own]).collect();
    let mut view = json!(Top::of(&members, ROWS, |load| by.measure(load)));
    view["unanswered"] = json!(peers.unanswered);
    Ok(view)
}

/// What the viewer may see of this member's.
pub async fn own<H: Host>(
    console: &Console<H>,
    shared: Arc<Shared>,
    viewer: Viewer,
    order: Order,
) -> Result<Activity, Failure> {
    let latest = console.meter.latest().await.ok_or_else(Failure::unavailable)?;
    let search = console.search(move || {
        let mut activity = Activity::clone(&latest);
        if !viewer.is_super(&shared) {
            restrict(&mut activity, &shared, &viewer);
        }
        let top = Top::of(std::slice::from_ref(&activity), ROWS_PER_MEMBER, |load| order.measure(load));
        Ok(Activity { busiest: top.busiest, ..activity })
    });
    search.await
}

fn restrict(activity: &mut Activity, shared: &Shared, viewer: &Viewer) {
    let (access, tenant, principal) = (shared.access(), viewer.tenant_name(shared), &viewer.principal);
    let Busiest { sessions, tenants, paths, parents } = &mut activity.busiest;
    sessions.retain(|row| principal.may_inspect_identity(&access, row.identity.as_deref()));
    tenants.retain(|row| tenant.as_ref() == Some(&row.name));
    let visibility = |path: &str| match is_within(path, principal.home(&access)) {
        true => shared.visibility(principal, path, None),
        false => Visibility::Hidden,
    };
    paths.retain(|row| visibility(&row.name) != Visibility::Hidden);
    // Above a root, the children's requests would include that tenant's.
    let is_above_a_root = |path| tenant.is_none() && access.tenants().below(path).next().is_some();
    let shown = std::mem::take(parents);
    let is_shown = |name| visibility(name) == Visibility::Readable && !is_above_a_root(name);
    parents.extend(shown.iter().filter(|row| is_shown(&row.name)).cloned());

    if !viewer.sees_all_traffic(shared) {
        let own_sessions = || {
            let mut total = Load::default();
            sessions.iter().for_each(|row| total.add(&row.load));
            total
        };
        activity.total = tenants.first().map_or_else(own_sessions, |row| row.load);
        activity.waits = Waits::default();
    }
}
