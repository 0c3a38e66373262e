//! Real handshakes, in memory, between configurations loaded from real files.

mod chains;
mod pki;
mod reload;
mod stores;
