//! Sends the same seeded requests to two ZooKeeper-protocol ensembles, and compares every reply and event.
//!
//! Both must be empty, and set up as `test_differential.py` sets them up. One session acts at a time, with its
//! requests pipelined, so each ensemble has only one right answer.

mod connection;
mod driver;
mod labels;
mod requests;
mod script;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use anyhow::{Context, Result};
use clap::Parser;

use crate::driver::{Driver, Observation};
use crate::script::Script;

#[derive(Parser)]
struct Arguments {
    /// The leader, and then the followers, of the ensemble that is taken to be right. Sessions use the followers.
    #[arg(long, required = true, value_delimiter = ',')]
    reference: Vec<SocketAddr>,
    /// As many members of the ensemble under test.
    #[arg(long, required = true, value_delimiter = ',')]
    subject: Vec<SocketAddr>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 20_000)]
    requests: u64,
    /// Stop after this many rounds that differ.
    #[arg(long, default_value_t = 1)]
    max_differences: usize,
}

fn main() -> Result<ExitCode> {
    let Arguments { reference, subject, seed, requests, max_differences } = Arguments::parse();
    anyhow::ensure!(reference.len() == subject.len(), "--reference and --subject must name as many members");
    anyhow::ensure!(reference.len() > 1, "name a leader and at least one follower");
    let (reference, subject) = (run(reference, seed, requests), run(subject, seed, requests));

    let mut counts = BTreeMap::<String, u64>::new();
    let mut differences = 0;
    for (round, (expected, actual)) in reference.iter().zip(&subject).enumerate() {
        let expected = expected.with_context(|| format!("the reference failed in round {round} of seed {seed}"))?;
        let actual = actual.with_context(|| format!("the subject failed in round {round} of seed {seed}"))?;
        if let Some(at) = (0..expected.len().max(actual.len())).find(|&at| expected.get(at) != actual.get(at)) {
            println!("round {round} of seed {seed} differs at message {at}");
            show("reference", &expected, at);
            show("subject", &actual, at);
            differences += 1;
            if differences == max_differences {
                break;
            }
        }
        for observation in expected {
            *counts.entry(observation.kind).or_default() += 1;
        }
    }
    if differences > 0 {
        return Ok(ExitCode::FAILURE);
    }
    for (kind, count) in counts {
        println!("{kind}\t{count}");
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs the script against one ensemble, on a thread of its own, and yields each round's observations.
fn run(members: Vec<SocketAddr>, seed: u64, requests: u64) -> Receiver<Result<Vec<Observation>>> {
    let (sender, receiver) = sync_channel(16);
    thread::spawn(move || {
        let mut driver = Driver::new(members[0], members[1..].to_vec());
        for round in Script::new(seed) {
            if driver.requests() >= requests || sender.send(driver.run(&round)).is_err() {
                break;
            }
        }
    });
    receiver
}

fn show(name: &str, observations: &[Observation], at: usize) {
    println!("  {name}:");
    for (index, observation) in observations.iter().enumerate().take(at + 2).skip(at.saturating_sub(1)) {
        println!("  {} {observation}", if index == at { '>' } else { ' ' });
    }
}
