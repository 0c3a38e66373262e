use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::api::Status;

pub fn set_condition(status: &mut Status, kind: &str, holds: bool, reason: &str, message: impl ToString) {
    set_condition_in(&mut status.conditions, status.observed_generation, kind, holds, reason, message);
}

/// `lastTransitionTime` changes only when the condition's status does.
pub fn set_condition_in(
    conditions: &mut Vec<Condition>,
    observed_generation: Option<i64>,
    kind: &str,
    holds: bool,
    reason: &str,
    message: impl ToString,
) {
    let mut condition = Condition {
        type_: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.into(),
        message: message.to_string().chars().take(2000).collect(),
        observed_generation,
        last_transition_time: Time(Timestamp::now()),
    };
    match conditions.iter_mut().find(|known| known.type_ == kind) {
        Some(known) => {
            if known.status == condition.status {
                condition.last_transition_time = known.last_transition_time.clone();
            }
            *known = condition;
        }
        None => conditions.push(condition),
    }
}
