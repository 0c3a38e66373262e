//! Connects the web console to this process.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router, middleware};
use quorate_admin::TenantReport;
use quorate_console::Host;
use quorate_member::{Inspection, Now, Shared};
use quorate_net::http;
use quorate_runtime::clock;
use quorate_tree::Actor;

use super::{Monitor, transport};
use crate::admin;
use crate::response::{ConcurrencyLimit, limit_concurrency};

/// Enough that a page which waits for the doctor holds up no other.
const CONCURRENT_RESPONSES: usize = 3;

pub fn router(monitor: Monitor) -> Router {
    let limit = middleware::from_fn_with_state(ConcurrencyLimit::new(CONCURRENT_RESPONSES), limit_concurrency);
    let admit = middleware::from_fn_with_state(monitor.clone(), admit);
    quorate_console::router(monitor).layer(limit).route_layer(admit)
}

/// Even the page is refused, so that nobody is invited to type a password into it.
async fn admit(
    State(monitor): State<Monitor>,
    Extension(caller): Extension<http::Caller>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Err(why) = transport::check(&monitor.server.settings().clients, &caller) {
        return (StatusCode::FORBIDDEN, format!("{why}.\n")).into_response();
    }
    request.extensions_mut().insert(caller.address);
    next.run(request).await
}

impl Host for Monitor {
    type Findings = quorate_diagnosis::Report;

    fn now(&self) -> Now {
        clock::now()
    }

    fn shared(&self) -> Option<Arc<Shared>> {
        self.server.shared()
    }

    async fn inspect(&self) -> Option<Inspection> {
        self.server.inspect().await
    }

    fn tenants(&self, shared: &Shared) -> Vec<TenantReport> {
        admin::tenants::reports(shared)
    }

    async fn examine(&self) -> Option<Self::Findings> {
        Monitor::examine(self).await
    }

    fn record_login(&self, actor: Actor<'_>, is_admitted: bool) {
        self.server.audit("consoleLogin", actor, (!is_admitted).then_some("wrong user or password"));
    }
}
