//! Sockets, threads and files around a member that does no I/O.

mod admin;
mod answer;
mod audit;
mod clients;
mod clock;
mod driver;
mod mapping;
mod memory;
mod meters;
mod monitor;
mod peers;
mod serve;
mod server;
mod voters_note;

use quorate_net as net;
use quorate_net::http;

pub use clock::now;
pub use driver::OPENED;
pub use mapping::supervisor;
pub use serve::{run as serve, start_logging};
