//! The generator checks every reply, so a floor that skipped work would end its run.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use clap::Parser;

#[derive(Parser)]
struct Generator {
    #[command(flatten)]
    arguments: quorate_bench::Arguments,
}

struct Member(Child);

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn serves_the_workloads_and_logs_on_every_member(sync: &str) {
    let directory = tempfile::tempdir().unwrap();
    let logs = ["1", "2", "3"].map(|id| (id, directory.path().join(id)));
    let (mut members, mut addresses, mut leader_port) = (Vec::new(), Vec::new(), "0".to_owned());
    for (id, log) in &logs {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quorate-floor"));
        command.args(["member", "--id", id, "--sync", sync, "--leader-port", &leader_port, "--log"]).arg(log);
        let mut member = Member(command.stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(member.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ports = line.split_once(' ').unwrap();
        addresses.push(format!("127.0.0.1:{}", ports.0));
        leader_port = ports.1.to_owned();
        members.push(member);
    }

    let flags = format!("--server {} --seconds 1 --warm-up-seconds 0 --nodes 20 --connections 6", addresses.join(","));
    for workload in ["mixed --reads 50", "lock", "fan-out", "connect"] {
        let generator = Generator::parse_from(format!("bench {workload} {flags}").split(' '));
        generator.arguments.run().unwrap_or_else(|error| panic!("{workload}: {error:#}"));
    }

    // A majority is enough for a reply, so one member's log may be behind.
    let (watched, deadline) = (b"/quorate-bench/watched", Instant::now() + Duration::from_secs(60));
    for (id, log) in &logs {
        while !std::fs::read(log).unwrap().windows(watched.len()).any(|it| it == watched) {
            assert!(Instant::now() < deadline, "member {id} did not log the watched node");
        }
    }
}

#[test]
fn with_the_sync_inline() {
    serves_the_workloads_and_logs_on_every_member("inline");
}

#[test]
fn with_the_sync_on_a_thread() {
    serves_the_workloads_and_logs_on_every_member("thread");
}
