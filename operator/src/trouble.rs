//! Why a member does not serve: in its own words if it answers, and otherwise from its pod.

use std::fmt;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use quorate_admin::Status;

use crate::record::MemberId;

#[derive(Debug, PartialEq, Eq)]
pub struct Trouble {
    kind: Kind,
    /// One word, for a condition.
    reason: String,
    pub message: String,
}

/// From the least telling to the most. Members stall because others have exited, and seldom the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Unexplained,
    Stalled,
    Broken,
}

impl Trouble {
    /// `answer` is absent unless the member's container runs.
    pub fn of(pod: Option<&Pod>, answer: Option<&Result<Status, String>>, is_foreign: bool) -> Option<Self> {
        let Some(pod) = pod else {
            return Some(Self::new(Kind::Unexplained, "NotRunning", "it has no pod"));
        };
        match (answer, failed_exit(pod)) {
            _ if pod.metadata.deletion_timestamp.is_some() => {
                Some(Self::new(Kind::Unexplained, "NotRunning", "its pod is terminating"))
            }
            (Some(Ok(status)), _) => Self::reported(status, is_foreign),
            (None, Some(exit)) => Some(Self::new(Kind::Broken, "Exited", describe_exit(exit))),
            // A member that exits at every start also runs for a moment at every start.
            (Some(Err(cause)), Some(exit)) if !is_ready(pod) => {
                Some(Self::new(Kind::Broken, "Exited", format!("{cause}; before that, {}", describe_exit(exit))))
            }
            (Some(Err(cause)), _) => Some(Self::new(Kind::Unexplained, "NoAnswer", cause)),
            (None, None) => {
                let why = why_not_running(pod).unwrap_or_else(|| "its pod is starting".into());
                Some(Self::new(Kind::Unexplained, "NotRunning", why))
            }
        }
    }

    fn reported(status: &Status, is_foreign: bool) -> Option<Self> {
        match (&status.stall, &status.disk_trouble) {
            // Only the operator knows which ensemble is the right one.
            _ if is_foreign => Some(Self::new(Kind::Broken, "ForeignVolume", "its volume belongs to another ensemble")),
            (Some(stall), None) => Some(Self::new(Kind::Stalled, &stall.reason, &stall.message)),
            (Some(stall), Some(_)) => Some(Self::new(Kind::Broken, &stall.reason, &stall.message)),
            (None, Some(trouble)) => Some(Self::new(Kind::Broken, "DiskTrouble", trouble)),
            (None, None) if status.serving => None,
            (None, None) => Some(Self::new(Kind::Unexplained, "NotServing", "it has yet to catch up with a leader")),
        }
    }

    fn new(kind: Kind, reason: &str, message: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), message: message.into() }
    }
}

/// Those of a whole cluster, the most telling first, since a condition's message may be cut short.
pub struct Troubles(Vec<(Trouble, Vec<MemberId>)>);

impl Troubles {
    pub fn reason(&self) -> Option<&str> {
        self.0.first().map(|(trouble, _)| trouble.reason.as_str())
    }

    pub fn after(&self, sentence: &str) -> String {
        if self.0.is_empty() { sentence.into() } else { format!("{sentence}. {self}") }
    }
}

impl FromIterator<(MemberId, Trouble)> for Troubles {
    fn from_iter<I: IntoIterator<Item = (MemberId, Trouble)>>(members: I) -> Self {
        let mut groups: Vec<(Trouble, Vec<MemberId>)> = Vec::new();
        for (id, trouble) in members {
            match groups.iter_mut().find(|(known, _)| *known == trouble) {
                Some((_, ids)) => ids.push(id),
                None => groups.push((trouble, vec![id])),
            }
        }
        groups.sort_by_key(|(trouble, _)| std::cmp::Reverse(trouble.kind));
        Self(groups)
    }
}

impl fmt::Display for Troubles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentences = self.0.iter().map(|(trouble, ids)| {
            let noun = if ids.len() == 1 { "Member" } else { "Each of members" };
            let ids = ids.iter().map(MemberId::to_string).collect::<Vec<_>>().join(", ");
            format!("{noun} {ids}: {}", trouble.message.trim_end_matches('.'))
        });
        f.write_str(&sentences.collect::<Vec<_>>().join(". "))
    }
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

fn is_ready(pod: &Pod) -> bool {
    container(pod).is_some_and(|container| container.ready)
}

fn last_exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let container = container(pod)?;
    [&container.state, &container.last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref())
}

fn failed_exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    last_exit(pod).filter(|exit| exit.exit_code != 0)
}

/// The kubelet puts the end of the log in the message. A start that cannot go on gives its reason in the last line.
fn describe_exit(exit: &ContainerStateTerminated) -> String {
    let last_line = exit.message.as_deref().and_then(|log| log.lines().rfind(|line| !line.trim().is_empty()));
    let kubelet_reason = exit.reason.as_deref();
    let cause = kubelet_reason.filter(|reason| *reason == "OOMKilled").or(last_line).or(kubelet_reason);
    format!("it exited with code {}: {}", exit.exit_code, cause.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use quorate_admin::Stall;
    use serde_json::{Value, json};

    use super::*;

    fn pod(ready: bool, state: Value, last_state: Value) -> Pod {
        let container = json!({"name": "quorate", "ready": ready, "state": state, "lastState": last_state});
        serde_json::from_value(json!({"status": {"containerStatuses": [container]}})).unwrap()
    }

    fn refusal() -> Value {
        json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "INFO starting\nquorate: /data is newer\n"}})
    }

    fn exited() -> Trouble {
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        Trouble::of(Some(&pod(false, backing_off, refusal())), None, false).unwrap()
    }

    fn stalled() -> Trouble {
        let stall = Stall { reason: "NoQuorum".into(), message: "it hears no majority; start member 3".into() };
        let answer = Ok(Status { stall: Some(stall), ..Status::default() });
        Trouble::of(Some(&pod(false, json!({"running": {}}), json!({}))), Some(&answer), false).unwrap()
    }

    #[test]
    fn a_stall_is_given_in_the_members_own_words() {
        let troubles = Troubles::from_iter([(1, stalled())]);
        assert_eq!(troubles.reason(), Some("NoQuorum"));
        assert_eq!(troubles.after("No leader"), "No leader. Member 1: it hears no majority; start member 3");
    }

    #[test]
    fn an_exit_comes_before_the_stalls_that_it_causes() {
        let troubles = Troubles::from_iter([(1, stalled()), (2, stalled()), (3, exited())]);
        assert_eq!(troubles.reason(), Some("Exited"));
        assert_eq!(
            troubles.to_string(),
            "Member 3: it exited with code 1: quorate: /data is newer. \
             Each of members 1, 2: it hears no majority; start member 3"
        );
    }

    #[test]
    fn an_exit_is_reported_through_the_next_start_and_forgotten_once_the_member_is_ready() {
        let trouble = |ready, answer| {
            Trouble::of(Some(&pod(ready, json!({"running": {}}), refusal())), Some(&answer), false).map(|it| it.reason)
        };
        assert_eq!(trouble(false, Err("connection refused".into())).unwrap(), "Exited");
        assert_eq!(trouble(true, Err("timed out".into())).unwrap(), "NoAnswer");
        assert_eq!(trouble(true, Ok(Status { serving: true, ..Status::default() })), None);
    }

    #[test]
    fn a_member_that_ran_out_of_memory_is_not_explained_by_its_log() {
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "INFO serving\n"}});
        assert_eq!(why_not_running(&pod(false, killed, json!({}))).unwrap(), "it exited with code 137: OOMKilled");
    }
}
