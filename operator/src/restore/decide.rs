//! Chooses a restore's next status and step, from what was observed.

use quorate_admin::SubtreeReport;

use crate::api::{PlannedNode, RestoreFailure, RestorePhase, RestorePlan, RestoreStatus};

/// An approval of whatever differs must not take effect days later, when a cluster that was down returns.
const OPEN_APPROVAL_SECONDS: i64 = 60 * 60;

#[derive(Clone, Debug)]
pub enum JobState {
    Suspended,
    Active {
        message: Option<String>,
        made: Option<u64>,
    },
    /// The report is lost with the pod.
    Done(Option<SubtreeReport>),
    Failed {
        /// `None` if the command was cut short, and so could not say.
        failure: Option<RestoreFailure>,
        cause: String,
        report: Option<SubtreeReport>,
    },
}

pub struct Observation<'a> {
    pub uid: &'a str,
    pub age_seconds: i64,
    pub approval: Option<&'a str>,
    /// Why no Job can start now.
    pub obstacle: Option<String>,
    pub planner: Option<JobState>,
    /// With its UID.
    pub writer: Option<(String, JobState)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    CreatePlanner,
    /// With the plan that it must find, unless any was approved.
    CreateWriter(Option<String>),
    ResumeWriter,
    /// It has never run, and its approval has been withdrawn or has lapsed.
    DeleteWriter,
}

impl Observation<'_> {
    /// The plan that is approved, or `Some(None)` for any.
    fn approved(&self) -> Option<Option<String>> {
        match self.approval?.trim().strip_prefix(self.uid)? {
            "" => (self.age_seconds <= OPEN_APPROVAL_SECONDS).then_some(None),
            rest => rest.strip_prefix('.').map(|plan| Some(plan.to_owned())),
        }
    }
}

/// Updates `status`, which is the one that is stored.
pub fn decide(seen: &Observation, status: &mut RestoreStatus) -> Option<Step> {
    if status.phase.is_final() {
        return None;
    }
    if let Some(uid) = &status.writer_uid {
        let writer = seen.writer.as_ref().filter(|(found, _)| found == uid);
        return follow_writer(seen, writer.map(|(_, state)| state), status);
    }
    let planned = status.plan.as_ref().map(|plan| plan.id.clone());
    match (seen.approved().filter(|plan| plan.is_none() || *plan == planned), &seen.writer) {
        (None, Some((_, JobState::Suspended))) => Some(Step::DeleteWriter),
        (_, Some((uid, _))) => {
            status.writer_uid = Some(uid.clone());
            set(status, RestorePhase::Running, "Starting")
        }
        (Some(plan), None) => start(seen, status, RestorePhase::Running, Step::CreateWriter(plan)),
        (None, None) => follow_planner(seen, status),
    }
}

fn start(seen: &Observation, status: &mut RestoreStatus, phase: RestorePhase, step: Step) -> Option<Step> {
    if let Some(obstacle) = &seen.obstacle {
        return set(status, RestorePhase::Pending, obstacle);
    }
    set(status, phase, "Starting");
    Some(step)
}

fn follow_planner(seen: &Observation, status: &mut RestoreStatus) -> Option<Step> {
    match &seen.planner {
        _ if status.plan.is_some() => {}
        None => return start(seen, status, RestorePhase::Planning, Step::CreatePlanner),
        Some(JobState::Suspended) => return set(status, RestorePhase::Planning, "Its Job is suspended"),
        Some(JobState::Active { message, .. }) => {
            return set(status, RestorePhase::Planning, message.as_deref().unwrap_or("Comparing"));
        }
        Some(JobState::Done(Some(report))) => status.plan = Some(plan_of(report)),
        Some(JobState::Done(None)) => return fail(status, RestoreFailure::Other, "The plan was lost with its pod"),
        Some(JobState::Failed { failure, cause, .. }) => {
            return fail(status, failure.unwrap_or(RestoreFailure::Other), format!("Nothing was changed: {cause}"));
        }
    }
    let plan = status.plan.as_ref()?;
    if plan.to_change == 0 {
        return set(status, RestorePhase::Succeeded, "There is nothing to change");
    }
    let approval = format!("{}.{}", seen.uid, plan.id);
    let why = match seen.approval {
        None => "Nothing was changed",
        Some(given) if given.trim() == seen.uid => "The approval has lapsed, so nothing was changed",
        Some(given) if given.trim().starts_with(seen.uid) => "The approval is of another plan, so nothing was changed",
        Some(_) => "The approval is of another resource, which may have run already, so nothing was changed",
    };
    let message =
        format!("{why}. To make the {} changes of status.plan, set spec.approval to {approval}", plan.to_change);
    status.approval = Some(approval);
    set(status, RestorePhase::AwaitingApproval, message)
}

