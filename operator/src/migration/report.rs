//! `status.migration` and the condition `Migrated`. Figures are coarse, since each change to them is a write.

use std::collections::BTreeSet;

use quorate_admin::{ApacheServer, BridgePhase, Status as MemberStatus};

use super::decide::Facts;
use super::step::{Step, Wait};
use crate::api::{ApacheServerStatus, DesiredPhase, MigrationStatus, Status};
use crate::conditions::set_condition;
use crate::error::Error;

const CONDITION: &str = "Migrated";
const EXACT_BELOW: u64 = 20;
const MAX_HOSTS: usize = 10;

pub struct Report {
    /// Absent while no leader answers, unless the cut-over is known to be committed.
    status: Option<MigrationStatus>,
    reason: &'static str,
    message: String,
    is_complete: bool,
    /// Whether the spec asks for nothing more.
    is_ready: bool,
    /// Whether the next step should not wait for the usual polling.
    pub is_urgent: bool,
}

impl Report {
    pub(super) fn new(
        facts: &Facts,
        leader: Option<&MemberStatus>,
        step: &Step,
        failure: Option<Error>,
        is_paused: bool,
    ) -> Self {
        let has_led = facts.has_led || facts.record.led_at.is_some();
        let phase = if has_led { Some(BridgePhase::Leading) } else { facts.bridge.map(|bridge| bridge.phase) };
        let lag_ms = facts.bridge.and_then(|bridge| bridge.lag_ms).filter(|_| phase == Some(BridgePhase::Following));
        let status = phase.map(|phase| MigrationStatus {
            phase: format!("{phase:?}"),
            lag_seconds: lag_ms.map(|lag_ms| rounded(lag_ms / 1000)),
            servers: facts.bridge.iter().flat_map(|bridge| &bridge.servers).map(server_status).collect(),
            guessable_sessions: leader.map(|leader| rounded(leader.guessable_sessions)),
        });
        let (reason, message) = match (step, failure) {
            (_, Some(error)) => (error.reason(), format!("{step}: {error}")),
            (Step::Wait(_), None) => (step.reason(), step.to_string()),
            (_, None) if is_paused => ("Paused", step.to_string()),
            (_, None) => (step.reason(), step.to_string()),
        };
        let is_complete = matches!(step, Step::Wait(Wait::Complete { .. }));
        let is_urgent = match step {
            Step::Wait(Wait::Complete { .. } | Wait::Failed { .. } | Wait::Clients(_) | Wait::ApacheLeads(_)) => false,
            Step::Wait(wait) => facts.spec.phase == DesiredPhase::CutOver || *wait == Wait::Controller,
            _ => true,
        };
        let is_ready = is_complete || matches!(step, Step::Wait(Wait::Bridged { .. }));
        Self { status, reason, message, is_complete, is_ready, is_urgent: is_urgent && !is_paused }
    }

    /// Why the cluster is not ready, as far as the migration goes.
    pub fn pending(&self) -> Option<(&'static str, String)> {
        (!self.is_ready).then(|| (self.reason, self.message.clone()))
    }

    /// `None` is for a cluster without `spec.migrateFrom`.
    pub fn write(report: Option<&Self>, status: &mut Status) {
        let Some(report) = report else {
            status.migration = None;
            return status.conditions.retain(|condition| condition.type_ != CONDITION);
        };
        // The rules on editing the spec go by the phase, so the last one known stays.
        let last = status.migration.take().map(|it| MigrationStatus { phase: it.phase, ..MigrationStatus::default() });
        status.migration = report.status.clone().or(last);
        set_condition(status, CONDITION, report.is_complete, report.reason, &report.message);
    }
}

fn server_status(server: &ApacheServer) -> ApacheServerStatus {
    let host = |address: &String| match address.rsplit_once(':') {
        Some((host, _)) if host.ends_with(']') || !host.contains(':') => host.to_owned(),
        _ => address.clone(),
    };
    let hosts: BTreeSet<_> = server.client_addresses.iter().map(host).collect();
    ApacheServerStatus {
        address: server.address.clone(),
        state: format!("{:?}", server.state),
        clients: server.clients.map(rounded),
        client_hosts: hosts.into_iter().take(MAX_HOSTS).collect(),
    }
}

fn rounded(count: u64) -> i64 {
    let unit = if count < EXACT_BELOW { 1 } else { 10_u64.pow(count.ilog10()) };
    (count / unit * unit) as i64
}

#[cfg(test)]
mod tests {
    use quorate_admin::ApacheState;

    use super::*;

    #[test]
    fn a_few_clients_that_reconnect_change_nothing() {
        let status = |clients, addresses: &[&str]| {
            server_status(&ApacheServer {
                address: "a:2181".into(),
                voter: true,
                state: ApacheState::Follower,
                clients: Some(clients),
                client_addresses: addresses.iter().map(|address| address.to_string()).collect(),
            })
        };
        let before = status(412, &["10.0.0.7:4001", "[fd00::7]:4002", "10.0.0.7:4003"]);
        assert_eq!(before, status(437, &["[fd00::7]:5000", "10.0.0.7:5001"]));
        assert_eq!((before.clients, before.client_hosts), (Some(400), vec!["10.0.0.7".into(), "[fd00::7]".into()]));
        assert_eq!([0, 1, 19, 29].map(rounded), [0, 1, 19, 20]);
    }
}
