//! Who may call which route. A member's certificate opens all of them, and a token only those that are listed here.

use axum::Extension;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, Method, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use quorate_admin::{Code, Refusal, TOKEN_HEADER, TokenRole, routes};
use quorate_net::http::Caller;
use quorate_runtime::Server;
use tracing::debug;

use super::{Refused, audit};

/// A parameter that is added to the history's route stays closed to viewers until it is listed.
const VIEWERS_HISTORY_PARAMETERS: [&str; 3] = ["path", "recursive", "limit"];

/// The least role that may make this request. `None` leaves it to members.
fn least_role(method: &Method, uri: &Uri) -> Option<TokenRole> {
    match (method, uri.path()) {
        (&Method::GET, routes::STATUS | routes::METRICS | routes::RECENT_LOG | routes::FACTS) => {
            Some(TokenRole::Viewer)
        }
        (&Method::GET, routes::HISTORY) if shows_no_values(uri) => Some(TokenRole::Viewer),
        (&Method::GET, routes::HISTORY) | (&Method::POST, routes::HANDOVER) => Some(TokenRole::Repairer),
        _ => None,
    }
}

/// It decodes the query as the route does, so that no spelling means one thing here and another there.
fn shows_no_values(uri: &Uri) -> bool {
    let is_harmless = |(name, value): &(String, String)| {
        VIEWERS_HISTORY_PARAMETERS.contains(&name.as_str()) || (name == "values" && value == "false")
    };
    Query::<Vec<(String, String)>>::try_from_uri(uri).is_ok_and(|query| query.iter().all(is_harmless))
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
    let why = match least_role(request.method(), request.uri()) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn to_get(uri: &str) -> Option<TokenRole> {
        least_role(&Method::GET, &uri.parse().unwrap())
    }

    #[test]
    fn a_route_or_a_method_that_is_not_listed_is_for_members() {
        for uri in ["/v1/added-later", "/v1/status/", "//v1/status", "/v1/snapshot", "/v1/log", "/v1/handover"] {
            assert_eq!(to_get(uri), None, "{uri}");
        }
        assert_eq!(least_role(&Method::POST, &routes::STATUS.parse().unwrap()), None);
    }

    #[test]
    fn a_viewer_gets_no_values_however_they_are_asked_for() {
        for query in ["values=true", "%76alues=true", "values=false&values=true", "values", "addedLater=1"] {
            assert_eq!(to_get(&format!("/v1/history?path=/a&{query}")), Some(TokenRole::Repairer), "{query}");
        }
        assert_eq!(to_get("/v1/history?path=/values=true&values=false&limit=1"), Some(TokenRole::Viewer));
    }
}