fn follow_writer(seen: &Observation, writer: Option<&JobState>, status: &mut RestoreStatus) -> Option<Step> {
    const ADVICE: &str = "Some changes may have been made; another CoordinationRestore will show what is left";
    if let Some(JobState::Done(Some(report)) | JobState::Failed { report: Some(report), .. }) = writer {
        (status.plan, status.made) = (Some(plan_of(report)), Some(report.made as i64));
    }
    match writer {
        None => fail(status, RestoreFailure::OutcomeUnknown, format!("Its Job is gone. {ADVICE}")),
        Some(JobState::Suspended) if seen.approved().is_none() => {
            fail(status, RestoreFailure::Conflict, "The approval was withdrawn, or lapsed, before its Job started")
        }
        Some(JobState::Suspended) => start(seen, status, RestorePhase::Running, Step::ResumeWriter),
        Some(JobState::Active { message, made }) => {
            status.made = made.map(|made| made as i64).or(status.made);
            set(status, RestorePhase::Running, message.as_deref().unwrap_or("Putting the subtree back"))
        }
        Some(JobState::Done(Some(report))) => {
            set(status, RestorePhase::Succeeded, format!("Made {} changes", report.made))
        }
        Some(JobState::Done(None)) => {
            status.made = None;
            set(status, RestorePhase::Succeeded, "Made every change; their list was lost with the Job's pod")
        }
        Some(JobState::Failed { failure: Some(failure), cause, .. }) => fail(status, *failure, cause),
        Some(JobState::Failed { failure: None, cause, .. }) => {
            fail(status, RestoreFailure::OutcomeUnknown, format!("Its Job was cut short: {cause}. {ADVICE}"))
        }
    }
}

fn set(status: &mut RestoreStatus, phase: RestorePhase, message: impl Into<String>) -> Option<Step> {
    (status.phase, status.message) = (phase, Some(message.into()));
    status.approval.take_if(|_| phase != RestorePhase::AwaitingApproval);
    None
}

fn fail(status: &mut RestoreStatus, failure: RestoreFailure, message: impl Into<String>) -> Option<Step> {
    status.failure = Some(failure);
    set(status, RestorePhase::Failed, message)
}

