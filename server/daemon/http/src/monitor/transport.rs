//! What the client ports demand of a connection, demanded of the HTTP ports too. Otherwise a password that the ensemble
//! takes only over TLS, or only beside a certificate, would work here without.

use quorate_net::http::Caller;
use quorate_settings::{ClientAuth, Clients};
use quorate_wire::address::is_mesh_proxy;

const NEEDS_TLS: &str = "This member serves clients only over TLS. Use https:// on this same port";
const NEEDS_CERTIFICATE: &str = "This member serves only clients that have a certificate (ssl.clientAuth=need). \
                                 Present one; an AdminServer with its own TLS also needs admin.needClientAuth=true";

/// The error says why no client port would take such a connection, and what to do.
pub fn check(clients: &Clients, caller: &Caller) -> Result<(), &'static str> {
    let Some(tls) = &clients.tls else { return Ok(()) };
    let is_local = caller.address.ip().is_loopback() && !is_mesh_proxy(caller.address.ip());
    if clients.plain.as_ref().is_some_and(|port| is_local || !port.is_loopback()) {
        Ok(())
    } else if !caller.secure {
        Err(NEEDS_TLS)
    } else if tls.client_auth == ClientAuth::Need && caller.subject.is_none() {
        Err(NEEDS_CERTIFICATE)
    } else {
        Ok(())
    }
}
