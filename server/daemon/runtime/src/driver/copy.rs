//! A data directory that was copied from another cluster.
//!
//! Its log names the original's members, and it has their ids and often their certificates. If it ran, they would take
//! it for one of their own. As a sole voter it would go on with a second history under the original's identity.

use std::pin::pin;
use std::time::Duration;

use quorate_admin::{Code, Refusal, Stall, Status};
use quorate_settings::Settings;
use quorate_zab::Configuration;
use tracing::warn;

use super::Driver;
use super::event_loop::Exit;
use crate::server::Call;
use crate::status;

const REASON: &str = "Copy";
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Why a member with this configuration must not run, if its data is a copy.
pub fn stall(settings: &Settings, logged: &Configuration) -> Option<Stall> {
    let domain = settings.peer_domain.as_ref()?;
    let servers = logged.members.values().chain(logged.outgoing.iter().flat_map(|servers| servers.values()));
    let mut hosts = servers.map(|server| server.address.host.as_str());
    let example = hosts.clone().next()?;
    (!hosts.any(|host| domain.holds(host))).then(|| Stall {
        reason: REASON.into(),
        message: format!(
            "this member's data is a copy of another cluster's: it names members such as \"{example}\", and none in \
             {domain}. To make a new ensemble from it, run `quorate recover` on one member, and then \
             `quorate ensemble reset` on the others"
        ),
    })
}

impl Driver {
    /// Keeps the member closed, and answers the admin API, until it is asked to replace the data or to stop.
    pub(super) async fn hold_copy(&mut self, last: Status, stall: Stall) -> Exit {
        let report = || Status { stall: Some(stall.clone()), ..status::closed(&self.server, last.clone()) };
        let mut refusing = pin!(self.network.refuse_peers());
        let mut log = tokio::time::interval(LOG_INTERVAL);
        loop {
            let call = tokio::select! {
                call = self.calls.recv() => call,
                never = self.clients.serve() => match never {},
                never = &mut refusing => match never {},
                _ = log.tick() => {
                    warn!(reason = REASON, "not serving: {}", stall.message);
                    continue;
                }
            };
            match call {
                Some(Call::Status(reply)) => drop(reply.send(Ok(report()))),
                Some(Call::Recover(request, reply)) => {
                    match status::check_recover(self.server.settings(), &request, &report()) {
                        Ok(()) => return Exit::Recover(reply),
                        Err(refusal) => drop(reply.send(Err(refusal))),
                    }
                }
                Some(Call::Reset(request, reply)) => match status::check_disk(&request.disk, &report()) {
                    Ok(()) => return Exit::Reset(reply),
                    Err(refusal) => drop(reply.send(Err(refusal))),
                },
                Some(Call::Command(_, _, reply) | Call::Found { reply, .. }) => {
                    let _ = reply.send(Err(Refusal::new(Code::Unavailable, stall.message.clone())));
                }
                Some(Call::Stop | Call::Freeze(_)) | None => return Exit::Stopped,
                Some(_) => {}
            }
        }
    }
}
