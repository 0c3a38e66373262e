use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::{
    Access, Acls, ArchiveStatus, COMPLETE_UNTIL_HEADER, ChangeMembers, CutOver, DeclareTenant, Found, HandOver,
    History, RaiseLevel, Recover, Refusal, Reset, SNAPSHOT_HEADER, SnapshotHead, Status, TOKEN_HEADER, Tenants, Zxid,
    routes,
};

const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_LISTING_BYTES: usize = 64 << 20;
/// Far above a page, since one entry may be as large as `jute.maxbuffer` allows.
const MAX_LOG_BYTES: usize = 1 << 30;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Takes a request to the member by another way than a connection to its address, and brings back the whole answer.
pub type Proxy =
    dyn Fn(Request<Bytes>) -> Pin<Box<dyn Future<Output = Result<Response<Bytes>, Cause>> + Send>> + Send + Sync;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{address} refused: {refusal}")]
    Refused { address: SocketAddr, refusal: Refusal },
    /// The request may or may not have taken effect.
    #[error("no answer from {address}: {cause}")]
    NoAnswer { address: SocketAddr, cause: Cause },
}

/// Calls one member, on a new connection each time, so that a call shows that the certificates of
/// this moment work.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    token: Option<String>,
    proxy: Option<Arc<Proxy>>,
    timeout: Duration,
}

