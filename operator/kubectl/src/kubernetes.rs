//! The API server that kubectl would use.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use quorate_shell::Exit;

const HEADING: &str = "Kubernetes";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

// Names and meanings are kubectl's.
#[derive(clap::Args)]
pub struct Flags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, help_heading = HEADING)]
    namespace: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true, help_heading = HEADING)]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    kubeconfig: Option<PathBuf>,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER", global = true, help_heading = HEADING)]
    as_user: Option<String>,
    /// A group to impersonate
    #[arg(long, value_name = "GROUP", requires = "as_user", global = true, help_heading = HEADING)]
    as_group: Vec<String>,
}

impl Flags {
    pub async fn connect(self) -> anyhow::Result<Kubernetes> {
        let mut config = self.config().await.map_err(|error| Exit::Usage.because(format!("{error}")))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let mut flags = format!("--namespace {namespace}");
        flags.extend(self.context.map(|context| format!(" --context {context}")));
        flags.extend(self.kubeconfig.map(|file| format!(" --kubeconfig {}", file.display())));
        if self.as_user.is_some() {
            config.auth_info.impersonate = self.as_user;
            config.auth_info.impersonate_groups = Some(self.as_group);
        }
        let client = config.clone().try_into().context("cannot use the kubeconfig")?;
        Ok(Kubernetes { client, config, namespace, flags })
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let is_configured = self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some()
            || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let kubeconfig = match &self.kubeconfig {
            Some(file) => Kubeconfig::read_from(file)?,
            // A kubeconfig that is broken must not send us to the cluster that we happen to run in.
            None if is_configured => Kubeconfig::read()?,
            None => return Config::incluster().map_err(|_| anyhow!("found no kubeconfig; name one with --kubeconfig")),
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
    }
}

#[derive(Clone)]
pub struct Kubernetes {
    client: Client,
    config: Config,
    pub namespace: String,
    /// For the commands that we suggest, which must reach the same place.
    pub flags: String,
}

impl Kubernetes {
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub fn api<K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// A member's 503 is its answer, and not the API server's request to try again.
    pub fn client_without_retries(&self) -> anyhow::Result<Client> {
        let mut config = self.config.clone();
        config.default_retry = false;
        config.try_into().context("cannot use the kubeconfig")
    }

    pub async fn may_forward_to(&self, pod: &str) -> anyhow::Result<bool> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            namespace: Some(self.namespace.clone()),
            verb: Some("get".into()),
            resource: Some("pods".into()),
            subresource: Some("portforward".into()),
            name: Some(pod.into()),
            ..ResourceAttributes::default()
        });
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await.map_err(explain)?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// For one of the operator's kinds.
    pub fn custom_api(&self, kind: &str) -> Api<DynamicObject> {
        self.dynamic_api(&custom_resource(kind))
    }

    pub fn dynamic_api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, kind)
    }

    /// The values of a Secret's keys. Those that it lacks are `None`.
    pub async fn secret<const N: usize>(&self, name: &str, keys: [&str; N]) -> anyhow::Result<[Option<String>; N]> {
        let data = self.api::<Secret>().get(name).await.map_err(explain)?.data.unwrap_or_default();
        Ok(keys.map(|key| data.get(key).map(|value| String::from_utf8_lossy(&value.0).into_owned())))
    }
}

pub fn custom_resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("quorate.dev", "v1alpha1", kind))
}

/// The API server's own message, with our exit code.
pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => match status.code {
            401 | 403 => Exit::Denied.because(status.message),
            // Only the absence of a whole kind comes without a name.
            404 if status.details.as_ref().is_none_or(|details| details.name.is_empty()) => {
                Exit::NotFound.because("Kubernetes does not know quorate's resources; is the operator installed?")
            }
            404 => Exit::NotFound.because(status.message),
            409 => Exit::Conflict.because(status.message),
            _ => anyhow!("{}", status.message),
        },
        kube::Error::Service(_) | kube::Error::HyperError(_) => {
            let error = anyhow::Error::from(error);
            Exit::Unreachable.because(format!("cannot reach Kubernetes: {}", error.root_cause()))
        }
        other => other.into(),
    }
}
