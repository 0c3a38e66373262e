//! The pods that reach an object store or Apache's files. None is a member, so none carries the cluster's label.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::pod::{container_security, namespace_variable, own_peer_domain, spec_for, zone_affinity};
use super::{keys, ports};
use crate::api::{Action, BackupPolicy, ClaimPath, RestoreFrom, Store};
use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::record::MemberId;

const JOB_DEADLINE_SECONDS: u32 = 6 * 60 * 60;
const JOB_KEPT_SECONDS: u32 = 24 * 60 * 60;

/// A running ensemble, as its backups need to know it.
pub struct Source<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a BackupPolicy,
    pub image: &'a str,
    pub members: Vec<MemberId>,
    /// Its id.
    pub ensemble: &'a str,
    /// Where in the store its backups go.
    pub folder: &'a str,
}

impl Source<'_> {
    /// Of all that decides where a backup's Job writes, and what it deletes.
    pub fn digest(&self) -> String {
        short_digest(&(&self.policy.destination, &self.policy.retention, self.folder))
    }
}

/// One run of `quorate`, as it is put together.
#[derive(Default)]
pub(super) struct Invocation {
    pub(super) arguments: Vec<String>,
    variables: Vec<Value>,
    secrets: Vec<Value>,
    volumes: Vec<Value>,
    mounts: Vec<Value>,
    service_account: Option<String>,
    uses_azure_identity: bool,
}

/// Kubernetes would expand `$(NAME)`, and so put a credential where the spec's author can read it.
fn escape_variables(text: &str) -> String {
    text.replace('$', "$$")
}

impl Invocation {
    pub(super) fn new(words: &[&str]) -> Self {
        let arguments = words.iter().map(|word| escape_variables(word)).collect();
        Self { arguments, variables: vec![namespace_variable()], ..Self::default() }
    }

    pub(super) fn flag(&mut self, name: &str, value: &str) {
        self.arguments.push(format!("--{name}={}", escape_variables(value)));
    }

    fn variable(&mut self, name: &str, value: &str) {
        self.variables.push(json!({"name": name, "value": escape_variables(value)}));
    }

    /// Returns where it is mounted.
    fn mount(&mut self, name: &str, kind: &str, source: Value) -> String {
        let path = format!("/mnt/{name}");
        self.volumes.push(json!({"name": name, kind: source}));
        self.mounts.push(json!({"name": name, "mountPath": path}));
        path
    }

    fn secret_file(&mut self, name: &str, secret: &str, key: &str) -> String {
        let source = json!({"secretName": secret, "items": [{"key": key, "path": key}]});
        format!("{}/{key}", self.mount(name, "secret", source))
    }

    pub(super) fn add_store_access(&mut self, flag: &str, store: &Store) {
        self.flag(flag, &store.url);
        if let Some(endpoint) = &store.endpoint {
            let (name, allow_http) = match store.is_azure() {
                true => ("AZURE_STORAGE_ENDPOINT", "AZURE_ALLOW_HTTP"),
                false => ("AWS_ENDPOINT", "AWS_ALLOW_HTTP"),
            };
            self.variable(name, endpoint);
            self.variable(allow_http, &endpoint.starts_with("http:").to_string());
        }
        if let Some(account) = &store.account {
            self.variable("AZURE_STORAGE_ACCOUNT_NAME", account);
        }
        self.uses_azure_identity = store.is_azure() && store.service_account_name.is_some();
        if let Some(region) = &store.region {
            self.variable("AWS_REGION", region);
        }
        if let Some(secret) = &store.encryption_secret_name {
            let file = self.secret_file("encryption", secret, "keys");
            self.flag("encryption-key-file", &file);
        }
        if let Some(secret) = &store.ca_secret_name {
            let file = self.secret_file("store-ca", secret, "ca.crt");
            self.variable("SSL_CERT_FILE", &file);
        }
        self.arguments.extend(store.allow_unencrypted.then(|| "--allow-unencrypted".into()));
        self.secrets.extend(store.credentials_secret_name.iter().map(|name| json!({"secretRef": {"name": name}})));
        self.service_account.clone_from(&store.service_account_name);
    }

    pub(super) fn add_name(&mut self, cluster: &Cluster) {
        self.arguments.push(format!("--name=$(POD_NAMESPACE)/{}", cluster.name));
    }

    fn add_member_access(&mut self, Source { cluster, policy, members, ensemble, folder, .. }: &Source) {
        self.add_store_access("to", &policy.destination);
        self.add_name(cluster);
        self.add_members(cluster, members);
        if ensemble != folder {
            let number = |id| u64::from_str_radix(id, 16).unwrap_or_default();
            self.variable("QUORATE_TIMELINE", &format!("{:016x}", number(ensemble) ^ number(folder)));
        }
    }

