//! What a restore's Job and its pod say of the work.

use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use quorate_admin::{RestoreProgress, SubtreeReport};
use serde_json::json;

use super::decide::JobState;
use crate::api::RestoreFailure;
use crate::error::{Error, ignore_not_found};
use crate::events::find_refusal;
use crate::objects::delete_params_for;
use crate::observe::pods_of;
use crate::pods;
use crate::resources::ports;

const PROGRESS_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn observe(client: &Client, job: &Job) -> Result<JobState, Error> {
    let pods = pods_of(client, job).await?;
    if let Some(ended) = outcome(job, pods.last()) {
        return Ok(ended);
    }
    let Some(pod) = pods.last() else {
        if job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true)) {
            return Ok(JobState::Suspended);
        }
        return Ok(JobState::Active { message: find_refusal(client, job).await?, made: None });
    };
    let progress = fetch_progress(pod).await;
    let made = if let Some(RestoreProgress::Writing { made, .. }) = progress { Some(made) } else { None };
    Ok(JobState::Active { message: progress.map(|it| it.to_string()).or_else(|| pods::why_not_running(pod)), made })
}

/// A mesh or a NetworkPolicy may keep us out, which costs only the detail.
async fn fetch_progress(pod: &Pod) -> Option<RestoreProgress> {
    let address = SocketAddr::new(pods::address(pod).filter(|_| pods::is_running(pod))?, ports::HTTP);
    quorate_admin::Client::new(address).with_timeout(PROGRESS_TIMEOUT).restore_progress().await.ok()
}

/// Goes by the `quorate` container first, since with a classic sidecar neither the pod nor the Job ever ends.
fn outcome(job: &Job, pod: Option<&Pod>) -> Option<JobState> {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let end = conditions.find(|it| matches!(it.type_.as_str(), "Complete" | "Failed") && it.status == "True");
    let Some(exit) = pod.and_then(pods::exit) else {
        let end = end?;
        if end.type_ == "Complete" {
            return Some(JobState::Done(None));
        }
        let cause = match pod.and_then(|pod| pod.status.as_ref()?.message.clone()) {
            Some(eviction) => eviction,
            None if end.reason.as_deref() == Some("BackoffLimitExceeded") => "its pod was deleted".into(),
            None => end.message.clone().unwrap_or_default(),
        };
        return Some(JobState::Failed { failure: None, cause, report: None });
    };
    let report = exit.message.as_ref().and_then(|text| serde_json::from_str::<SubtreeReport>(text).ok());
    let failure = match exit.exit_code {
        0 => return Some(JobState::Done(report)),
        1 => Some(RestoreFailure::Other),
        2 => Some(RestoreFailure::Invalid),
        3 => Some(RestoreFailure::Unreachable),
        4 => Some(RestoreFailure::NotAllowed),
        5 => Some(RestoreFailure::NotFound),
        6 => Some(RestoreFailure::Conflict),
        8 => Some(RestoreFailure::OutcomeUnknown),
        _ => None,
    };
    // Our own errors begin with the program's name, and the argument parser's are followed by advice on --help.
    let mut log = exit.message.as_deref().unwrap_or_default().lines();
    let logged = log.find_map(|line| line.strip_prefix("quorate: ").or_else(|| line.strip_prefix("error: ")));
    let cause = report.as_ref().and_then(|report| report.error.clone()).or(logged.map(Into::into));
    Some(JobState::Failed { failure, cause: cause.unwrap_or_else(|| pods::describe_exit(exit)), report })
}

fn api(client: &Client, job: &Job) -> Api<Job> {
    Api::namespaced(client.clone(), &job.namespace().unwrap_or_default())
}

pub async fn resume(client: &Client, job: &Job) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"metadata": {"uid": job.uid()}, "spec": {"suspend": false}}));
    Ok(api(client, job).patch(&job.name_any(), &PatchParams::default(), &patch).await.map(drop)?)
}

/// A classic sidecar outlives the work, and would keep the Job running until its deadline.
pub async fn stop_sidecar(client: &Client, job: &Job) -> Result<(), Error> {
    if pods_of(client, job).await?.iter().any(|pod| pods::exit(pod).is_some() && pods::has_running_sidecar(pod)) {
        ignore_not_found(api(client, job).delete(&job.name_any(), &delete_params_for(job)).await)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::resources::typed;

    fn failure_of(exit: Value) -> (Option<RestoreFailure>, String) {
        let pod = json!({"status": {"containerStatuses": [{"name": "quorate", "state": {"terminated": exit}}]}});
        match outcome(&Job::default(), Some(&typed(pod))) {
            Some(JobState::Failed { failure, cause, .. }) => (failure, cause),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_failure_is_told_in_the_commands_own_words() {
        let missing = json!({"exitCode": 5, "message": "  Reading the backup\nquorate: the backup has no node\n"});
        assert_eq!(failure_of(missing), (Some(RestoreFailure::NotFound), "the backup has no node".into()));
        let misused = json!({"exitCode": 2, "message": "error: invalid value\n\nFor more information, try '--help'."});
        assert_eq!(failure_of(misused), (Some(RestoreFailure::Invalid), "invalid value".into()));
        let stopped = json!({"exitCode": 6, "message": r#"{"made": 3, "error": "stopped after 3"}"#});
        assert_eq!(failure_of(stopped), (Some(RestoreFailure::Conflict), "stopped after 3".into()));
    }

    #[test]
    fn a_killed_command_has_not_said_what_it_did() {
        let killed = json!({"exitCode": 137, "reason": "OOMKilled"});
        assert_eq!(failure_of(killed), (None, "it exited with code 137: OOMKilled".into()));
    }
}
