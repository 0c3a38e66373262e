//! The model of a restart in place: the kubelet, the member's process, the image's check and the budget.

use std::collections::BTreeSet;

use quorate_admin::Process;

use super::{Machine, World};
use crate::plan::Call;
use crate::plan::input::{CheckOutcome, ImageCheck, Keeper, Pod, RestartStage};
use crate::record::MemberId;
use crate::resources::min_available;

/// An image that cannot be pulled.
pub const MISSING: &str = "missing";
/// An image that passes its check, and then cannot serve.
pub const CRASHING: &str = "crashing";
/// An image that cannot restart in place.
pub const FIRST_RELEASE: &str = "first release";
/// Settings that a member refuses to restart with.
pub const INVALID: &str = "invalid";
/// Kubernetes forgets a disrupted pod that is not deleted, but only long after a restart is over.
const RESERVATION_TICKS: u32 = 3;

/// What runs in a pod, which may lag behind the pod's spec.
#[derive(Clone, Debug, Default)]
pub struct Container {
    pub image: String,
    pub settings: Option<String>,
    /// The settings in its zoo.cfg.
    mounted: Option<String>,
    is_restarting: bool,
}

impl Container {
    pub fn of(pod: &Pod) -> Self {
        let settings = pod.settings.clone();
        Self { image: pod.image.clone(), mounted: settings.clone(), settings, is_restarting: false }
    }

    pub fn runs(&self) -> bool {
        !self.is_restarting && ![MISSING, CRASHING].contains(&self.image.as_str())
    }

    pub fn process(&self) -> Option<Process> {
        (self.image != FIRST_RELEASE).then(|| Process { revision: self.settings.clone(), ..Process::default() })
    }
}

impl Machine {
    fn awaits_kubelet(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.image != self.container.image)
    }

    fn is_restarting(&self) -> bool {
        self.pod.is_some() && (self.container.is_restarting || self.awaits_kubelet())
    }

    pub(super) fn restart_stage(&self) -> Option<RestartStage> {
        let stage = self.pod.as_ref()?.restart?;
        Some(if self.awaits_kubelet() { RestartStage::Stopping } else { stage })
    }
}

impl World {
    /// A cluster whose pods have all that a restart in place needs.
    pub fn with_keepers(voters: usize) -> Self {
        let mut world = Self::new(voters, &[]);
        world.edit(|world| world.desired.layout = "first".into());
        world.run();
        world.executed.clear();
        world
    }

    /// Changes the layout, the image or the settings, and the revision with them.
    pub fn edit(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.desired.revision = format!("{}, {}, {}", self.desired.layout, self.desired.image, self.settings);
    }

    pub(super) fn template(&self) -> Pod {
        Pod {
            revision: self.desired.revision.clone(),
            layout: Some(self.desired.layout.clone()).filter(|layout| !layout.is_empty()),
            image: self.desired.image.clone(),
            settings: Some(self.settings.clone()),
            ..Pod::default()
        }
    }

    pub(super) fn tick_in_place(&mut self) {
        for machine in self.machines.values_mut().filter(|machine| !machine.is_dark) {
            let (Some(pod), container) = (&mut machine.pod, &mut machine.container) else { continue };
            if pod.keeper == Keeper::Starting {
                pod.keeper = if self.refuses_keepers { Keeper::Failed } else { Keeper::Running };
            }
            if std::mem::take(&mut container.is_restarting) {
                (container.image, container.settings) = (pod.image.clone(), container.mounted.clone());
            } else {
                container.is_restarting = container.image != pod.image;
            }
            if !self.are_files_late {
                container.mounted = pod.settings.clone();
            }
        }
        if let Some((check, _)) = self.image_check.as_mut().filter(|(check, _)| check.outcome == CheckOutcome::Running)
        {
            check.outcome = match self.desired.image.as_str() {
                MISSING => CheckOutcome::Failed,
                FIRST_RELEASE => CheckOutcome::FirstRelease,
                _ => CheckOutcome::Passed,
            };
        }
        self.reservations.retain(|id, ticks| {
            *ticks += u32::from(!self.machines.get(id).is_some_and(Machine::is_restarting));
            *ticks <= RESERVATION_TICKS
        });
    }

