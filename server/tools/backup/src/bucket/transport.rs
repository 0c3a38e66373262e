//! An HTTP client that limits how long a transfer may stand still, and not how long it may take.
//!
//! `object_store`'s own client has a limit on a whole request, and a read timeout that also runs during an upload.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpResponseBody,
    HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use parking_lot::Mutex;
use reqwest::{Certificate, NoProxy, Proxy};
use tokio::time::{Instant, timeout, timeout_at};

/// An upload's progress is seen in pieces of at most this size.
const PIECE_BYTES: usize = 16 << 10;
/// Sent bytes may wait in the buffers of the kernel and of proxies, where we cannot see them move. An upload gets one
/// more stall timeout for each this many.
const BUFFERED_BYTES_PER_TIMEOUT: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Debug)]
pub struct Connector {
    pub stall_timeout: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = client(options).map_err(|source| object_store::Error::Generic { store: "HTTP", source })?;
        Ok(HttpClient::new(Transport { client, stall_timeout: self.stall_timeout }))
    }
}

/// Without a proxy among the options, `reqwest` reads `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
fn client(options: &ClientOptions) -> Result<reqwest::Client, Box<dyn Error + Send + Sync>> {
    let option = |key| options.get_config_value(&key);
    let is_set = |key| option(key).is_some_and(|it| ["1", "true", "on", "yes", "y"].contains(&&*it.to_lowercase()));
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
        .http1_only()
        .https_only(!is_set(ClientConfigKey::AllowHttp))
        .danger_accept_invalid_certs(is_set(ClientConfigKey::AllowInvalidCertificates));
    if let Some(limit) = option(ClientConfigKey::ConnectTimeout) {
        builder = builder.connect_timeout(humantime::parse_duration(&limit)?);
    }
    if let Some(url) = option(ClientConfigKey::ProxyUrl) {
        let excluded = option(ClientConfigKey::ProxyExcludes).and_then(|hosts| NoProxy::from_string(&hosts));
        builder = builder.proxy(Proxy::all(url)?.no_proxy(excluded));
    }
    if let Some(pem) = option(ClientConfigKey::ProxyCaCertificate) {
        builder = builder.tls_certs_merge([Certificate::from_pem(pem.as_bytes())?]);
    }
    Ok(builder.build()?)
}

#[derive(Debug)]
struct Transport {
    client: reqwest::Client,
    stall_timeout: Duration,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let ((head, body), limit) = (request.into_parts(), self.stall_timeout);
        let deadline = Arc::new(Mutex::new(Instant::now() + limit));
        let request = self.client.request(head.method, head.uri.to_string()).headers(head.headers);
        let mut answer = Box::pin(request.body(watch(body, deadline.clone(), limit)).send());
        let response = loop {
            let until = *deadline.lock();
            match timeout_at(until, &mut answer).await {
                Ok(response) => break response.map_err(failed)?,
                Err(_) if *deadline.lock() == until => return Err(stalled(limit)),
                Err(_) => {}
            }
        };

        let (head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
        let frames = stream::try_unfold(body, move |mut body| async move {
            let frame = timeout(limit, body.frame()).await.map_err(|_| stalled(limit))?;
            Ok::<Option<(Frame<Bytes>, _)>, HttpError>(frame.transpose().map_err(failed)?.map(|frame| (frame, body)))
        });
        Ok(HttpResponse::from_parts(head, HttpResponseBody::new(StreamBody::new(frames))))
    }
}

/// Moves the deadline each time that the connection takes a piece of the body.
fn watch(body: HttpRequestBody, deadline: Arc<Mutex<Instant>>, limit: Duration) -> reqwest::Body {
    if let Some(small) = body.as_bytes() {
        return small.clone().into();
    }
    let split = |chunk: Bytes| {
        let starts = (0..chunk.len()).step_by(PIECE_BYTES);
        stream::iter(starts)
            .map(move |start| Ok::<_, HttpError>(chunk.slice(start..chunk.len().min(start + PIECE_BYTES))))
    };
    let mut sent = 0;
    reqwest::Body::wrap_stream(body.into_data_stream().map_ok(split).try_flatten().inspect_ok(move |piece| {
        sent += piece.len();
        *deadline.lock() = Instant::now() + limit.mul_f64(1.0 + sent as f64 / BUFFERED_BYTES_PER_TIMEOUT);
    }))
}

/// Every request that we make may be repeated, and `object_store` retries this kind whatever the method.
const RETRIED: HttpErrorKind = HttpErrorKind::Request;

fn stalled(limit: Duration) -> HttpError {
    let text = format!("no progress for {}; see --store-timeout", humantime::format_duration(limit));
    HttpError::new(RETRIED, io::Error::other(text))
}

fn failed(error: reqwest::Error) -> HttpError {
    let kind = if error.is_builder() || error.is_redirect() { HttpErrorKind::Unknown } else { RETRIED };
    // The URL may hold a shared access signature.
    HttpError::new(kind, io::Error::other(format!("{:#}", anyhow::Error::from(error.without_url()))))
}
