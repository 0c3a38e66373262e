//! Reads the answers to Apache's four-letter words. A line that is not understood is skipped.

use std::collections::BTreeMap;

use quorate_diagnosis::{Sample, Session};

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

pub fn srvr(text: &str) -> Option<Sample> {
    let fields: BTreeMap<_, _> = text.lines().filter_map(|line| line.split_once(": ")).collect();
    Some(Sample {
        is_quorate: fields.get("Zookeeper version")?.contains("-quorate-"),
        leads: *fields.get("Mode")? == "leader",
        zxid: hex(fields.get("Zxid")?)?,
        nodes: fields.get("Node count")?.parse().ok()?,
        ..Sample::default()
    })
}

pub fn mntr(text: &str) -> BTreeMap<String, f64> {
    let pairs = text.lines().filter_map(|line| line.strip_prefix("zk_")?.split_once('\t'));
    let numbers = pairs.filter_map(|(name, value)| Some((name.to_owned(), value.parse::<f64>().ok()?)));
    numbers.filter(|(_, value)| value.is_finite()).collect()
}

/// The bytes that a JVM's heap may still take, and its limit.
pub fn envi(text: &str) -> Option<[f64; 2]> {
    let bytes = |key| {
        let value = text.lines().find_map(|line| line.strip_prefix("os.memory.")?.strip_prefix(key))?;
        Some(f64::from(value.strip_suffix("MB")?.parse::<u32>().ok()?) * f64::from(1 << 20))
    };
    let limit = bytes("max=")?;
    Some([limit - bytes("total=")? + bytes("free=")?, limit])
}

pub fn cons(text: &str) -> Vec<Session> {
    let session = |line: &str| {
        let (address, fields) = line.trim().strip_suffix(')')?.rsplit_once('(')?;
        let fields: BTreeMap<_, _> = fields.split(',').filter_map(|field| field.split_once('=')).collect();
        let number = |name| fields.get(name)?.parse().ok();
        Some(Session {
            id: hex(fields.get("sid")?)?,
            address: address.rsplit_once('[')?.0.rsplit('/').next()?.to_owned(),
            timeout_ms: number("to")?,
            received: number("recved")?,
            sent: number("sent")?,
            last_operation: (*fields.get("lop")?).to_owned(),
            ..Session::default()
        })
    };
    text.lines().filter_map(session).collect()
}

/// Whether an answer to `cons` leaves connections out. A whole one lists the asking connection, which has no session.
pub fn is_filtered(cons: &str) -> bool {
    cons.lines().all(|line| line.trim().is_empty() || line.contains(",sid="))
}

/// Sessions, each with a path that it watches.
pub fn wchc(text: &str) -> impl Iterator<Item = (u64, &str)> {
    let mut session = None;
    text.lines().filter_map(move |line| match line.strip_prefix('\t') {
        Some(path) => Some((session?, path)),
        None => {
            session = hex(line).or(session);
            None
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_without_a_session_is_left_out() {
        let sessions = cons(
            " /127.0.0.1:4[0](queued=0,recved=1,sent=0)\n \
             /[0:0:0:0:0:0:0:1]:5[1](queued=0,recved=7,sent=8,sid=0xff00000000000001,lop=GETC,est=1,to=4000)\n\n",
        );
        let expected = Session {
            id: 0xff00_0000_0000_0001,
            address: "[0:0:0:0:0:0:0:1]:5".into(),
            timeout_ms: 4000,
            received: 7,
            sent: 8,
            last_operation: "GETC".into(),
            ..Session::default()
        };
        assert_eq!(sessions, [expected]);
    }

    #[test]
    fn a_heap_may_grow_to_its_limit() {
        let text = "Environment:\nos.memory.free=10MB\nos.memory.max=100MB\nos.memory.total=30MB\n";
        assert_eq!(envi(text), Some([80.0, 100.0].map(|mib| mib * 1048576.0)));
    }

    #[test]
    fn another_protocols_answer_yields_nothing() {
        let text = "HTTP/1.1 400 Bad Request\r\n\t(x)\nzk_a\tNaN\n";
        assert!(srvr(text).is_none() && envi(text).is_none());
        assert!(mntr(text).is_empty() && cons(text).is_empty() && wchc(text).next().is_none());
    }
}
