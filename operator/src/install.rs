//! What must outlive the plain manifest, and so cannot be in it: the definitions, and the policies that refuse to delete
//! every cluster along with the operator.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracing::warn;

use crate::api::definitions;
use crate::error::Error;
use crate::objects::FIELD_MANAGER;

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub async fn apply_definitions(client: &Client) -> Result<(), Error> {
    for definition in definitions() {
        apply::<CustomResourceDefinition>(client, &definition).await?;
    }
    Ok(())
}

/// Tries until it succeeds, since the API server accepts a policy only once it knows the kind that it refers to.
pub async fn apply_policies(client: Client, namespace: String) {
    while let Err(error) = try_apply_policies(&client, &namespace).await {
        warn!(%error, "cannot apply the policies that keep clusters when the operator is removed");
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

async fn try_apply_policies(client: &Client, namespace: &str) -> Result<(), Error> {
    let names = definitions().map(|definition| definition["metadata"]["name"].clone());
    let rule = json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": names});
    let message = "deleting this definition would delete every resource of its kind; to do that, first delete the \
                   ValidatingAdmissionPolicyBinding quorate-keep-definitions";
    refuse_deletion(client, "quorate-keep-definitions", rule, message, None).await?;

    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": [namespace]});
    let message = "this namespace holds a CoordinationCluster as well as the operator; delete that first";
    refuse_deletion(client, "quorate-keep-namespace", rule, message, Some(namespace)).await
}

/// With `while_clusters_in`, the policy is evaluated once for each cluster there, and so not at all if there is none.
async fn refuse_deletion(
    client: &Client,
    name: &str,
    mut rule: Value,
    message: &str,
    while_clusters_in: Option<&str>,
) -> Result<(), Error> {
    (rule["apiVersions"], rule["operations"]) = (json!(["*"]), json!(["DELETE"]));
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let mut policy = json!({
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": message}],
    });
    let mut binding = json!({"policyName": name, "validationActions": ["Deny"]});
    if let Some(namespace) = while_clusters_in {
        policy["paramKind"] = json!({"apiVersion": "quorate.dev/v1alpha1", "kind": "CoordinationCluster"});
        binding["paramRef"] = json!({"namespace": namespace, "selector": {}, "parameterNotFoundAction": "Allow"});
    }
    apply::<ValidatingAdmissionPolicy>(client, &object("ValidatingAdmissionPolicy", policy)).await?;
    apply::<ValidatingAdmissionPolicyBinding>(client, &object("ValidatingAdmissionPolicyBinding", binding)).await
}

async fn apply<K>(client: &Client, object: &Value) -> Result<(), Error>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let name = object["metadata"]["name"].as_str().expect("each is named");
    let params = PatchParams::apply(FIELD_MANAGER).force();
    Ok(Api::<K>::all(client.clone()).patch_metadata(name, &params, &Patch::Apply(object)).await.map(drop)?)
}
