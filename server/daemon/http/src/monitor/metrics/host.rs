//! What the machine, or the container, has left for the member.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use quorate_disk::SystemDisk;
use quorate_runtime::memory::proc_bytes;
use quorate_runtime::{Server, memory};
use quorate_storage::{Disk, Space, Usage};

use super::Metrics;

impl Metrics {
    pub(super) fn add_host(&mut self, server: &Server) {
        if let Some(Volume { space, headroom }) = volumes(server).min_by_key(Volume::room) {
            self.gauge(
                "quorate_disk_available_bytes",
                "Free space where its data or log has least room",
                space.available,
            );
            self.gauge("quorate_disk_size_bytes", "The size of that file system", space.size);
            if let Some(bytes) = headroom {
                self.gauge(
                    "quorate_disk_headroom_bytes",
                    "What would be free there with two snapshots and no log",
                    bytes,
                );
            }
        }
        let budget = server.shared().map(|shared| (shared.memory_use(), shared.counters()));
        let tree = budget.map(|(used, _)| Space {
            available: used.tree_ceiling.saturating_sub(used.tree) as u64,
            size: used.tree_ceiling as u64,
        });
        let share_left = |space: &Space| u128::from(space.available) * 1_000 / u128::from(space.size.max(1));
        if let Some(Space { available, size }) = memory::limits().chain(tree).min_by_key(share_left) {
            self.gauge("quorate_memory_available_bytes", "Memory that it could still take", available);
            self.gauge("quorate_memory_limit_bytes", "The tree's ceiling, cgroup or machine that bounds that", size);
        }
        if let Some((used, counters)) = budget {
            self.gauge("quorate_memory_tree_bytes", "What the tree takes of the memory budget", used.tree as u64);
            self.gauge("quorate_memory_tree_ceiling_bytes", "Where growth is refused", used.tree_ceiling as u64);
            self.gauge("quorate_memory_watches_bytes", "What watches take of it", used.watches as u64);
            self.gauge("quorate_memory_connections_bytes", "What connections take of it", used.connections as u64);
            self.gauge("quorate_memory_traffic_bytes", "What requests, replies and events take", used.traffic as u64);
            self.counter(
                "quorate_growth_refused_total",
                "Writes that it refused at the ceiling",
                counters.growth_refused,
            );
            self.counter(
                "quorate_watches_refused_total",
                "Watches refused for lack of memory",
                counters.watches_refused,
            );
        }
        if let Some(bytes) = proc_bytes("/proc/self/status", "VmSwap:") {
            self.gauge("quorate_swap_bytes", "Its memory that is swapped out", bytes);
        }
    }
}

/// History may fill a volume up to a reserve, and is purged there, so little free space is not a problem. Little
/// headroom is: the member needs its last snapshot and room for the next, whatever it purges.
struct Volume {
    space: Space,
    /// Unknown while the member loads its data.
    headroom: Option<u64>,
}

impl Volume {
    fn room(&self) -> u64 {
        self.headroom.unwrap_or(self.space.available)
    }
}

fn volumes(server: &Server) -> impl Iterator<Item = Volume> {
    let storage = &server.settings().storage;
    let device = |directory: &Path| directory.metadata().map(|metadata| metadata.dev()).ok();
    let is_one = device(&storage.data_dir) == device(&storage.log_dir);
    let files = server.store_handle().and_then(|store_handle| store_handle.usage().ok());
    let files = files.zip(server.shared().map(|shared| 2 * shared.snapshot_bytes()));
    [(&storage.data_dir, true, is_one), (&storage.log_dir, is_one, true)].into_iter().filter_map(
        move |(directory, has_snapshots, has_log)| {
            let space = SystemDisk.space(directory).ok()?;
            let headroom = files.map(|(Usage { snapshot_bytes, log_bytes }, needed)| {
                let (snapshot_bytes, needed) = if has_snapshots { (snapshot_bytes, needed) } else { (0, 0) };
                (space.available + snapshot_bytes + if has_log { log_bytes } else { 0 }).saturating_sub(needed)
            });
            Some(Volume { space, headroom })
        },
    )
}