    pub(super) fn add_members(&mut self, cluster: &Cluster, members: &[MemberId]) {
        let address = |id| format!("{}.{}:{}", cluster.pod_name(id), own_peer_domain(cluster), ports::ADMIN);
        let addresses: Vec<_> = members.iter().copied().map(address).collect();
        let tls = self.mount("tls", "secret", json!({"secretName": cluster.child("tls")}));
        self.arguments.push(format!("--admin={}", addresses.join(",")));
        for (flag, file) in [("certificate", "tls.crt"), ("key", "tls.key"), ("ca", "ca.crt")] {
            self.flag(flag, &format!("{tls}/{file}"));
        }
    }

    fn mount_claim(&mut self, name: &str, directory: &ClaimPath) -> String {
        let source = json!({"claimName": directory.claim_name, "readOnly": true});
        format!("{}/{}", self.mount(name, "persistentVolumeClaim", source), directory.path.trim_start_matches('/'))
    }

    pub(super) fn template(self, cluster: &Cluster, label: &str, image: &str, resources: Value) -> Value {
        let mut labels = cluster.spec.pod.labels.clone();
        labels.retain(|key, _| !key.starts_with("quorate.dev/"));
        labels.insert(label.into(), cluster.name.clone());
        // A restored pod would start on the original's backups before the operator could stop it.
        labels.insert(keys::NOT_FOR_VELERO.into(), "true".into());
        if self.uses_azure_identity {
            labels.entry("azure.workload.identity/use".into()).or_insert_with(|| "true".into());
        }
        let mut annotations = cluster.spec.pod.annotations.clone();
        annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert_with(|| "quorate".into());
        let mut spec = spec_for(cluster);
        spec["serviceAccountName"] = json!(self.service_account);
        spec["volumes"] = self.volumes.into();
        spec["containers"] = json!([{
            "name": "quorate",
            "image": image,
            "imagePullPolicy": cluster.spec.image_pull_policy,
            "args": self.arguments,
            "env": self.variables,
            "envFrom": self.secrets,
            "volumeMounts": self.mounts,
            "resources": resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": container_security(),
        }]);
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }
}

/// For a pod that streams, and never holds the tree.
fn streaming_resources() -> Value {
    json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}})
}

/// An autoscaler that removed the node would make the Job start again from the beginning.
fn keep_node(template: &mut Value) {
    template["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false".into();
    template["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] = "true".into();
}

/// `certificates` is a digest of the members' Secret, so that a change replaces the pod. A running pod would see the
/// new Secret up to a minute late.
pub fn archiver(source: &Source, certificates: &str) -> Value {
    let cluster = source.cluster;
    let mut run = Invocation::new(&["backup", "follow"]);
    run.add_member_access(source);
    run.flag("http", &format!("[::]:{}", ports::HTTP));
    // A variable, because an older image would refuse the flag.
    run.variable("QUORATE_HISTORY_ADDRESS", &format!("[::]:{}", ports::ADMIN));
    let mut template = run.template(cluster, keys::ARCHIVER, source.image, streaming_resources());
    template["metadata"]["annotations"][keys::CERTIFICATES] = certificates.into();
    template["spec"]["containers"][0]["ports"] =
        json!([{"name": "http", "containerPort": ports::HTTP}, {"name": "admin", "containerPort": ports::ADMIN}]);
    // By default a pod stays on a lost node for five minutes, in which nothing would be archived.
    let briefly = ["unreachable", "not-ready"].map(|state| {
        let key = format!("node.kubernetes.io/{state}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10})
    });
    template["spec"]["tolerations"] = cluster.spec.pod.tolerations.iter().map(|it| json!(it)).chain(briefly).collect();
    let mut metadata = cluster.metadata(&cluster.child("archiver"));
    metadata["labels"][keys::NOT_FOR_VELERO] = "true".into();
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            "replicas": 1,
            "revisionHistoryLimit": 1,
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": {keys::ARCHIVER: cluster.name}},
            "template": template,
        },
    })
}

/// The Job of a CoordinationBackup. It reports through its termination message.
pub fn backup_job(source: &Source, action: Action, owner: &OwnerReference) -> Value {
    let Source { cluster, policy, image, .. } = *source;
    let (run, resources) = match action {
        Action::Backup => {
            let mut run = Invocation::new(&["backup"]);
            run.add_member_access(source);
            run.flag("keep", &policy.retention.count.to_string());
            run.flag("keep-for", &format!("{}d", policy.retention.days));
            (run, streaming_resources())
        }
        Action::Drill => {
            let mut run = Invocation::new(&["backup", "drill"]);
            let scratch = run.mount("scratch", "emptyDir", json!({}));
            run.add_store_access("from", &policy.destination);
            run.flag("ensemble", source.folder);
            run.add_name(cluster);
            run.flag("scratch", &scratch);
            (run, json!(cluster.spec.resources))
        }
    };
    let metadata = json!({
        "name": owner.name,
        "labels": {keys::BACKUP_OF: cluster.name, keys::NOT_FOR_VELERO: "true"},
        "annotations": {keys::APPLIED: source.digest()},
        "ownerReferences": [owner],
    });
    reporting_job(run, cluster, image, resources, metadata, 1)
}

