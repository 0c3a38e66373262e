//! Paths as long and as deep as a request allows.

use quorate_wire::{AddWatchMode, CreateMode, EventType, Request};

use crate::support::Ensemble;
use crate::support::client::create;

#[test]
fn long_and_deep_paths_are_replicated_watched_and_loaded_again() {
    let mut ensemble = Ensemble::settled(3, "snapCount=200");
    let (mut writer, mut watcher) = (ensemble.client(1), ensemble.client(2));
    let (provider, longest) = (format!("/{}", "p".repeat(9_000)), format!("/{}", "n".repeat(1_040_000)));
    let deepest = "/d".repeat(600);
    writer.pipeline(600, |writer, depth| writer.send(&create(&deepest[..2 * depth + 2], b"", CreateMode::Persistent)));
    watcher.read(&deepest).unwrap();
    watcher.call(&Request::AddWatch { path: "/".into(), mode: AddWatchMode::PersistentRecursive }).response();

    let paths = [provider, longest, format!("{deepest}/leaf")];
    for path in &paths {
        writer.create(path, "data");
        assert!(watcher.next_event() == (EventType::Created, path.clone()));
    }
    ensemble.kill_all();
    ensemble.start_all();
    ensemble.settle();

    for path in &paths {
        assert_eq!(ensemble.client(3).read(path).as_deref(), Some("data"));
    }
}
