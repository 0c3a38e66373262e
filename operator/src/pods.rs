//! What a pod's status says about its `quorate` container.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::jiff::Timestamp;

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

pub fn is_older_than(pod: &Pod, seconds: i32) -> bool {
    let created = pod.metadata.creation_timestamp.as_ref();
    created.is_some_and(|created| Timestamp::now().as_second() - created.0.as_second() > seconds.into())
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

pub fn failed_exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    last_exit(pod).filter(|exit| exit.exit_code != 0)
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
