//! Starting, or saying in one line why not.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::ports::Ports;
use crate::support::{Client, Ensemble, assert_contains, error_line, quorate};

fn refusal(file: &Path) -> String {
    error_line(quorate().arg("serve").arg(file).output().unwrap())
}

#[test]
fn a_bad_or_missing_file_is_named() {
    let ensemble = Ensemble::new(3, "server.2=localhost:2888");
    assert_contains(&refusal(&ensemble.configure(1)), "server.2 has no election port");
    assert_contains(&refusal(&ensemble.path("absent.cfg")), "absent.cfg");
}

#[test]
fn an_unwritable_directory_is_named() {
    let mut ensemble = Ensemble::new(1, "");
    // Permissions would not stop a test that runs as root.
    fs::write(ensemble.path("file"), "").unwrap();
    ensemble.settings = format!(
        "dataDir={}\nadmin.enableServer=true\nadmin.serverAddress=127.0.0.1\nadmin.serverPort={}",
        ensemble.path("file/data").display(),
        ensemble.admin_address(2).port(),
    );
    assert_contains(&refusal(&ensemble.configure(1)), "file/data");
}

#[test]
fn a_directory_in_use_is_refused_and_its_owner_is_undisturbed() {
    let first = Ensemble::settled(1, "");
    let second = Ensemble::new(1, &format!("dataDir={}", first.data(1).display()));
    assert_contains(&refusal(&second.configure(1)), "in use by another process");
    first.client(1).create("/undisturbed", "");
}

#[test]
fn each_port_in_use_is_named() {
    let ensemble = Ensemble::new(3, "");
    for (name, address) in [
        ("client port", ensemble.client_address(1)),
        ("quorum port", ensemble.quorum_address(1)),
        ("election port", ensemble.election_address(1)),
        ("admin port", ensemble.admin_address(1)),
    ] {
        let _squatter = TcpListener::bind(address).unwrap();
        assert_contains(&refusal(&ensemble.configure(1)), &format!("cannot open the {name} {address}"));
    }
}

#[test]
fn a_lone_member_opens_no_peer_port_and_keeps_its_data_and_sessions() {
    let mut ensemble = Ensemble::settled(1, "");
    TcpListener::bind(ensemble.quorum_address(1)).unwrap();
    TcpListener::bind(ensemble.election_address(1)).unwrap();
    let mut client = ensemble.client(1);
    client.create("/kept", "value");
    client.create_ephemeral("/held");

    ensemble.terminate(1);
    ensemble.start(1);

    let mut resumed = Client::resume(ensemble.client_address(1), &client.session);
    assert_eq!(resumed.read("/kept").as_deref(), Some("value"));
    assert_eq!(resumed.stat("/held").ephemeral_owner, client.session.session);
}

#[test]
fn json_logs_are_one_object_a_line() {
    let mut ensemble = Ensemble::settled(1, "quorate.log.format=json\nno\"such\"key=1");
    ensemble.terminate(1);
    ensemble.await_log(1, "stopped");

    let lines: Vec<serde_json::Value> =
        ensemble.log(1).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines[0]["level"], "WARN");
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[test]
fn a_local_ensemble_prints_a_connect_string_that_works_and_stops_whole() {
    let (directory, ports) = (tempfile::tempdir().unwrap(), Ports::reserve());
    let mut command = quorate();
    command.args(["ensemble", "local", "--port", &ports.get(0).to_string()]).current_dir(&directory);
    let mut local = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(local.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next().unwrap();
    lines.find(|line| line.starts_with("Ctrl-C"));

    let addresses: Vec<_> = first.rsplit(' ').next().unwrap().split(',').map(|text| text.parse().unwrap()).collect();
    let read = std::panic::catch_unwind(|| {
        Client::connect(addresses[0]).create("/tried", "out");
        Client::connect(addresses[2]).read("/tried")
    });
    kill_process(Pid::from_child(&local), Signal::TERM).unwrap();

    assert!(local.wait().unwrap().success());
    assert_eq!(read.unwrap().as_deref(), Some("out"));
    assert!(addresses.iter().all(|address| TcpListener::bind(address).is_ok()));
}