/// A Job whose pod reports through its termination message.
pub(super) fn reporting_job(
    mut run: Invocation,
    cluster: &Cluster,
    image: &str,
    resources: Value,
    metadata: Value,
    retries: u32,
) -> Value {
    run.flag("report", "/dev/termination-log");
    // The members' NetworkPolicy admits this label to the admin port.
    let mut template = run.template(cluster, keys::BACKUP_OF, image, resources);
    template["spec"]["restartPolicy"] = "Never".into();
    keep_node(&mut template);
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {
            "backoffLimit": retries,
            "activeDeadlineSeconds": JOB_DEADLINE_SECONDS,
            "ttlSecondsAfterFinished": JOB_KEPT_SECONDS,
            "template": template,
        },
    })
}

/// Fills a member's volume before that member first runs. It tries until it succeeds or is deleted.
pub fn restore_job(
    cluster: &Cluster,
    from: &RestoreFrom,
    image: &str,
    member: MemberId,
    zone: Option<&str>,
    digest: &str,
) -> Value {
    let mut run = Invocation::new(&[if from.apache.is_some() { "import" } else { "restore" }, "--if-empty"]);
    if let Some(backup) = &from.backup {
        run.add_store_access("from", &backup.store);
        let choices =
            [("name", &backup.cluster), ("backup", &backup.id), ("time", &backup.time), ("zxid", &backup.zxid)];
        choices
            .iter()
            .filter_map(|(flag, value)| Some((flag, value.as_ref()?)))
            .for_each(|(flag, it)| run.flag(flag, it));
    }
    if let Some(apache) = &from.apache {
        let data = run.mount_claim("apache", &apache.data);
        run.arguments.push(escape_variables(&data));
        // By naming one member's claim, the user asserts that it is complete. This is a variable because an older image
        // would refuse the flag.
        run.variable("QUORATE_ASSUME_COMPLETE", "true");
        let log = apache.log.as_ref().map(|log| match log.claim_name == apache.data.claim_name {
            // A pod that names one claim in two volumes never starts.
            true => format!("/mnt/apache/{}", log.path.trim_start_matches('/')),
            false => run.mount_claim("apache-log", log),
        });
        log.iter().for_each(|log| run.flag("log-dir", log));
    }
    let into = run.mount("data", "persistentVolumeClaim", json!({"claimName": cluster.child(member)}));
    run.flag("into", &into);

    let mut template = run.template(cluster, keys::RESTORE_OF, image, json!(cluster.spec.resources));
    template["spec"]["restartPolicy"] = "OnFailure".into();
    keep_node(&mut template);
    template["spec"]["affinity"] = json!({"nodeAffinity": zone.map(zone_affinity)});
    let mut metadata = cluster.metadata(&cluster.child("restore"));
    metadata["annotations"] = json!({keys::APPLIED: digest});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"backoffLimit": i32::MAX, "template": template},
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::example;

    fn archiver_template(spec: Value, folder: &str) -> Value {
        let cluster = &example(spec);
        let policy = cluster.spec.backup.as_ref().unwrap();
        let source = Source { cluster, policy, image: "quorate:1", members: vec![1], ensemble: "0f", folder };
        archiver(&source, "")["spec"]["template"].take()
    }

    fn variable(template: &Value, name: &str) -> Option<Value> {
        let variables = template["spec"]["containers"][0]["env"].as_array().unwrap();
        variables.iter().find(|it| it["name"] == name).map(|it| it["value"].clone())
    }

    #[test]
    fn a_users_text_cannot_name_a_credential_or_join_the_service() {
        let spec = json!({
            "pod": {"labels": {keys::CLUSTER: "orders"}},
            "backup": {"destination": {"url": "s3://b/$(AWS_SECRET_ACCESS_KEY)", "credentialsSecretName": "s3"}},
        });
        let template = archiver_template(spec, "0f");
        assert_eq!(template["spec"]["containers"][0]["args"][2], "--to=s3://b/$$(AWS_SECRET_ACCESS_KEY)");
        assert_eq!(template["metadata"]["labels"][keys::CLUSTER], Value::Null);
    }

    #[test]
    fn a_copied_archiver_names_nothing_of_the_original() {
        let template = archiver_template(json!({"backup": {"destination": {"url": "s3://b"}}}), "0f");
        assert!(!template.to_string().contains("shop"), "{template}");
        assert_eq!(variable(&template, "QUORATE_TIMELINE"), None);
    }

    #[test]
    fn a_forked_history_is_archived_in_its_own_folder() {
        let template = archiver_template(json!({"backup": {"destination": {"url": "s3://b"}}}), "ff");
        assert_eq!(variable(&template, "QUORATE_TIMELINE").unwrap(), "00000000000000f0");
    }

    #[test]
    fn azures_workload_identity_gets_its_label_and_its_account() {
        let store = json!({"url": "az://backups", "account": "shop", "serviceAccountName": "backups"});
        let template = archiver_template(json!({"backup": {"destination": store}}), "0f");
        assert_eq!(template["metadata"]["labels"]["azure.workload.identity/use"], "true");
        assert_eq!(variable(&template, "AZURE_STORAGE_ACCOUNT_NAME").unwrap(), "shop");
    }
}
