//! Whether the tree has room to grow, from the memory budgets that the members report.

use k8s_openapi::api::core::v1::Pod;
use quorate_admin::Memory;

use crate::record::{MemberId, join_ids};

/// A more precise figure would cause a status write at every reconcile.
const PERCENT_STEP: u64 = 5;

pub struct Budget {
    pub member: MemberId,
    pub memory: Memory,
    /// Whether its container has a limit. If not, it assumes that it may use all of its node's memory.
    pub has_limit: bool,
}

/// Read from the pod and not from the spec, since a LimitRange may have added one.
pub fn has_limit(pod: &Pod) -> bool {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).filter(|container| container.name == "quorate");
    containers.filter_map(|it| it.resources.as_ref()?.limits.as_ref()).any(|limits| limits.contains_key("memory"))
}

/// Whether the condition holds, its reason and its message. `None` if no member reports a budget.
pub fn condition(budgets: &[Budget]) -> Option<(bool, &'static str, String)> {
    let fullest = budgets.iter().map(|budget| budget.memory).max_by_key(Memory::percent_used)?;
    let least_bytes = budgets.iter().map(|budget| budget.memory.limit_bytes).min()?;
    Some(if fullest.is_low() {
        let message = format!(
            "The tree takes at least {}% of its ceiling of {} MiB, where writes that add to it are refused. The least \
             memory is the {} MiB of {}. Delete nodes, or raise the memory in spec.resources",
            fullest.percent_used().min(100) / PERCENT_STEP * PERCENT_STEP,
            fullest.tree_ceiling_bytes >> 20,
            least_bytes >> 20,
            members(budgets, |budget| budget.memory.limit_bytes == least_bytes),
        );
        (false, "TreeNearCeiling", message)
    } else if budgets.iter().any(|budget| !budget.has_limit) {
        let message = format!(
            "With no memory limit, {} may count on a node's whole memory, and be evicted before the tree reaches its \
             ceiling. Set spec.resources.limits.memory",
            members(budgets, |budget| !budget.has_limit),
        );
        (false, "NoMemoryLimit", message)
    } else {
        (true, "RoomToGrow", format!("The tree takes less than {}% of its ceiling", Memory::LOW_FROM_PERCENT))
    })
}

fn members(budgets: &[Budget], is_included: impl Fn(&Budget) -> bool) -> String {
    let ids: Vec<_> = budgets.iter().filter(|budget| is_included(budget)).map(|it| it.member).collect();
    format!("{} {}", if ids.len() == 1 { "member" } else { "members" }, join_ids(&ids))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn budgets(tree_mib: u64) -> [Budget; 2] {
        [(1, 1024), (2, 512)].map(|(member, mib)| {
            let memory = Memory { limit_bytes: mib << 20, tree_bytes: tree_mib << 20, tree_ceiling_bytes: 300 << 20 };
            Budget { member, memory, has_limit: true }
        })
    }

    #[test]
    fn it_fails_well_before_the_ceiling_and_names_the_smallest_member() {
        assert!(condition(&budgets(239)).unwrap().0);
        let (holds, reason, message) = condition(&budgets(240)).unwrap();
        assert_eq!((holds, reason), (false, "TreeNearCeiling"));
        assert!(message.contains("80% of its ceiling of 300 MiB") && message.contains("512 MiB of member 2."));
    }

    #[test]
    fn a_little_growth_changes_nothing() {
        assert_eq!(condition(&budgets(10)), condition(&budgets(200)));
        assert_eq!(condition(&budgets(241)), condition(&budgets(250)));
    }

    #[test]
    fn a_memory_request_is_not_a_limit() {
        let has = |resources| {
            let pod = json!({"spec": {"containers": [{"name": "quorate", "resources": resources}]}});
            has_limit(&serde_json::from_value(pod).unwrap())
        };
        assert!(has(json!({"limits": {"memory": "1Gi"}})));
        let mut budgets = budgets(10);
        budgets[0].has_limit = has(json!({"requests": {"memory": "1Gi"}, "limits": {"cpu": "1"}}));
        assert_eq!(condition(&budgets).unwrap().1, "NoMemoryLimit");
    }
}
