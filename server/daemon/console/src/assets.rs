//! The page's files, and the headers that confine it.

use axum::Router;
use axum::http::header::{self, HeaderValue};
use axum::response::{Redirect, Response};
use axum::routing::get;

/// Only our own files load. With no trusted types at all, a browser refuses to parse any string as HTML or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../assets/", $name))),)+)+]
    };
}

pub fn router() -> Router {
    let files = files! {
        "text/css; charset=utf-8": "console.css";
        "image/svg+xml": "icon.svg";
        "text/javascript; charset=utf-8": "activity.js", "api.js", "chart.js", "doctor.js", "dom.js", "ensemble.js", "format.js",
            "freshness.js", "history.js", "locks.js", "main.js", "sessions.js", "tenants.js", "tree.js";
    };
    let page = ("/console/", "text/html; charset=utf-8", include_str!("../assets/index.html"));
    // Relative, like every address in the page, so that a proxy may put it all under a prefix.
    let redirect = get(async || Redirect::temporary("console/"));
    let router = Router::new().route("/", redirect.clone()).route("/console", redirect);
    files.into_iter().chain([page]).fold(router, |router, (path, kind, text)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    })
}

pub async fn confine(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
