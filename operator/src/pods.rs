//! What a pod says about its `quorate` container, and about its keeper.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::plan::{Keeper, RestartStage};
use crate::resources::keys;

const KEEPER_PREFIX: &str = "keeper-";

/// An annotation that a pod has during a restart in place. It says what ran before.
#[derive(Deserialize, Serialize)]
pub struct RestartMark {
    since: Timestamp,
    image: String,
    container: Option<String>,
}

impl RestartMark {
    pub fn new(pod: &Pod) -> Self {
        Self { since: Timestamp::now(), image: image(pod).into(), container: container_id(pod).cloned() }
    }

    pub fn read(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.annotations().get(keys::RESTARTING)?).ok()
    }

    pub fn age_seconds(&self) -> i64 {
        Timestamp::now().as_second() - self.since.as_second()
    }
}

/// A container's status names its image as the runtime does, so only its id shows that the kubelet has acted.
pub fn restart_stage(pod: &Pod) -> Option<RestartStage> {
    let mark = RestartMark::read(pod)?;
    let is_former = mark.image != image(pod) && mark.container.as_ref() == container_id(pod);
    Some(if is_former { RestartStage::Stopping } else { RestartStage::Started })
}

pub fn image(pod: &Pod) -> &str {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.find(|it| it.name == "quorate").and_then(|it| it.image.as_deref()).unwrap_or_default()
}

fn container_id(pod: &Pod) -> Option<&String> {
    container(pod)?.container_id.as_ref()
}

/// An ephemeral container is never restarted or removed, so each keeper needs a name of its own. This allows one
/// attempt for each run of the member's container.
pub fn next_keeper(pod: &Pod) -> String {
    format!("{KEEPER_PREFIX}{}", container(pod).map_or(0, |container| container.restart_count))
}

pub fn keeper(pod: &Pod) -> Keeper {
    let name = next_keeper(pod);
    let statuses = || pod.status.iter().flat_map(|status| status.ephemeral_container_statuses.iter().flatten());
    let runs = |it: &ContainerStatus| it.state.as_ref().is_some_and(|state| state.running.is_some());
    let is_starting = |it: &ContainerStatus| {
        let waiting = it.state.as_ref().and_then(|state| state.waiting.as_ref());
        waiting.is_some_and(|it| matches!(it.reason.as_deref(), None | Some("ContainerCreating" | "PodInitializing")))
    };
    let mut added = pod.spec.iter().flat_map(|spec| spec.ephemeral_containers.iter().flatten());
    if statuses().any(|it| it.name.starts_with(KEEPER_PREFIX) && runs(it)) {
        Keeper::Running
    } else if statuses().any(|it| it.name == name && !is_starting(it))
        || pod.annotations().get(keys::KEEPER_REFUSED) == Some(&name)
    {
        Keeper::Failed
    } else if added.any(|it| it.name == name) {
        Keeper::Starting
    } else {
        Keeper::Absent
    }
}

pub fn address(pod: &Pod) -> Option<IpAddr> {
    pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
}

pub fn is_running(pod: &Pod) -> bool {
    container(pod).and_then(|container| container.state.as_ref()).is_some_and(|state| state.running.is_some())
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

/// Whether Services send clients to it.
pub fn is_endpoint(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    condition(pod, "PodScheduled").is_some_and(|scheduled| scheduled.status == "False")
}

/// Whether an injected init container has yet to finish, such as the one in which Velero fills a volume.
pub fn is_initializing(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.init_containers.iter().flatten().next().is_some())
        && condition(pod, "Initialized").is_none_or(|initialized| initialized.status != "True")
}

/// A restart in place makes a pod new.
pub fn is_older_than(pod: &Pod, seconds: i32) -> bool {
    let began = RestartMark::read(pod).map(|mark| mark.since).or(pod.creation_timestamp().map(|time| time.0));
    began.is_some_and(|began| Timestamp::now().as_second() - began.as_second() > seconds.into())
}

/// Whether it is in a state that waiting does not end. Waiting for a node, a volume or an init container is not one.
pub fn is_failing(pod: &Pod) -> bool {
    const REASONS: [&str; 5] =
        ["CrashLoopBackOff", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    let mut reasons = lists.flatten().flatten().filter_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
    failed_exit(pod).is_some() || reasons.any(|reason| REASONS.contains(&reason))
}

pub fn why_not_running(pod: &Pod) -> Option<String> {
    if let Some(unscheduled) = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False") {
        return Some(format!("Unschedulable: {}", unscheduled.message.as_deref().unwrap_or_default()));
    }
    if let Some(exit) = failed_exit(pod) {
        return Some(describe_exit(exit));
    }
    let mut init = pod.status.as_ref()?.init_container_statuses.iter().flatten();
    if let Some(busy) = init.find(|container| !container.ready).filter(|_| is_initializing(pod)) {
        let why = why_waiting(busy).unwrap_or_else(|| "it has not finished".into());
        return Some(format!("init container {}: {why}", busy.name));
    }
    why_waiting(container(pod)?)
}

fn why_waiting(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    Some([&waiting.reason, &waiting.message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": "))
}

/// How its container ended, if it has. The pod itself never ends if a classic sidecar was injected.
pub fn exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    container(pod)?.state.as_ref()?.terminated.as_ref()
}