fn plan_of(report: &SubtreeReport) -> RestorePlan {
    let nodes = report.nodes.iter().cloned();
    let nodes = nodes.map(|it| PlannedNode { action: it.action, path: it.path, bytes: it.bytes.map(|it| it as i64) });
    RestorePlan {
        id: report.plan.clone(),
        backup: report.backup.clone(),
        zxid: report.zxid.to_string(),
        to_change: report.to_change as i64,
        kept: report.kept as i64,
        unchanged: report.unchanged as i64,
        nodes: nodes.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A resource and its Jobs, each of which finishes as soon as it starts.
    struct World {
        seen: Observation<'static>,
        status: RestoreStatus,
        writers_created: u32,
        writers_run: u32,
    }

    impl World {
        fn new(uid: &'static str, approval: Option<&'static str>) -> Self {
            let seen = Observation { uid, age_seconds: 0, approval, obstacle: None, planner: None, writer: None };
            Self { seen, status: RestoreStatus::default(), writers_created: 0, writers_run: 0 }
        }

        /// An operator that is killed takes its step, and stores no status.
        fn reconcile(&mut self, is_killed: bool) {
            let done = |made| {
                JobState::Done(Some(SubtreeReport { plan: "p".into(), to_change: 3, made, ..Default::default() }))
            };
            let mut status = self.status.clone();
            match decide(&self.seen, &mut status) {
                Some(Step::CreatePlanner) => self.seen.planner = Some(done(0)),
                Some(Step::CreateWriter(_)) => {
                    self.writers_created += 1;
                    self.seen.writer = Some((self.writers_created.to_string(), JobState::Suspended));
                }
                Some(Step::ResumeWriter) => {
                    self.writers_run += 1;
                    self.seen.writer.as_mut().unwrap().1 = done(3);
                }
                Some(Step::DeleteWriter) => self.seen.writer = None,
                None => {}
            }
            if !is_killed {
                self.status = status;
            }
        }

        fn settle(&mut self) -> (RestorePhase, u32) {
            (0..8).for_each(|_| self.reconcile(false));
            (self.status.phase, self.writers_run)
        }
    }

    #[test]
    fn a_plan_is_carried_out_only_once_it_is_approved() {
        let mut world = World::new("a", None);
        assert_eq!(world.settle(), (RestorePhase::AwaitingApproval, 0));
        assert_eq!(world.status.approval.as_deref(), Some("a.p"));

        world.seen.approval = Some("a.other");
        assert_eq!(world.settle(), (RestorePhase::AwaitingApproval, 0));
        world.seen.approval = Some("a.p");
        assert_eq!(decide(&world.seen, &mut world.status.clone()), Some(Step::CreateWriter(Some("p".into()))));
        assert_eq!(world.settle(), (RestorePhase::Succeeded, 1));
    }

    #[test]
    fn it_runs_at_most_once_wherever_the_operator_is_killed_and_the_job_deleted() {
        for kills in 0..1 << 6 {
            for deletions in 0..1 << 6 {
                let mut world = World::new("a", Some("a"));
                for turn in 0..6 {
                    world.reconcile(kills >> turn & 1 == 1);
                    world.seen.writer.take_if(|_| deletions >> turn & 1 == 1);
                }
                match world.settle() {
                    (RestorePhase::Succeeded, 1) => {}
                    (RestorePhase::Failed, 0 | 1) if deletions != 0 => {
                        assert_eq!(world.status.failure, Some(RestoreFailure::OutcomeUnknown));
                    }
                    other => panic!("{other:?} with kills {kills:b} and deletions {deletions:b}"),
                }
            }
        }
    }

    #[test]
    fn a_copy_changes_nothing_whenever_it_was_made_and_with_or_without_status() {
        for (approval, turns) in ["a", "a.p"].into_iter().flat_map(|it| (0..8).map(move |turns| (it, turns))) {
            let mut original = World::new("a", Some(approval));
            (0..turns).for_each(|_| original.reconcile(false));
            for status in [RestoreStatus::default(), original.status] {
                let mut copy = World { status, ..World::new("b", Some(approval)) };
                copy.settle();
                assert_eq!(copy.writers_created, 0);
            }
        }
    }

    #[test]
    fn an_approval_of_whatever_differs_lapses_while_the_cluster_is_down() {
        let mut world = World::new("a", Some("a"));
        world.seen.obstacle = Some("down".into());
        assert_eq!(world.settle(), (RestorePhase::Pending, 0));

        (world.seen.obstacle, world.seen.age_seconds) = (None, OPEN_APPROVAL_SECONDS + 1);
        assert_eq!(world.settle(), (RestorePhase::AwaitingApproval, 0));
        assert!(world.status.message.unwrap().contains("lapsed"));
    }

    #[test]
    fn an_approval_can_be_withdrawn_until_the_job_starts() {
        for turns in [1, 2] {
            let mut world = World::new("a", Some("a"));
            (0..turns).for_each(|_| world.reconcile(false));
            world.seen.approval = None;
            assert_eq!(world.settle().1, 0);
        }
    }
}
