//! What the machine, or the container, has left for the member.

use quorate_storage::{Disk, Space, SystemDisk};

use super::Metrics;
use crate::memory;
use crate::monitor::environment::proc_bytes;
use crate::server::Server;

impl Metrics {
    pub(super) fn add_host(&mut self, server: &Server) {
        let storage = &server.settings().storage;
        let disks =
            [&storage.data_dir, &storage.log_dir].into_iter().filter_map(|directory| SystemDisk.space(directory).ok());
        if let Some(Space { available, size }) = disks.min_by_key(|room| room.available) {
            self.gauge("quorate_disk_available_bytes", "Free space where its data or log has least", available);
            self.gauge("quorate_disk_size_bytes", "The size of that file system", size);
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