pub fn has_running_sidecar(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|it| it.name != "quorate" && it.state.as_ref().is_some_and(|state| state.running.is_some()))
}

fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == "quorate")
}

pub fn is_ready(pod: &Pod) -> bool {
    container(pod).is_some_and(|container| container.ready)
}

fn last_exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let container = container(pod)?;
    [&container.state, &container.last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref())
}

/// One from before a restart in place says nothing about that restart.
pub fn failed_exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let since = RestartMark::read(pod).map(|mark| mark.since.as_second());
    last_exit(pod).filter(|exit| exit.exit_code != 0 && exit.finished_at.as_ref().map(|at| at.0.as_second()) >= since)
}

/// The kubelet puts the end of the log in the message. A start that cannot go on gives its reason in the last line of
/// standard error. The audit trail is on standard output, and the runtime merges the two in no certain order.
pub fn describe_exit(exit: &ContainerStateTerminated) -> String {
    let is_logged = |line: &&str| !line.trim().is_empty() && !line.starts_with(r#"{"audit":"#);
    let last_line = exit.message.as_deref().and_then(|log| log.lines().rfind(is_logged));
    let kubelet_reason = exit.reason.as_deref();
    let cause = kubelet_reason.filter(|reason| *reason == "OOMKilled").or(last_line).or(kubelet_reason);
    format!("it exited with code {}: {}", exit.exit_code, cause.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_init_container(state: Value) -> Pod {
        let own = json!({"name": "quorate", "state": {"waiting": {"reason": "PodInitializing"}}});
        let status = json!({"initContainerStatuses": [{"name": "mesh", "state": state}], "containerStatuses": [own]});
        serde_json::from_value(json!({"spec": {"initContainers": [{"name": "mesh"}]}, "status": status})).unwrap()
    }

    #[test]
    fn a_restart_lasts_until_another_container_runs_and_is_not_failed_by_an_older_crash() {
        let crash = json!({"terminated": {"exitCode": 137, "finishedAt": "2020-01-01T00:00:00Z"}});
        let pod = |image, id, mark: Option<&RestartMark>| -> Pod {
            let annotations: Value = mark.iter().map(|mark| (keys::RESTARTING, json!(mark).to_string())).collect();
            crate::resources::typed(json!({
                "metadata": {"annotations": annotations, "creationTimestamp": "2020-01-01T00:00:00Z"},
                "spec": {"containers": [{"name": "quorate", "image": image}]},
                "status": {"containerStatuses": [{"name": "quorate", "containerID": id, "lastState": crash}]},
            }))
        };
        let before = pod("old", "1", None);
        assert!(restart_stage(&before).is_none() && is_failing(&before) && is_older_than(&before, 600));

        let mark = RestartMark::new(&before);
        let patched = pod("new", "1", Some(&mark));
        assert_eq!(restart_stage(&patched), Some(RestartStage::Stopping));
        assert!(!is_failing(&patched) && !is_older_than(&patched, 600));
        assert_eq!(restart_stage(&pod("new", "2", Some(&mark))), Some(RestartStage::Started));
        assert_eq!(restart_stage(&pod("old", "1", Some(&mark))), Some(RestartStage::Started));
    }

    #[test]
    fn a_keeper_that_has_ended_is_tried_again_only_for_a_later_container() {
        let keeper = |restarts, state: Value| {
            keeper(&crate::resources::typed(json!({
                "spec": {"ephemeralContainers": [{"name": "keeper-0"}]},
                "status": {
                    "containerStatuses": [{"name": "quorate", "restartCount": restarts}],
                    "ephemeralContainerStatuses": [{"name": "keeper-0", "state": state}],
                },
            })))
        };
        assert_eq!(keeper(0, json!({"waiting": {"reason": "ContainerCreating"}})), Keeper::Starting);
        assert_eq!(keeper(0, json!({"waiting": {"reason": "ErrImagePull"}})), Keeper::Failed);
        assert_eq!(keeper(0, json!({"terminated": {"exitCode": 1}})), Keeper::Failed);
        assert_eq!(keeper(1, json!({"running": {}})), Keeper::Running);
        assert_eq!(keeper(1, json!({"terminated": {"exitCode": 137}})), Keeper::Absent);
    }

    #[test]
    fn an_exit_is_never_explained_by_the_audit_trail() {
        let log = "quorate: /data is newer\n{\"audit\":1,\"operation\":\"serverStop\"}\n";
        let exit = ContainerStateTerminated { exit_code: 1, message: Some(log.into()), ..Default::default() };
        assert_eq!(describe_exit(&exit), "it exited with code 1: quorate: /data is newer");
    }

    #[test]
    fn waiting_for_an_init_container_is_no_failure_until_that_fails() {
        let running = with_init_container(json!({"running": {}}));
        assert!(!is_failing(&running));
        assert_eq!(why_not_running(&running).unwrap(), "init container mesh: it has not finished");

        let crashing = with_init_container(json!({"waiting": {"reason": "CrashLoopBackOff"}}));
        assert!(is_failing(&crashing));
        assert_eq!(why_not_running(&crashing).unwrap(), "init container mesh: CrashLoopBackOff");
    }
}
