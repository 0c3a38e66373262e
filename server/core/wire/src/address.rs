//! What a caller's address says about the caller.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Istio's sidecar opens every inbound connection from one of these.
const MESH_PROXIES: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::new(127, 0, 0, 6)), IpAddr::V6(Ipv6Addr::from_bits(6))];

/// Whether the address stands for every caller at once, so that it can neither tell two apart nor lead back to one.
pub fn is_mesh_proxy(address: IpAddr) -> bool {
    MESH_PROXIES.contains(&address.to_canonical())
}
