//! The planner's inputs: the desired state and the observed state, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use quorate_admin::{Role, Status};

use crate::record::{MemberId, Record};

/// What the resource asks for.
#[derive(Clone, Debug, Default)]
pub struct Desired {
    pub voters: usize,
    pub observers: usize,
    pub zones: Vec<String>,
    /// A digest of everything in the spec that takes a restart to change.
    pub revision: String,
    /// A digest of the part of that which takes a new pod.
    pub layout: String,
    pub image: String,
    pub default_image: String,
    /// Without one, the members decide when the level rises.
    pub feature_level: Option<u16>,
    pub replace: BTreeSet<MemberId>,
    pub approval: Option<String>,
    /// Whether a new ensemble is to begin with data.
    pub restores: bool,
    /// Whether status has ever shown an ensemble. If the record is lost, this prevents founding a second one.
    pub was_founded: bool,
}

/// What Kubernetes and the members say now.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub record: Option<Record>,
    /// Every id for which any object exists, whether or not it is in the roster.
    pub members: BTreeMap<MemberId, Member>,
    /// The voters that the disruption budget covers.
    pub budget: Option<BTreeSet<MemberId>>,
    pub restore: Option<Restore>,
    pub image_check: Option<ImageCheck>,
    /// The zones that have a node on which a member could run.
    pub zones: BTreeSet<String>,
    /// Whether the members' certificate is that of the cluster which this one was copied from.
    pub has_copied_certificate: bool,
}

/// The revision of a pod or a template that was made for a cluster in another namespace.
pub const COPIED: &str = "copied";

/// The Job that fills the founder's volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    Running,
    /// Its work is done, but a sidecar keeps its pod running, and so the volume attached.
    HeldBySidecar,
    Done,
    /// It was made for another source or another volume.
    Outdated,
}

/// The Job that runs the spec's image on the node of the member that is to get it next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageCheck {
    pub member: MemberId,
    pub outcome: CheckOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    Running,
    Passed,
    /// The image runs, but cannot take connections from a keeper.
    FirstRelease,
    /// The image cannot be pulled, or does not run.
    Failed,
    /// Kubernetes would not run the check, which says nothing about the image.
    Refused,
    /// It was made for another revision or another node.
    Outdated,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub claim: Option<Claim>,
    pub set: Option<StatefulSet>,
    pub pod: Option<Pod>,
    /// Its status from the admin API, if it answered.
    pub status: Option<Status>,
    /// Whether its log has the addresses of a cluster in another namespace.
    pub holds_copy: bool,
    pub node_zone: Option<String>,
    /// Only if its pod, or the restore's, cannot be scheduled because it asks for another.
    pub volume_zone: Option<String>,
    pub is_cordoned: bool,
    /// Whether the disruption budget would refuse to let it be evicted.
    pub is_held_by_budget: bool,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub role: Role,
    pub zone: Option<String>,
    /// Whether it has ever had a volume, and so may hold history.
    pub bound: bool,
    pub deleting: bool,
    /// Its volume is gone, or it still waits for one of a class that the spec no longer names.
    pub unusable: bool,
    /// Kept only for a person to inspect.
    pub abandoned: bool,
}

#[derive(Clone, Debug)]
pub struct StatefulSet {
    pub revision: String,
    /// False if someone has scaled it.
    pub running: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub revision: String,
    /// Absent if an operator made it that did not restart members in place.
    pub layout: Option<String>,
    pub image: String,
    /// The `quorate.revision` in its zoo.cfg.
    pub settings: Option<String>,
    /// Present from the start of a restart in place until the member has been seen healthy again.
    pub restart: Option<RestartStage>,
    pub keeper: Keeper,
    pub ready: bool,
    pub deleting: bool,
    /// An init container has yet to finish.
    pub initializing: bool,
    /// It has been unschedulable for longer than an autoscaler takes.
    pub unschedulable_past_deadline: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestartStage {
    /// The pod has the new image, and the kubelet has yet to replace the container.
    Stopping,
    /// The container is the one that the pod asks for. Its process may still have the former settings.
    Started,
}

/// The container that holds a member's sockets while the member's own is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeper {
    #[default]
    Absent,
    Starting,
    Running,
    /// It was refused, or ended before the restart that it was started for.
    Failed,
}
