//! The Jobs of a CoordinationRestore.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_quantity::ParsedQuantity;
use serde_json::{Value, json};

use super::backup::{Invocation, reporting_job};
use super::{keys, ports};
use crate::api::{RestoreSpec, Store};
use crate::cluster::Cluster;
use crate::record::MemberId;

#[derive(Clone, Copy)]
pub enum SubtreeMode<'a> {
    Compare,
    /// With the plan that it must find, unless any will do.
    Write {
        plan: Option<&'a str>,
    },
}

pub struct SubtreeJob<'a> {
    pub cluster: &'a Cluster,
    pub store: &'a Store,
    pub folder: &'a str,
    pub image: &'a str,
    pub members: Vec<MemberId>,
    pub name: String,
    pub owner: OwnerReference,
    pub spec: &'a RestoreSpec,
    pub mode: SubtreeMode<'a>,
}

/// It has one pod, which runs once and reports through its termination message. One that writes starts suspended.
pub fn subtree_job(job: &SubtreeJob) -> Value {
    let SubtreeJob { cluster, spec, .. } = *job;
    let mut run = Invocation::new(&["restore"]);
    run.add_store_access("from", job.store);
    // The name finds backups from before a recovery. The folder tells ours from those of a namesake elsewhere.
    run.add_name(cluster);
    run.flag("own-folder", job.folder);
    run.add_members(cluster, &job.members);
    run.flag("subtree", &spec.path);
    for (flag, value) in [("time", &spec.to.time), ("zxid", &spec.to.zxid), ("backup", &spec.to.backup)] {
        value.iter().for_each(|value| run.flag(flag, value));
    }
    run.arguments.extend(spec.revert_newer.then(|| "--revert-newer".into()));
    if let SubtreeMode::Write { plan } = job.mode {
        run.arguments.push("--yes".into());
        plan.iter().for_each(|plan| run.flag("if-plan", plan));
    }
    run.flag("http", &format!("[::]:{}", ports::HTTP));

    let metadata = json!({
        "name": job.name,
        "labels": {keys::SUBTREE_RESTORE_OF: cluster.name, keys::NOT_FOR_VELERO: "true"},
        "ownerReferences": [job.owner],
    });
    let mut object = reporting_job(run, cluster, job.image, resources_for_two_trees(cluster), metadata, 0);
    object["spec"]["suspend"] = matches!(job.mode, SubtreeMode::Write { .. }).into();
    object
}

/// It holds the backup's tree and the running one, and each may fill more than half of a member's memory.
fn resources_for_two_trees(cluster: &Cluster) -> Value {
    let mut resources = json!(cluster.spec.resources);
    let limit = resources["limits"]["memory"].as_str().and_then(|it| ParsedQuantity::try_from(it).ok()?.to_bytes_i64());
    if let Some(bytes) = limit {
        resources["limits"]["memory"] = bytes.saturating_mul(2).to_string().into();
    }
    resources
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::example;
    use crate::resources::typed;

    fn job(mode: SubtreeMode) -> Value {
        let spec = json!({"cluster": "orders", "path": "/$(AWS_SECRET_ACCESS_KEY)", "to": {"zxid": "0x1"}});
        subtree_job(&SubtreeJob {
            cluster: &example(json!({})),
            store: &typed(json!({"url": "s3://b"})),
            folder: "0f",
            image: "quorate:1",
            members: vec![1],
            name: "job".into(),
            owner: OwnerReference::default(),
            spec: &typed(spec),
            mode,
        })
    }

    fn has_argument(job: &Value, argument: &str) -> bool {
        job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().contains(&argument.into())
    }

    #[test]
    fn only_a_job_that_starts_suspended_can_write() {
        let (planner, writer) = (job(SubtreeMode::Compare), job(SubtreeMode::Write { plan: Some("p") }));
        assert!(!has_argument(&planner, "--yes"));
        assert!(has_argument(&writer, "--yes") && has_argument(&writer, "--if-plan=p"));
        assert_eq!((&planner["spec"]["suspend"], &writer["spec"]["suspend"]), (&json!(false), &json!(true)));
    }

    #[test]
    fn a_path_cannot_name_a_credential() {
        assert!(has_argument(&job(SubtreeMode::Compare), "--subtree=/$$(AWS_SECRET_ACCESS_KEY)"));
    }

    #[test]
    fn there_is_memory_for_two_trees() {
        assert_eq!(resources_for_two_trees(&example(json!({})))["limits"]["memory"], (1u64 << 30).to_string());
    }
}
