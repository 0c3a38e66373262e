//! The version, and facts about the process.

use std::sync::LazyLock;

use chrono::DateTime;
use quorate_runtime::memory::proc_bytes;

/// Clients choose features by its leading number, so that is the release of ZooKeeper that we behave as.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let built = env!("QUORATE_BUILT_AT").parse().ok().and_then(|at| DateTime::from_timestamp(at, 0));
    let built = built.expect("the build script gives a time").format("%Y-%m-%d %H:%M");
    format!("3.9.5-quorate-{}, built on {built} UTC", env!("CARGO_PKG_VERSION"))
});

/// Those of Apache's keys that need no JVM.
pub fn environment() -> Vec<(&'static str, String)> {
    let system = rustix::system::uname();
    let mut entries = vec![
        ("zookeeper.version", VERSION.clone()),
        ("host.name", system.nodename().to_string_lossy().into_owned()),
        ("quorate.version", env!("CARGO_PKG_VERSION").into()),
        ("os.name", system.sysname().to_string_lossy().into_owned()),
        ("os.arch", system.machine().to_string_lossy().into_owned()),
        ("os.version", system.release().to_string_lossy().into_owned()),
    ];
    entries.extend(std::env::current_dir().map(|directory| ("user.dir", directory.to_string_lossy().into_owned())));
    entries
}

pub fn open_descriptors() -> Option<usize> {
    Some(std::fs::read_dir("/proc/self/fd").ok()?.count())
}

pub fn max_descriptors() -> Option<u64> {
    Some(rlimit::Resource::NOFILE.get().ok()?.0)
}

pub fn resident_bytes() -> Option<u64> {
    proc_bytes("/proc/self/status", "VmRSS:")
}

pub fn processor_seconds() -> f64 {
    let used = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    used.tv_sec as f64 + used.tv_nsec as f64 / 1e9
}
