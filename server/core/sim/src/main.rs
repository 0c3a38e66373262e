use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Parser;
use quorate_sim::{Coverage, is_bridge_seed, simulate};

/// A run of at least this many seeds fails if some coverage probe was never hit.
const SEEDS_FOR_COVERAGE: u64 = 1_000;
const SEEDS_PER_PROGRESS_LINE: u64 = 10_000;

/// Simulates ensembles under faults, one for each seed, and checks their invariants.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(default_value_t = 0)]
    first: u64,
    /// How many seeds to run.
    #[arg(default_value_t = 1)]
    count: u64,
    /// Stop after this many seeds have failed.
    #[arg(long, default_value_t = 1)]
    max_failures: u64,
    /// Skip the seeds that do not take over from Apache.
    #[arg(long)]
    bridge: bool,
    /// Print everything that happens.
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let Arguments { first, count, max_failures, bridge, trace } = Arguments::parse();
    if trace {
        tracing_subscriber::fmt().without_time().with_target(false).with_level(false).with_ansi(false).init();
    }
    let (mut coverage, mut passed, mut failures) = (Coverage::default(), 0, BTreeMap::<_, u64>::new());
    for seed in (first..first.saturating_add(count)).filter(|&seed| !bridge || is_bridge_seed(seed)) {
        match simulate(seed) {
            Ok(of_seed) => {
                coverage.merge(&of_seed);
                passed += 1;
                if passed % SEEDS_PER_PROGRESS_LINE == 0 {
                    println!("{passed} seeds passed, through seed {seed}");
                }
            }
            Err(violation) => {
                println!("seed {seed} FAILED {violation}");
                println!("  replay: cargo run --profile sim -p quorate-sim -- {seed} --trace");
                *failures.entry(violation.check).or_default() += 1;
                if failures.values().sum::<u64>() >= max_failures {
                    break;
                }
            }
        }
    }
    if !failures.is_empty() {
        println!("{passed} seeds passed; failures by check: {failures:?}");
        return ExitCode::FAILURE;
    }
    println!("{coverage}\n{passed} seeds passed");
    let missed = coverage.missed();
    if count >= SEEDS_FOR_COVERAGE && !bridge && !missed.is_empty() {
        println!("FAILED check coverage: no seed reached {missed:?}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
