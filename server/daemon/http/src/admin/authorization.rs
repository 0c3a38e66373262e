//! Who may call which route. A member's certificate opens all of them, and a token only those that are listed here.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use quorate_admin::{Code, Refusal, TOKEN_HEADER, TokenRole, routes};
use quorate_net::http::Caller;
use quorate_runtime::Server;
use tracing::debug;

use super::{Refused, audit};

/// The least role that may make this request. `None` leaves it to members.
fn least_role(method: &Method, path: &str) -> Option<TokenRole> {
    match (method, path) {
        (
            &Method::GET,
            routes::STATUS | routes::METRICS | routes::RECENT_LOG | routes::FACTS | routes::ACTIVITY | routes::HISTORY,
        ) => Some(TokenRole::Viewer),
        (&Method::GET, routes::HISTORY_VALUES) | (&Method::POST, routes::HANDOVER) => Some(TokenRole::Repairer),
        _ => None,
    }
}

pub async fn authorize(
    State(server): State<Server>,
    Extension(mut caller): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Response {
    // Without TLS the port is on loopback, and the handshake has verified any certificate.
    let Some(tls) = server.certificates().admin.as_ref().filter(|_| caller.subject.is_none()) else {
        return next.run(request).await;
    };
    let tokens = request.headers().get(TOKEN_HEADER).map_or(&[][..], HeaderValue::as_bytes);
    let Some(role) = tokens.split(|byte| *byte == b',').filter_map(|token| tls.role_of(token.trim_ascii())).max()
    else {
        // Anyone can get this far, so it must not fill the log or the audit trail.
        debug!(address = %caller.address, "refused an admin request without a credential");
        return forbidden("the admin API needs a certificate that the members trust, or a current token".into());
    };
    caller.subject = Some(role.name().to_owned());
    let why = match least_role(request.method(), request.uri().path()) {
        Some(least) if least <= role => {
            request.extensions_mut().insert(caller);
            return next.run(request).await;
        }
        Some(least) => format!("a {} may not do this; it takes the role of a {}", role.name(), least.name()),
        None => format!("a {} may not do this; it takes a member's certificate", role.name()),
    };
    let response = forbidden(why);
    audit(&server, &caller, request.method(), request.uri().path(), response.status());
    response
}

/// It closes the connection. Strangers could otherwise keep enough of them open to have a backup's evicted.
fn forbidden(why: String) -> Response {
    ([(header::CONNECTION, "close")], Refused(Refusal::new(Code::Forbidden, why))).into_response()
}
