//! Each member's disk, memory and limits.

use super::trend::Trend;
use super::{Evidence, Results, Rule, metric};
use crate::{Facts, Member, Severity};

const SLOW_SYNC_MS: f64 = 50.0;
const VERY_SLOW_SYNC_MS: f64 = 500.0;
/// With fewer syncs in the window, those since the member started are used. With fewer of those, it is not judged.
const ENOUGH_SYNCS: f64 = 10.0;
/// The fractions left below which the finding is a warning, and below which it is serious.
const LOW_SPACE: [f64; 2] = [0.2, 0.1];
/// quorate reserves up to a quarter of its descriptors for itself, and a failed member's clients move to the others.
const LOW_DESCRIPTORS: [f64; 2] = [0.5, 0.3];

const AUTOPURGE_OFF: Rule = Rule {
    id: "autopurge-off",
    summary: "Autopurge is off",
    consequence: "Snapshots and logs pile up until the volume is nearly full, which leaves little for whatever shares it.",
    fix: "Set autopurge.purgeInterval=1 in zoo.cfg, or spec.autopurge.enabled under the operator.",
};
const SLOW_FSYNC: Rule = Rule {
    id: "slow-fsync",
    summary: "Syncing the log is slow",
    consequence: "Every write waits for a majority's sync, and a member whose disk stalls is dropped or deposed.",
    fix: "Put the log on an SSD that nothing else writes to (dataLogDir, or a faster storage class).",
};
const SWAP: Rule = Rule {
    id: "swap",
    summary: "Members are partly swapped out",
    consequence: "A member that waits for its pages misses heartbeats, which causes elections and expires sessions.",
    fix: "Turn swap off for the member, and give it the memory that it needs.",
};
const LOW_MEMORY: Rule = Rule {
    id: "low-memory",
    summary: "Little memory is left",
    consequence: "At the tree's ceiling, quorate refuses writes that add to it. A member that runs out of memory is \
                  killed, and the others hold the same tree.",
    fix: "Raise every member's memory limit (for Apache, the heap), or delete nodes and watches.",
};
const FEW_DESCRIPTORS: Rule = Rule {
    id: "few-descriptors",
    summary: "Few file descriptors are left",
    consequence: "New clients will be refused.",
    fix: "Raise the limit on open files, and bound each client's connections with maxClientCnxns.",
};
const LOW_DISK: Rule = Rule {
    id: "low-disk",
    summary: "Little disk space is left",
    consequence: "A member that cannot write its log stops serving, and the others' disks fill at the same pace.",
    fix: "Grow the volume, move other files off it, or delete nodes.",
};

pub fn check(facts: &Facts, results: &mut Results) {
    results.each_member(&AUTOPURGE_OFF, facts, |member| {
        let is_off = metric(member, "quorate_autopurge_interval_seconds")? == 0.0;
        Ok(Vec::from_iter(is_off.then(|| (Severity::Warning, "autopurge.purgeInterval is 0".into()))))
    });
    results.each_member(&SLOW_FSYNC, facts, slow_syncs);
    results.each_member(&SWAP, facts, |member| {
        let bytes = metric(member, "quorate_swap_bytes")?;
        Ok(Vec::from_iter((bytes > 0.0).then(|| (Severity::Warning, format!("{} in swap", mebibytes(bytes))))))
    });
    results.each_member(&LOW_MEMORY, facts, memory);
    results.each_member(&FEW_DESCRIPTORS, facts, |member| {
        let limit = metric(member, "max_file_descriptor_count")?;
        Ok(shortage(limit - metric(member, "open_file_descriptor_count")?, limit, LOW_DESCRIPTORS, |count| {
            count.to_string()
        }))
    });
    results.each_member(&LOW_DISK, facts, |member| {
        // A member purges history before its volume is full, so space that a purge would free counts as available.
        let available = metric(member, "quorate_disk_available_bytes")?;
        let left = member.metric("quorate_disk_headroom_bytes").unwrap_or(available);
        Ok(shortage(left, metric(member, "quorate_disk_size_bytes")?, LOW_SPACE, mebibytes))
    });
}

fn slow_syncs(member: &Member) -> Evidence {
    let since_start = (metric(member, "sum_fsynctime")?, metric(member, "cnt_fsynctime")?, "since it started");
    let gain = |name| Trend::of(member, |sample| sample.metric(name)).map_or(0.0, Trend::gain);
    let in_window = (gain("sum_fsynctime"), gain("cnt_fsynctime"), "in the window");
    let (total_ms, syncs, when) = if in_window.1 >= ENOUGH_SYNCS { in_window } else { since_start };
    let mean_ms = total_ms / syncs.max(ENOUGH_SYNCS);
    let severity = if mean_ms >= VERY_SLOW_SYNC_MS { Severity::Serious } else { Severity::Warning };
    let line = || format!("{syncs} syncs {when} took {:.0} ms on average", total_ms / syncs);
    Ok(Vec::from_iter((mean_ms >= SLOW_SYNC_MS).then(|| (severity, line()))))
}

fn memory(member: &Member) -> Evidence {
    if member.is_quorate() {
        let left = metric(member, "quorate_memory_available_bytes")?;
        let limit = metric(member, "quorate_memory_limit_bytes")?;
        let is_ceiling = member.metric("quorate_memory_tree_ceiling_bytes") == Some(limit);
        let bound = if is_ceiling { " below the tree's ceiling" } else { "" };
        let lines = shortage(left, limit, LOW_SPACE, mebibytes).into_iter();
        return Ok(lines.map(|(severity, line)| (severity, line + bound)).collect());
    }
    let limit = member.metric("heap_limit_bytes").ok_or("envi is not in 4lw.commands.whitelist, or shows no heap")?;
    // A heap also holds garbage, so it is judged at its emptiest, and never as serious.
    let left = member.samples.iter().filter_map(|sample| sample.metric("heap_available_bytes")).fold(0.0, f64::max);
    let lines = shortage(left, limit, LOW_SPACE, mebibytes).into_iter();
    Ok(lines.map(|(_, line)| (Severity::Warning, line + " in the heap, garbage included")).collect())
}

fn shortage(left: f64, limit: f64, [low, critical]: [f64; 2], show: fn(f64) -> String) -> Vec<(Severity, String)> {
    let severity = if left < limit * critical { Severity::Serious } else { Severity::Warning };
    Vec::from_iter((left < limit * low).then(|| (severity, format!("{} of {} left", show(left), show(limit)))))
}

fn mebibytes(bytes: f64) -> String {
    format!("{:.1} MiB", bytes / f64::from(1 << 20))
}
