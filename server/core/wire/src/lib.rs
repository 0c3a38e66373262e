//! ZooKeeper's client protocol, in both directions, with no I/O.
//!
//! A server reads one [`ConnectRequest`] with [`split_handshake`], and cuts the rest with [`split_frame`]. It reads a
//! [`RequestHeader`] and a [`Request`] from each frame, and answers with [`encode_reply`]. A client does the reverse
//! with [`Request::encode`], [`ReplyHeader`] and [`Response::decode`].
//!
//! Decoding borrows from the frame. Every public encoder appends one whole frame, length included, to a `Vec<u8>`.

pub mod address;
mod codec;
mod dialect;
pub mod digest_md5;
mod error;
pub mod groups;
mod handshake;
pub mod keeper;
mod opcode;
pub mod password;
pub mod path;
mod records;
mod request;
mod response;
mod watch;

pub use codec::{BadLength, DEFAULT_MAX_FRAME_BYTES, Decoder, Encoder, Frame, Malformed, split_frame};
pub use dialect::{Dialect, Handshake, HandshakeError, split_handshake};
pub use error::ErrorCode;
pub use handshake::{ConnectRequest, ConnectResponse, PASSWORD_BYTES, Password};
pub use opcode::{OpCode, xid};
pub use records::{ANY_VERSION, Acl, CreateMode, Perms, SessionId, Stat};
pub use request::{Create, CreateOp, Read, Reconfig, Request, RequestError, RequestHeader, Write};
pub use response::{ClientInfo, ReplyHeader, Response, encode_reply, encode_sasl_refusal};
pub use watch::{AddWatchMode, EventType, Notification, SetWatches, WatcherType};
