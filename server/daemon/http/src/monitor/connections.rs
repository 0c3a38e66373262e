//! A client's connection, as `cons` and the AdminServer show it.

use quorate_member::ConnectionInfo;
use quorate_wire::OpCode;
use serde_json::{Value, json};

use super::report::hex;

/// Java's `OP_READ`. Tools expect the number, and a connection here always waits to be read or closed.
const INTEREST: u8 = 1;

/// Apache's values for a connection that has had no response are -1, -1 and 0.
struct LastResponse {
    operation: &'static str,
    xid: i64,
    zxid: i64,
    at_ms: u64,
}

impl LastResponse {
    fn of(connection: &ConnectionInfo) -> Self {
        connection.last.map_or(Self { operation: "NA", xid: -1, zxid: -1, at_ms: 0 }, |last| Self {
            operation: OpCode::from_code(last.opcode).map_or("NA", abbreviation),
            xid: last.xid.max(-1),
            zxid: last.zxid.0.cast_signed(),
            at_ms: last.at.0,
        })
    }
}

fn abbreviation(operation: OpCode) -> &'static str {
    match operation {
        OpCode::AddWatch => "ADDW",
        OpCode::Auth | OpCode::Sasl => "NA",
        OpCode::Check | OpCode::CheckNotExists | OpCode::CheckStat => "CHEC",
        OpCode::CheckWatches => "CHKW",
        OpCode::CloseSession => "CLOS",
        OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl | OpCode::CreateIfNotExists => {
            "CREA"
        }
        OpCode::Delete | OpCode::RemoveRecursive | OpCode::TryRemove => "DELE",
        OpCode::Exists => "EXIS",
        OpCode::GetAcl => "GETA",
        OpCode::GetAllChildrenNumber => "GETACN",
        OpCode::GetChildren
        | OpCode::GetChildren2
        | OpCode::FilteredList
        | OpCode::FilteredListWithStatsAndData
        | OpCode::ListRecursive => "GETC",
        OpCode::GetData => "GETD",
        OpCode::GetEphemerals => "GETE",
        OpCode::Multi => "MULT",
        OpCode::MultiRead => "MLTR",
        OpCode::Ping => "PING",
        OpCode::Reconfig => "RECO",
        OpCode::RemoveWatches => "REMW",
        OpCode::SetAcl => "SETA",
        OpCode::SetData => "SETD",
        OpCode::SetWatches | OpCode::SetWatches2 => "SETW",
        OpCode::Sync => "SYNC",
        OpCode::WhoAmI => "HOMI",
    }
}

pub fn line(connection: &ConnectionInfo, in_full: bool) -> String {
    let ConnectionInfo { peer, established_ms, timeout_ms, outstanding_requests, traffic, .. } = connection;
    let session = connection.session.filter(|_| in_full).map_or_else(String::new, |session| {
        let LastResponse { operation, xid, zxid, at_ms } = LastResponse::of(connection);
        let latency = traffic.latency_ms();
        format!(
            ",sid={},lop={operation},est={established_ms},to={timeout_ms},lcxid={xid:#x},lzxid={zxid:#x},\
             lresp={at_ms},llat={},minlat={},avglat={},maxlat={}",
            hex(session),
            latency.last,
            latency.min,
            latency.mean() as u64,
            latency.max,
        )
    });
    let (received, sent) = (traffic.packets_received, traffic.packets_sent());
    format!(" /{}[{INTEREST}](queued={outstanding_requests},recved={received},sent={sent}{session})", peer.address)
}

pub fn fields(connection: &ConnectionInfo, in_full: bool) -> Value {
    let traffic = &connection.traffic;
    let mut fields = json!({
        "remote_socket_address": connection.peer.address.to_string(),
        "interest_ops": INTEREST,
        "outstanding_requests": connection.outstanding_requests,
        "packets_received": traffic.packets_received,
        "packets_sent": traffic.packets_sent(),
    });
    if in_full {
        let (last, latency) = (LastResponse::of(connection), traffic.latency_ms());
        fields["session_id"] = connection.session.unwrap_or_default().0.into();
        fields["last_operation"] = last.operation.into();
        fields["established"] = connection.established_ms.into();
        fields["session_timeout"] = connection.timeout_ms.into();
        fields["last_cxid"] = last.xid.into();
        fields["last_zxid"] = last.zxid.into();
        fields["last_response_time"] = last.at_ms.into();
        fields["last_latency"] = latency.last.into();
        fields["min_latency"] = latency.min.into();
        fields["avg_latency"] = (latency.mean() as u64).into();
        fields["max_latency"] = latency.max.into();
    }
    fields
}
