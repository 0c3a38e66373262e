//! Translates the state of a move from Apache ZooKeeper for the admin API.

use quorate_admin::{ApacheServer, ApacheState, Bridge, BridgePhase, CutOverProgress, CutOverStep};
use quorate_bridge::{Mode, Probe, Progress, Step};
use quorate_member::BridgeStatus;
use quorate_settings::Settings;
use quorate_tree::BridgePhase as Phase;

pub fn report(settings: &Settings, BridgeStatus { state, link }: BridgeStatus) -> Bridge {
    let servers = settings.bridge.as_ref().map_or(&[][..], |bridge| &bridge.servers);
    let name = |server: usize| servers[server].client.to_string();
    Bridge {
        phase: match state.phase {
            Phase::Leading { .. } => BridgePhase::Leading,
            _ if state.aborted => BridgePhase::Aborted,
            Phase::Loading => BridgePhase::Loading,
            Phase::Detached | Phase::Adopting => BridgePhase::Detached,
            Phase::Following => BridgePhase::Following,
        },
        apache_zxid: state.zxid,
        digest_mismatches: state.mismatches,
        problem: link.problem,
        lag_ms: link.lag_ms,
        servers: servers.iter().zip(link.probes).map(|(listed, probe)| server(listed, probe)).collect(),
        stop_first: link.stop_first.into_iter().map(name).collect(),
        stop_last: link.stop_last.map(name),
        cut_over: link.cut_over.map(progress),
    }
}

fn server(listed: &quorate_settings::ApacheServer, probe: Probe) -> ApacheServer {
    let state = match probe {
        Probe::Unreachable => ApacheState::Unreachable,
        Probe::Refused => ApacheState::Stopped,
        Probe::NotServing => ApacheState::NotServing,
        Probe::Serving { mode: Mode::Leader, .. } => ApacheState::Leader,
        Probe::Serving { mode: Mode::Follower, .. } => ApacheState::Follower,
        Probe::Serving { mode: Mode::Observer, .. } => ApacheState::Observer,
        Probe::Serving { mode: Mode::Standalone, .. } => ApacheState::Standalone,
    };
    let (clients, client_addresses) = match probe {
        Probe::Serving { clients, client_addresses, .. } => (Some(clients), client_addresses),
        _ => (None, Vec::new()),
    };
    ApacheServer { address: listed.client.to_string(), voter: listed.is_voter, state, clients, client_addresses }
}

fn progress(Progress { step, message }: Progress) -> CutOverProgress {
    let step = match step {
        Step::Draining => CutOverStep::Draining,
        Step::AwaitingStop => CutOverStep::AwaitingStop,
        Step::Proving => CutOverStep::Proving,
        Step::GivenUp => CutOverStep::GivenUp,
    };
    CutOverProgress { step, message }
}
