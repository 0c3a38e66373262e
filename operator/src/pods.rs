//! What a pod's status says about its `quorate` container.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};

pub fn address(pod: &Pod) -> Option<IpAddr> {
    pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
}

pub fn is_running(pod: &Pod) -> bool {
    container(pod).and_then(|container| container.state.as_ref()).is_some_and(|state| state.running.is_some())
}

pub fn why_not_running(pod: &Pod) -> Option<String> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    if let Some(unscheduled) = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False") {
        return Some(format!("Unschedulable: {}", unscheduled.message.as_deref().unwrap_or_default()));
    }
    if let Some(exit) = last_exit(pod) {
        return Some(describe_exit(exit));
    }
    let waiting = container(pod)?.state.as_ref()?.waiting.as_ref()?;
    Some([&waiting.reason, &waiting.message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": "))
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

/// The kubelet puts the end of the log in the message. A start that cannot go on gives its reason in the last line.
pub fn describe_exit(exit: &ContainerStateTerminated) -> String {
    let last_line = exit.message.as_deref().and_then(|log| log.lines().rfind(|line| !line.trim().is_empty()));
    let kubelet_reason = exit.reason.as_deref();
    let cause = kubelet_reason.filter(|reason| *reason == "OOMKilled").or(last_line).or(kubelet_reason);
    format!("it exited with code {}: {}", exit.exit_code, cause.unwrap_or_default())
}