impl Client {
    /// A client that speaks plain HTTP, which members allow on loopback only.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, tls: None, token: None, proxy: None, timeout: Duration::from_secs(30) }
    }

    /// Speaks TLS, and expects a certificate for `name`. The name is never resolved.
    pub fn with_tls(self, config: Arc<ClientConfig>, name: ServerName<'static>) -> Self {
        Self { tls: Some((config, name)), ..self }
    }

    /// Presents this as the [`TOKEN_HEADER`].
    pub fn with_token(self, token: String) -> Self {
        Self { token: Some(token), ..self }
    }

    /// The address then appears only in errors.
    pub fn with_proxy(self, proxy: Arc<Proxy>) -> Self {
        Self { proxy: Some(proxy), ..self }
    }

    /// Bounds the wait for an answer to begin, connecting included, and then the wait for its body.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.get(routes::STATUS, MAX_ANSWER_BYTES).await
    }

    pub async fn metrics(&self) -> Result<Bytes, Error> {
        self.begin(Method::GET, routes::METRICS, Vec::new()).await?.rest(MAX_LISTING_BYTES).await
    }

    pub async fn recent_log(&self) -> Result<Bytes, Error> {
        self.call(Method::GET, routes::RECENT_LOG, Vec::new()).await
    }

    /// The answer begins only after `window`, and after the visit to at most `nodes` nodes at `rate` a second.
    pub async fn facts<T: DeserializeOwned>(&self, window: Duration, nodes: usize, rate: u32) -> Result<T, Error> {
        let route = format!("{}?windowMs={}&nodes={nodes}&rate={rate}", routes::FACTS, window.as_millis());
        self.get(&route, MAX_LISTING_BYTES).await
    }

    /// Answers after `seconds`, which the timeout must allow for.
    pub async fn activity(&self, seconds: u64) -> Result<crate::Activity, Error> {
        self.get(&format!("{}?seconds={seconds}", routes::ACTIVITY), MAX_LISTING_BYTES).await
    }

    pub async fn found(&self, request: &Found) -> Result<(), Error> {
        self.send(Method::POST, routes::FOUND, request).await
    }

    pub async fn change_members(&self, request: &ChangeMembers) -> Result<(), Error> {
        self.send(Method::PUT, routes::MEMBERS, request).await
    }

    pub async fn hand_over(&self, request: &HandOver) -> Result<(), Error> {
        self.send(Method::POST, routes::HANDOVER, request).await
    }

    pub async fn raise_level(&self, request: &RaiseLevel) -> Result<(), Error> {
        self.send(Method::PUT, routes::FEATURE_LEVEL, request).await
    }

    pub async fn recover(&self, request: &Recover) -> Result<(), Error> {
        self.send(Method::POST, routes::RECOVER, request).await
    }

    pub async fn reset(&self, request: &Reset) -> Result<(), Error> {
        self.send(Method::POST, routes::RESET, request).await
    }

    pub async fn restart(&self, request: &crate::Restart) -> Result<(), Error> {
        self.send(Method::POST, routes::RESTART, request).await
    }

    pub async fn cut_over(&self, request: &CutOver) -> Result<(), Error> {
        self.send(Method::POST, routes::CUT_OVER, request).await
    }

    pub async fn abort_bridge(&self) -> Result<(), Error> {
        self.call(Method::POST, routes::ABORT_BRIDGE, Vec::new()).await.map(drop)
    }

    pub async fn resume_bridge(&self) -> Result<(), Error> {
        self.call(Method::POST, routes::RESUME_BRIDGE, Vec::new()).await.map(drop)
    }

    pub async fn set_access(&self, request: &Access) -> Result<(), Error> {
        self.send(Method::PUT, routes::ACCESS, request).await
    }

    pub async fn set_acls(&self, request: &Acls) -> Result<(), Error> {
        self.send(Method::PUT, routes::ACLS, request).await
    }

    /// Any member that serves can answer.
    pub async fn tenants(&self) -> Result<Tenants, Error> {
        self.get(routes::TENANTS, MAX_LISTING_BYTES).await
    }

    /// A root that overlaps another's, or a name or subject that is taken, is refused as a conflict.
    pub async fn declare_tenant(&self, request: &DeclareTenant) -> Result<(), Error> {
        self.send(Method::PUT, routes::TENANTS, request).await
    }

    /// Succeeds too if there is no such tenant. If deleting much data outlasts the timeout, a further call carries on.
    pub async fn remove_tenant(&self, name: &str, manager: &str, delete_data: bool) -> Result<(), Error> {
        let (name, manager) = (escaped(name), escaped(manager));
        let path = format!("{}?name={name}&manager={manager}&deleteData={delete_data}", routes::TENANTS);
        self.call(Method::DELETE, &path, Vec::new()).await.map(drop)
    }

    pub async fn history(&self, query: &crate::HistoryQuery) -> Result<History, Error> {
        let route = if query.values { routes::HISTORY_VALUES } else { routes::HISTORY };
        let (path, recursive, limit) = (escaped(&query.path), query.recursive, query.limit);
        let mut route = format!("{route}?path={path}&recursive={recursive}&limit={limit}");
        route.extend(query.since_ms.map(|since| format!("&sinceMs={since}")));
        route.extend(query.until_ms.map(|until| format!("&untilMs={until}")));
        self.get(&route, MAX_LISTING_BYTES).await
    }

    pub async fn put_back(&self, frames: Vec<u8>) -> Result<(), Error> {
        self.call(Method::POST, routes::PUT_BACK, frames).await.map(drop)
    }

    pub async fn snapshot(&self) -> Result<(SnapshotHead, Download), Error> {
        let download = self.begin(Method::GET, routes::SNAPSHOT, Vec::new()).await?;
        let head = download.header(SNAPSHOT_HEADER).ok_or_else(|| self.no_answer("the snapshot has no head"))?;
        Ok((head, download))
    }

    /// Encoded entries, and the time up to which the log is now complete if they reach its end.
    pub async fn log(&self, ensemble: &str, after: Zxid) -> Result<(Bytes, Option<i64>), Error> {
        let path = format!("{}?ensemble={ensemble}&after={after}", routes::LOG);
        let download = self.begin(Method::GET, &path, Vec::new()).await?;
        let complete_until = download.header(COMPLETE_UNTIL_HEADER);
        Ok((download.rest(MAX_LOG_BYTES).await?, complete_until))
    }

    pub async fn note_archived(&self, request: &crate::ArchivedThrough) -> Result<(), Error> {
        self.send(Method::PUT, routes::ARCHIVED, request).await
    }

    /// For the address of `quorate backup follow`.
    pub async fn archive_status(&self) -> Result<ArchiveStatus, Error> {
        self.get(routes::ARCHIVE, MAX_ANSWER_BYTES).await
    }

    /// For the address of `quorate restore --subtree`.
    pub async fn restore_progress(&self) -> Result<crate::RestoreProgress, Error> {
        self.get(routes::RESTORE, MAX_ANSWER_BYTES).await
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, max_bytes: usize) -> Result<T, Error> {
        let body = self.begin(Method::GET, path, Vec::new()).await?.rest(max_bytes).await?;
        serde_json::from_slice(&body).map_err(|cause| self.no_answer(cause))
    }

    async fn send(&self, method: Method, path: &str, body: &impl Serialize) -> Result<(), Error> {
        let body = serde_json::to_vec(body).expect("requests have only text keys");
        self.call(method, path, body).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Bytes, Error> {
        self.begin(method, path, body).await?.rest(MAX_ANSWER_BYTES).await
    }

    /// Returns once the head of a successful answer has come.
    async fn begin(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Download, Error> {
        let request = (self.token.iter())
            .fold(Request::builder(), |request, token| request.header(TOKEN_HEADER, token))
            .method(method)
            .uri(path)
            .header(header::HOST, self.address.to_string())
            .header(
                header::CONTENT_TYPE,
                if path == routes::PUT_BACK { "application/octet-stream" } else { "application/json" },
            )
            .body(Bytes::from(body))
            .map_err(|cause| self.no_answer(cause))?;
        let (response, connection) = self.in_time(self.connect_and_exchange(request)).await?;
        let status = response.status();
        let download = Download { client: self.clone(), response, _connection: connection };
        if status.is_success() {
            return Ok(download);
        }
        Err(match serde_json::from_slice(&download.rest(MAX_ANSWER_BYTES).await?) {
            Ok(refusal) => Error::Refused { address: self.address, refusal },
            Err(_) => self.no_answer(format!("HTTP {status}")),
        })
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, impl Into<Cause>>>) -> Result<T, Error> {
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome
            .map_err(|_| self.no_answer(format!("timed out after {:?}", self.timeout)))?
            .map_err(|cause| self.no_answer(cause))
    }

    async fn connect_and_exchange(&self, request: Request<Bytes>) -> Answer {
        if let Some(proxy) = &self.proxy {
            let response = proxy(request).await?.map(|body| Full::new(body).map_err(|never| match never {}).boxed());
            return Ok((response, Connection::new()));
        }
        let request = request.map(Full::new);
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        match self.tls.clone() {
            Some((config, name)) => exchange(TlsConnector::from(config).connect(name, stream).await?, request).await,
            None => exchange(stream, request).await,
        }
    }

    fn no_answer(&self, cause: impl Into<Cause>) -> Error {
        Error::NoAnswer { address: self.address, cause: cause.into() }
    }
}

/// For a value in a query.
fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02x}")).collect()
}

/// An answer whose body is still arriving.
pub struct Download {
    client: Client,
    response: Response<Body>,
    _connection: Connection,
}

impl Download {
    /// `None` at the end of a whole answer. One that breaks off is an error.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let frame = self.client.in_time(async { self.response.body_mut().frame().await.transpose() }).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn rest(self, max_bytes: usize) -> Result<Bytes, Error> {
        Ok(self.client.in_time(Limited::new(self.response.into_body(), max_bytes).collect()).await?.to_bytes())
    }

    fn header<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(self.response.headers().get(name)?.as_bytes()).ok()
    }
}

/// Dropping it closes the socket, also when a call times out.
type Connection = tokio::task::JoinSet<hyper::Result<()>>;
type Body = BoxBody<Bytes, hyper::Error>;
type Answer = Result<(Response<Body>, Connection), Cause>;

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Answer {
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut connection = Connection::new();
    connection.spawn(driver);
    Ok((sender.send_request(request).await?.map(BodyExt::boxed), connection))
}
