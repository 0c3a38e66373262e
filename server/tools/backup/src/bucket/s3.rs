//! What S3 needs beyond what `object_store` does: a checksum on each upload, and a clear error for a wrong region.
//!
//! A bucket with Object Lock refuses an upload without a checksum. `object_store` offers only `x-amz-checksum-*`, which
//! several other S3 stores refuse, so we send `Content-MD5`. S3 wants that header signed, so we sign again.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use md5::{Digest, Md5};
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::transport::Connector;

#[derive(Debug)]
pub struct S3Connector {
    pub connector: Connector,
    pub credentials: AwsCredentialProvider,
}

impl HttpConnector for S3Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(S3 { client: self.connector.connect(options)?, credentials: self.credentials.clone() }))
    }
}

#[derive(Debug)]
struct S3 {
    client: HttpClient,
    credentials: AwsCredentialProvider,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// From `Credential=KEY/DATE/REGION/SERVICE/aws4_request`.
fn signed_region(headers: &HeaderMap) -> Option<String> {
    let (scope, _) = header(headers, AUTHORIZATION.as_str())?.split_once("/aws4_request")?;
    scope.rsplit('/').nth(1).map(str::to_owned)
}

fn permanent(cause: impl ToString) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, io::Error::other(cause.to_string()))
}

#[async_trait::async_trait]
impl HttpService for S3 {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let region = signed_region(request.headers());
        // Either the user chose another checksum, or it is a directory bucket, which takes no MD5 and has no locks.
        let is_exempt = |name: &str| name.starts_with("x-amz-checksum-") || name == "x-amz-s3session-token";
        if request.method() == Method::PUT && !request.headers().keys().any(|name| is_exempt(name.as_str())) {
            add_checksum(&mut request).await?;
        }
        // Also for other requests, since a retry of a slow transfer may come after the first signature has expired.
        if let Some(region) = region.as_ref().filter(|_| !request.headers().contains_key("x-amz-s3session-token")) {
            self.sign(&mut request, region).await.map_err(permanent)?;
        }
        let response = self.client.execute(request).await?;
        match (header(response.headers(), "x-amz-bucket-region"), region) {
            (Some(actual), Some(ours)) if actual != ours && matches!(response.status().as_u16(), 301 | 400) => {
                Err(permanent(format!("the bucket is in region {actual}, not {ours}; set AWS_REGION={actual}")))
            }
            _ => Ok(response),
        }
    }
}

async fn add_checksum(request: &mut HttpRequest) -> Result<(), HttpError> {
    let (mut body, mut hash) = (request.body().clone(), Md5::new());
    while let Some(frame) = body.frame().await {
        hash.update(frame?.into_data().unwrap_or_default());
    }
    request.headers_mut().insert("content-md5", STANDARD.encode(hash.finalize()).parse().map_err(permanent)?);
    Ok(())
}

impl S3 {
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> object_store::Result<()> {
        let credential = self.credentials.get_credential().await?;
        // Absent if the payload is unsigned.
        let sha256 = header(request.headers(), "x-amz-content-sha256").and_then(|text| hex::decode(text).ok());
        request.headers_mut().remove(AUTHORIZATION);
        let authorizer = AwsAuthorizer::new(&credential, "s3", region).with_sign_payload(sha256.is_some());
        authorizer.try_authorize(request, sha256.as_deref())
    }
}
