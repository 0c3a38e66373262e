//! A member with all its monitoring ports open, and the ways to query it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Ensemble, WAIT_TIMEOUT};

pub const SUPERUSER: &str = "root:secret";
const SUPER_DIGEST: &str = "root:J1scEM42CKaLPP5+ElgpgGsuONg=";
/// A member's HTTP ports are those of an absent member, whose id is this much higher.
const SPARE: u64 = 3;

pub struct MonitoredMember {
    pub ensemble: Ensemble,
    pub id: u64,
}

impl MonitoredMember {
    pub fn leader_of(size: u64, settings: &str) -> Self {
        let mut ensemble = Ensemble::new(size, "");
        for id in 1..=size {
            ensemble.settings = format!(
                "quorate.http.address={}\nadmin.enableServer=true\nadmin.serverAddress={}\nadmin.serverPort={}\n\
                 DigestAuthenticationProvider.superDigest={SUPER_DIGEST}\nmaxClientCnxns=0\n{settings}",
                ensemble.client_address(id + SPARE),
                ensemble.host,
                ensemble.admin_address(id + SPARE).port(),
            );
            ensemble.start(id);
        }
        Self { id: ensemble.settle(), ensemble }
    }

    pub fn client_address(&self) -> SocketAddr {
        self.ensemble.client_address(self.id)
    }

    pub fn http_address(&self) -> SocketAddr {
        self.ensemble.client_address(self.id + SPARE)
    }

    pub fn admin_server_address(&self) -> SocketAddr {
        self.ensemble.admin_address(self.id + SPARE)
    }

    pub fn four_letter_word(&self, word: &str) -> String {
        exchange(self.client_address(), word)
    }

    pub fn command(&self, name: &str) -> Value {
        serde_json::from_str(&http(self.admin_server_address(), &format!("GET /commands/{name}"), "", "")).unwrap()
    }

    pub fn metric(&self, name: &str) -> f64 {
        let text = http(self.http_address(), "GET /metrics", "", "");
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap().parse().unwrap()
    }

    /// As a superuser.
    pub fn console(&self, route: &str) -> Value {
        let ask = |line: &str, header: &str, body: &str| -> Value {
            serde_json::from_str(&http(self.http_address(), line, header, body)).unwrap()
        };
        let (user, password) = SUPERUSER.split_once(':').unwrap();
        let login = json!({"user": user, "password": password}).to_string();
        let login = ask("POST /console/api/login", "Content-Type: application/json\r\n", &login);
        let header = format!("Authorization: Bearer {}\r\n", login["token"].as_str().unwrap());
        ask(&format!("GET /console/api/{route}"), &header, "")
    }

    /// The most memory that it has held. Only Linux tells, and elsewhere this is 0.
    pub fn peak_mib(&self) -> u64 {
        if !cfg!(target_os = "linux") {
            return 0;
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.ensemble.pid(self.id).as_raw_nonzero()));
        let peak = status.as_ref().unwrap().lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    }

    #[track_caller]
    pub fn assert_peak_below(&self, limit_mib: u64) {
        let peak_mib = self.peak_mib();
        eprintln!("the member peaked at {peak_mib} MiB, of {limit_mib} allowed");
        assert!(peak_mib < limit_mib);
    }
}

/// Sends as much as the member takes without a pause, and reads nothing.
pub fn send(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    socket.set_write_timeout(Some(Duration::from_millis(20))).unwrap();
    let _ = socket.write_all(bytes);
    socket
}

fn exchange(address: SocketAddr, request: &str) -> String {
    let mut answer = String::new();
    send(address, request.as_bytes()).read_to_string(&mut answer).unwrap();
    answer
}

/// The body of an answer that must be a success. HTTP/1.0 has no chunks to decode.
pub fn http(address: SocketAddr, line: &str, headers: &str, body: &str) -> String {
    let answer =
        exchange(address, &format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()));
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.0 200"), "{answer}");
    body.to_owned()
}
