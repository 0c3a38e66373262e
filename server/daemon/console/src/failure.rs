//! Why a request failed. The page shows the message unchanged.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use quorate_wire::ErrorCode;
use serde_json::json;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn no_path() -> Self {
        let fault = "That is no path. Write it as /a/b, with no final slash and no control characters.";
        Self::new(StatusCode::BAD_REQUEST, fault)
    }

    pub fn unavailable() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "This member is loading its data, or stopping.")
    }
}

impl From<ErrorCode> for Failure {
    fn from(code: ErrorCode) -> Self {
        match code {
            ErrorCode::NoNode => Self::new(StatusCode::NOT_FOUND, "There is no such node."),
            _ => Self::new(StatusCode::FORBIDDEN, "You may not read this node."),
        }
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<JsonRejection> for Failure {
    /// The parser's own message may quote the password.
    fn from(rejection: JsonRejection) -> Self {
        Self::new(rejection.status(), "A login is a JSON object of at most 4 KiB, with the strings user and password.")
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}
