//! Requests to one HTTPS port of a pod, through the API server's proxy.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Limited};
use quorate_admin::Proxy;
use serde_json::Value;

const MAX_ANSWER_BYTES: usize = 64 << 20;

/// The API server's own answer, as opposed to the pod's.
#[derive(Debug)]
pub struct Failure {
    pub is_denied: bool,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

pub fn to_pod(api_server: kube::Client, namespace: &str, pod: &str, port: u16) -> Arc<Proxy> {
    let prefix = format!("/api/v1/namespaces/{namespace}/pods/https:{pod}:{port}/proxy");
    Arc::new(move |request: Request<Bytes>| {
        let (api_server, uri) = (api_server.clone(), format!("{prefix}{}", request.uri()));
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            head.uri = uri.parse()?;
            head.headers.remove(header::HOST);
            let (head, body) = api_server.send(Request::from_parts(head, body.into())).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
            if !head.status.is_success()
                && let Ok(status) = serde_json::from_slice::<Value>(&body)
                && status["kind"] == "Status"
            {
                let message = status["message"].as_str().unwrap_or_default().to_owned();
                return Err(Failure { is_denied: matches!(head.status.as_u16(), 401 | 403), message }.into());
            }
            Ok(Response::from_parts(head, body))
        })
    })
}
