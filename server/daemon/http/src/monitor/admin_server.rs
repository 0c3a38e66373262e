//! Apache's AdminServer: the routes, and the envelope of every response.

use std::collections::HashMap;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use quorate_net::http;
use quorate_settings::AdminServer;
use serde::Serialize;
use serde_json::{Value, json};

use super::authorization::AuthenticatedCaller;
use super::commands::{COMMANDS, Command};
use super::{Monitor, NOT_SERVING, json, snapshot};
use crate::response::ResponseBody;

pub type Parameters = HashMap<String, String>;

pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// Apache gives most errors the status 200, and tools look at the `error` field.
    pub fn plain(message: impl Into<String>) -> Self {
        Self::new(StatusCode::OK, message)
    }

    pub fn not_serving() -> Self {
        Self::plain(NOT_SERVING)
    }
}

pub fn router(monitor: Monitor, settings: &AdminServer) -> Router {
    // The settings allow no character in the URL that means anything to HTML or to the router.
    let url = &settings.command_url;
    let link = |&(_, name, _): &(Command, &str, &[&str])| format!("<a href=\"{url}/{name}\">{name}</a>\n<br/>\n");
    let index = get(Html(COMMANDS.iter().map(link).collect::<String>()));
    let mut router = Router::new().route(&format!("{url}/{{command}}"), get(run).post(run));
    if !url.is_empty() {
        router = router.route(url, index.clone());
    }
    router.route(&format!("{url}/"), index).with_state(monitor)
}

async fn run(
    State(monitor): State<Monitor>,
    Path(requested): Path<String>,
    Query(parameters): Query<Parameters>,
    Extension(peer): Extension<http::Caller>,
    headers: HeaderMap,
) -> Response {
    let found = COMMANDS.iter().find(|(_, name, aliases)| *name == requested || aliases.contains(&&*requested));
    let Some(&(command, name, _)) = found else {
        return respond(&requested, Err(Failure::plain(format!("Unknown command: {requested}"))));
    };
    match AuthenticatedCaller::new(&peer, &headers, &monitor.server) {
        Err(failure) => respond(name, Err(failure)),
        Ok(caller) if command == Command::Snapshot => {
            snapshot::take(&monitor, &caller, &parameters).await.unwrap_or_else(|failure| respond(name, Err(failure)))
        }
        Ok(caller) => respond(name, command.run(name, &monitor, caller, &parameters).await),
    }
}

pub enum Reply {
    Fields(Value),
    /// Already in its envelope.
    Written(ResponseBody),
}

pub fn respond(command: &str, outcome: Result<Reply, Failure>) -> Response {
    let whole = |fields: Value, error: Option<&str>| {
        let mut text = Vec::new();
        json::write(&mut text, &Envelope { fields, command, error }).expect("plain data encodes");
        Body::from(text)
    };
    let (status, body) = match outcome {
        Ok(Reply::Fields(fields)) => (StatusCode::OK, whole(fields, None)),
        Ok(Reply::Written(answer)) => (StatusCode::OK, answer.into()),
        Err(Failure { status, message }) => (status, whole(json!({}), Some(&message))),
    };
    (status, [(CONTENT_TYPE, "application/json"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response()
}

#[derive(Serialize)]
pub struct Envelope<'a, T> {
    #[serde(flatten)]
    pub fields: T,
    pub command: &'a str,
    pub error: Option<&'a str>,
}
