//! How much memory the machine, or the container, has for the member.

use std::fs::read_to_string;
use std::path::Path;

use quorate_settings::Settings;
use quorate_storage::Space;

/// The machine's, and that of each cgroup with a limit. Empty except on Linux.
pub fn limits() -> impl Iterator<Item = Space> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine_memory().into_iter().chain(group_memory(Path::new("/sys/fs/cgroup"), &groups))
}

/// The member's memory budget: the configured size, or else the smallest limit.
pub fn budget_bytes(settings: &Settings) -> usize {
    let bytes = settings.memory_bytes.or_else(|| limits().map(|limit| limit.size).min());
    bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
}

/// The most that the tree may take in a member with these settings.
pub fn tree_ceiling_bytes(settings: &Settings) -> usize {
    let budget = budget_bytes(settings);
    quorate_member::Shares::of(budget - reserved_bytes(budget)).tree
}

/// Set apart for the program's fixed costs, which the unallocated part of a budget under 512 MiB would not cover.
pub(crate) fn reserved_bytes(budget: usize) -> usize {
    ((512_usize << 20).saturating_sub(budget) / 12).min(budget / 2)
}

/// Reads a line such as `VmRSS:  12 kB`.
pub fn proc_bytes(file: &str, key: &str) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    let kib = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"))?;
    kib.trim().parse::<u64>().ok()?.checked_mul(1024)
}

fn machine_memory() -> Option<Space> {
    let read = |key| proc_bytes("/proc/meminfo", key);
    Some(Space { available: read("MemAvailable:")?, size: read("MemTotal:")? })
}

/// The limits of the process's cgroup and of those above it, in either version of cgroups. In a container, only the
/// top of that path exists, and is the container's own.
fn group_memory(mount: &Path, groups: &str) -> Vec<Space> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let Some((controller, path)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(":/")) else {
            continue;
        };
        let (limit, usage, prefix) = match controller {
            "" => ("memory.max", "memory.current", ""),
            "memory" => ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
            _ => continue,
        };
        limits.extend(Path::new(path).ancestors().filter_map(|group| {
            let read = |file| read_to_string(mount.join(controller).join(group).join(file)).ok();
            let [size, used] = [limit, usage].map(|file| read(file)?.trim().parse::<u64>().ok());
            let (size, used, stats) = (size?, used?, read("memory.stat")?);
            // The log fills the page cache up to any limit, and the kernel takes that back when it must.
            let cached = ["active_file ", "inactive_file "].into_iter().filter_map(|key| {
                stats.lines().find_map(|line| line.strip_prefix(prefix)?.strip_prefix(key)?.parse::<u64>().ok())
            });
            Some(Space { available: size.saturating_sub(used.saturating_sub(cached.sum())), size })
        }));
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(groups: &str, files: &[(&str, &str)]) -> Vec<Space> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = mount.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        group_memory(mount.path(), groups)
    }

    #[test]
    fn a_limit_above_the_process_counts_and_its_page_cache_is_free() {
        let files = [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "1000\n"),
            ("a/memory.current", "990\n"),
            ("a/memory.stat", "anon 300\ninactive_file 600\nactive_file 90\n"),
        ];
        assert_eq!(limits("0::/a/b\n", &files), [Space { available: 700, size: 1000 }]);
    }

    #[test]
    fn a_container_under_the_first_version_sees_its_group_at_the_top() {
        let files = [
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "990\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 40\n"),
        ];
        assert_eq!(limits("5:cpu:/\n4:memory:/pods/x\n", &files), [Space { available: 50, size: 1000 }]);
    }
}