    pub(super) fn observe_image_check(&self) -> Option<ImageCheck> {
        let (check, revision) = self.image_check.as_ref()?;
        let outcome = if *revision == self.desired.revision { check.outcome } else { CheckOutcome::Outdated };
        Some(ImageCheck { outcome, ..*check })
    }

    fn covered(&self) -> BTreeSet<MemberId> {
        self.budget.clone().unwrap_or_default()
    }

    /// A restart is over before a readiness probe notices, so only a reservation tells the budget of it.
    pub(super) fn may_evict(&self, id: MemberId) -> bool {
        let covered = self.covered();
        let is_ready = |id: &&MemberId| {
            let is_restarting = |it: &Machine| it.is_restarting() && it.pod.as_ref().is_some_and(|pod| !pod.deleting);
            self.machines.get(id).is_some_and(|machine| self.serves(**id) || is_restarting(machine))
                && !self.reservations.contains_key(id)
        };
        !covered.contains(&id) || covered.iter().filter(is_ready).count() > min_available(covered.len())
    }

    pub(super) fn is_held_by_budget(&self, id: MemberId) -> bool {
        !self.may_evict(id) && !self.reservations.contains_key(&id)
    }

    /// Someone else's eviction. Returns whether the budget let it through.
    pub fn drain(&mut self, id: MemberId) -> bool {
        let is_admitted = self.may_evict(id);
        if is_admitted {
            self.check_alone(id, "drained", Machine::is_restarting);
            self.execute(Call::DeletePod(id));
        }
        is_admitted
    }

    fn check_alone(&self, id: MemberId, what: &str, is_disrupted: fn(&Machine) -> bool) {
        let covered = self.covered();
        let other = covered.iter().find(|it| **it != id && self.machines.get(it).is_some_and(is_disrupted));
        assert!(!covered.contains(&id) || other.is_none(), "voter {id} was {what} while {other:?} was disrupted");
    }

    /// False if the step has ended at a reservation that failed.
    fn begin_restart(&mut self, id: MemberId) -> bool {
        let goes_on = !std::mem::take(&mut self.has_reservation_failed) && self.machine(id).pod.is_some();
        if goes_on {
            self.check_alone(id, "restarted", |it| {
                it.is_restarting() || it.pod.as_ref().is_some_and(|pod| pod.deleting)
            });
        }
        goes_on
    }

    pub(super) fn check_image(&mut self, member: MemberId) {
        let check = ImageCheck { member, outcome: CheckOutcome::Running };
        assert!(self.image_check.replace((check, self.desired.revision.clone())).is_none());
    }

    pub(super) fn reserve_budget(&mut self, id: MemberId) {
        self.has_reservation_failed = self.is_held_by_budget(id);
        if !self.has_reservation_failed && self.covered().contains(&id) {
            self.reservations.insert(id, 0);
        }
    }

    pub(super) fn update_pod(&mut self, id: MemberId, with_image: bool) {
        if with_image && !self.begin_restart(id) {
            return;
        }
        let (template, check) = (self.template(), self.observe_image_check());
        let Some(pod) = self.machine(id).pod.as_mut().filter(|pod| !pod.deleting) else { return };
        assert_eq!(pod.layout, template.layout, "member {id} was given settings that its pod does not fit");
        (pod.revision, pod.settings, pod.restart) = (template.revision, template.settings, Some(RestartStage::Started));
        if with_image {
            let passed = ImageCheck { member: id, outcome: CheckOutcome::Passed };
            assert_eq!((pod.keeper, check), (Keeper::Running, Some(passed)), "member {id} was stopped unprepared");
            pod.image = template.image;
        }
    }

    pub(super) fn restart_process(&mut self, id: MemberId) {
        let wanted = Some(self.settings.clone());
        if !self.begin_restart(id) || !self.machine(id).answers() || self.machine(id).container.mounted != wanted {
            return;
        }
        if self.settings == INVALID {
            self.reservations.remove(&id);
        } else {
            let container = &mut self.machine(id).container;
            container.is_restarting = container.settings != wanted;
        }
    }
}
