//! The audit trail's two formats. Each event is one line, whatever a client put in its path or its name.

use std::io::Write;
use std::net::IpAddr;

use chrono::{DateTime, SecondsFormat};
use quorate_member::audit::{DELETE_ON_CLOSE, DELETE_ON_EXPIRY, Line};
use quorate_settings::AuditFormat;
use quorate_tree::without_digests;
use quorate_wire::{Acl, CreateMode, Perms, SessionId};

/// Also tells these lines from a member's other output.
const JSON_VERSION: u8 = 1;

pub fn rfc3339(time_ms: i64) -> String {
    DateTime::from_timestamp_millis(time_ms).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Lines are put together by hand, since a busy member has hundreds of thousands a second.
pub struct Formatter {
    pub out: Vec<u8>,
    format: AuditFormat,
    member: u64,
    /// How a line of this millisecond starts.
    head: (Option<i64>, String),
    address: (Option<IpAddr>, String),
}

impl Formatter {
    pub fn new(format: AuditFormat, member: u64) -> Self {
        Self { out: Vec::new(), format, member, head: Default::default(), address: Default::default() }
    }

    pub fn line(&mut self, line: &Line<'_>) {
        self.begin(line.time_ms);
        if self.address.0 != line.actor.address {
            self.address = (line.actor.address, line.actor.address.map(|ip| ip.to_string()).unwrap_or_default());
        }
        match self.format {
            AuditFormat::Json => json(&mut self.out, line, &self.address.1),
            AuditFormat::Apache => apache(&mut self.out, line, &self.address.1),
        }
    }

    pub fn loss(&mut self, time_ms: i64, count: u64) {
        self.begin(time_ms);
        let _ = match self.format {
            AuditFormat::Json => writeln!(self.out, r#","operation":"eventsLost","count":{count},"result":"Lost"}}"#),
            AuditFormat::Apache => writeln!(self.out, "operation=eventsLost\tcount={count}\tresult=failure"),
        };
    }

    fn begin(&mut self, time_ms: i64) {
        if self.head.0 != Some(time_ms) {
            let (time, member) = (rfc3339(time_ms), self.member);
            let head = match self.format {
                AuditFormat::Json => format!(r#"{{"audit":{JSON_VERSION},"time":"{time}","member":{member}"#),
                AuditFormat::Apache => {
                    let time = time.trim_end_matches('Z').replace('T', " ").replace('.', ",");
                    format!("{time} INFO audit.Slf4jAuditLogger: ")
                }
            };
            self.head = (Some(time_ms), head);
        }
        self.out.extend_from_slice(self.head.1.as_bytes());
    }
}

fn put<const N: usize>(out: &mut Vec<u8>, texts: [&str; N]) {
    texts.into_iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
}

fn put_hex(out: &mut Vec<u8>, number: u64) {
    let digits: [u8; 16] = std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize & 15]);
    out.extend_from_slice(b"0x");
    out.extend_from_slice(&digits[(number.leading_zeros() as usize / 4).min(15)..]);
}

/// As inside a JSON string, in both formats: a tab or a line's end would let a client forge a field or an event.
fn put_escaped(out: &mut Vec<u8>, text: &str) {
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~') & !matches!(byte, b'"' | b'\\')) {
        return out.extend_from_slice(text.as_bytes());
    }
    for character in text.chars() {
        let _ = match character {
            '"' | '\\' => write!(out, "\\{character}"),
            '\u{2028}' | '\u{2029}' | '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' => {
                write!(out, "\\u{:04x}", u32::from(character))
            }
            _ => write!(out, "{character}"),
        };
    }
}

