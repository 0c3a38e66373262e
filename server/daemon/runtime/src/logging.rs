//! The process's log, on standard error.

use std::io::{self, IsTerminal};

use quorate_settings::LogFormat;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::recent_log::RecentLog;

pub fn start_logging(format: LogFormat) -> anyhow::Result<()> {
    let filter = match std::env::var("QUORATE_LOG") {
        Ok(text) if !text.is_empty() => {
            by_subsystem(text.parse().map_err(|error| anyhow::anyhow!("QUORATE_LOG: {error}"))?)
        }
        _ => Targets::new().with_default(LevelFilter::INFO),
    };
    // Reporting a failure to log would panic when the log is on a full disk.
    let writer = (|| RecentLog).and(io::stderr);
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(layer).with(filter).try_init()?)
}

/// Lets `quorate::peers` select that module, whichever of the daemon's crates holds it.
fn by_subsystem(given: Targets) -> Targets {
    let modules = given.iter().filter_map(|(target, level)| Some((target.strip_prefix("quorate::")?, level)));
    let in_crates =
        modules.flat_map(|(module, level)| ["runtime", "http"].map(|it| (format!("quorate_{it}::{module}"), level)));
    given.clone().with_targets(in_crates)
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    #[test]
    fn the_manuals_filter_selects_the_peers_alone() {
        let filter = super::by_subsystem("info,quorate::peers=debug".parse().unwrap());
        assert!(filter.would_enable(&module_path!().replace("logging::tests", "peers::dial"), &Level::DEBUG));
        assert!(!filter.would_enable(module_path!(), &Level::DEBUG));
    }
}