fn json(out: &mut Vec<u8>, line: &Line<'_>, address: &str) {
    if let Some(identity) = &line.actor.identity {
        put(out, [r#","identity":""#, identity.scheme.name(), if identity.name.is_empty() { "" } else { ":" }]);
        put_escaped(out, &identity.name);
        out.push(b'"');
    }
    if !address.is_empty() {
        put(out, [r#","address":""#, address, "\""]);
    }
    if line.session != SessionId::NONE {
        put(out, [r#","session":""#]);
        put_hex(out, line.session.0.cast_unsigned());
        out.push(b'"');
    }
    put(out, [r#","operation":""#, line.operation, "\""]);
    if let Some(path) = &line.path {
        put(out, [r#","path":""#]);
        put_escaped(out, path);
        out.push(b'"');
    }
    if let Some(mode) = line.mode {
        put(out, [r#","mode":""#, mode_name(mode), "\""]);
    }
    if let Some(acl) = line.acl {
        put(out, [r#","acl":""#]);
        put_escaped(out, &acl_text(acl, ","));
        out.push(b'"');
    }
    if line.is_in_multi {
        put(out, [r#","multi":true"#]);
    }
    if let Some(zxid) = line.zxid {
        put(out, [r#","zxid":""#]);
        put_hex(out, zxid.0);
        out.push(b'"');
    }
    put(out, [r#","result":""#]);
    put_escaped(out, line.refusal.as_deref().unwrap_or("ok"));
    put(out, ["\"}\n"]);
}

fn apache(out: &mut Vec<u8>, line: &Line<'_>, address: &str) {
    if line.session != SessionId::NONE {
        put(out, ["session="]);
        put_hex(out, line.session.0.cast_unsigned());
        out.push(b'\t');
    }
    put(out, ["user=", if address.is_empty() { "quorate" } else { address }]);
    if let Some(identity) = line.actor.identity.as_ref().filter(|identity| !identity.name.is_empty()) {
        out.push(b',');
        put_escaped(out, &identity.name);
    }
    if !address.is_empty() {
        put(out, ["\tip=", address]);
    }
    let is_failed_multi = line.is_in_multi && line.refusal.is_some();
    let operation = match line.operation {
        _ if is_failed_multi => "multiOperation",
        DELETE_ON_CLOSE | DELETE_ON_EXPIRY => "ephemeralZNodeDeletionOnSessionCloseOrExpire",
        "deleteOnSweep" => "delete",
        same => same,
    };
    put(out, ["\toperation=", operation]);
    if let Some(path) = line.path.as_ref().filter(|_| !is_failed_multi) {
        put(out, ["\tznode="]);
        put_escaped(out, path);
        line.mode.into_iter().for_each(|mode| put(out, ["\tznode_type=", mode_name(mode)]));
    }
    if let Some(acl) = line.acl {
        put(out, ["\tacl="]);
        put_escaped(out, &acl_text(acl, ""));
    }
    let result = match line.refusal {
        Some(_) => "failure",
        None if operation == "serverStop" => "invoked",
        None => "success",
    };
    put(out, ["\tresult=", result, "\n"]);
}

fn mode_name(mode: CreateMode) -> &'static str {
    match mode {
        CreateMode::Persistent => "persistent",
        CreateMode::Ephemeral => "ephemeral",
        CreateMode::PersistentSequential => "persistent_sequential",
        CreateMode::EphemeralSequential => "ephemeral_sequential",
        CreateMode::Container => "container",
        CreateMode::Ttl => "persistent_with_ttl",
        CreateMode::TtlSequential => "persistent_sequential_with_ttl",
    }
}

fn acl_text(acl: &[Acl], separator: &str) -> String {
    let letters =
        [(Perms::CREATE, 'c'), (Perms::DELETE, 'd'), (Perms::READ, 'r'), (Perms::WRITE, 'w'), (Perms::ADMIN, 'a')];
    let text = |Acl { perms, scheme, id }| {
        let granted = letters.iter().filter(|(perm, _)| perms.intersects(*perm)).map(|(_, letter)| letter);
        // A refused list is as its client wrote it, and people put passwords in the ids of `auth` and `digest`.
        let is_harmless =
            matches!(&*scheme, "world" | "ip" | "sasl" | "x509") || scheme == "digest" && id.ends_with(":x");
        format!("{scheme}:{}:{}", if is_harmless { &id } else { "" }, granted.collect::<String>())
    };
    without_digests(acl).into_iter().map(text).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use quorate_tree::{Actor, Identity, Scheme};
    use serde_json::{Value, json};

    use super::*;

    fn formatted(format: AuditFormat, line: &Line<'_>) -> String {
        let mut formatter = Formatter::new(format, 2);
        formatter.line(line);
        String::from_utf8(formatter.out).unwrap()
    }

    #[test]
    fn a_clients_text_forges_nothing_and_its_digests_are_hidden() {
        let text = "/é\"\\\n\tresult=success\u{2028}";
        let acl = [Acl::new(Perms::READ, "digest", "ann:hash"), Acl::new(Perms::ALL, "auth", "ann:password")];
        let line = Line {
            time_ms: 1_500,
            actor: Actor { identity: Some(Identity::new(Scheme::Digest, text)), address: "::1".parse().ok() },
            session: SessionId(-1),
            operation: "setAcl",
            path: Some(text.into()),
            zxid: Some(quorate_zab::Zxid(0x1_0000_000a)),
            acl: Some(&acl),
            refusal: Some("NoAuth".into()),
            ..Line::default()
        };

        let expected = json!({
            "audit": 1, "time": "1970-01-01T00:00:01.500Z", "member": 2, "identity": format!("digest:{text}"),
            "address": "::1", "session": "0xffffffffffffffff", "operation": "setAcl", "path": text,
            "acl": "digest:ann:x:r,auth::cdrwa", "zxid": "0x10000000a", "result": "NoAuth",
        });
        let json = formatted(AuditFormat::Json, &line);
        assert_eq!((serde_json::from_str::<Value>(&json).unwrap(), json.lines().count()), (expected, 1));

        let apache = formatted(AuditFormat::Apache, &line);
        let fields = apache.strip_prefix("1970-01-01 00:00:01,500 INFO audit.Slf4jAuditLogger: ").unwrap();
        let keys: Vec<_> = fields.split(['\t', '\n']).map(|field| field.split('=').next().unwrap()).collect();
        assert_eq!(keys, ["session", "user", "ip", "operation", "znode", "acl", "result", ""]);
    }
}
