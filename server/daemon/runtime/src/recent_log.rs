//! The end of the process's log, kept for a support bundle, which cannot know where standard error goes.

use std::collections::VecDeque;
use std::io::{self, Write};

use parking_lot::Mutex;

const MAX_BYTES: usize = 128 << 10;

static RECENT: Mutex<VecDeque<u8>> = Mutex::new(VecDeque::new());

/// Whole lines, oldest first.
pub fn recent_log() -> Vec<u8> {
    RECENT.lock().iter().copied().collect()
}

/// Each write is one event.
pub struct RecentLog;

impl Write for RecentLog {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        keep(&mut RECENT.lock(), event);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn keep(recent: &mut VecDeque<u8>, event: &[u8]) {
    if event.len() > MAX_BYTES {
        return;
    }
    while recent.len() + event.len() > MAX_BYTES {
        let line_bytes = recent.iter().position(|byte| *byte == b'\n').map_or(recent.len(), |end| end + 1);
        recent.drain(..line_bytes);
    }
    recent.reserve_exact(MAX_BYTES - recent.len());
    recent.extend(event);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_whole_lines_are_kept_within_the_bound() {
        let mut recent = VecDeque::new();
        (0..50_000).for_each(|number| keep(&mut recent, format!("line {number}\n").as_bytes()));
        keep(&mut recent, &vec![b'x'; MAX_BYTES + 1]);

        assert!(recent.capacity() <= MAX_BYTES && recent.len() > MAX_BYTES - 20);
        let text = String::from_utf8(recent.into()).unwrap();
        assert!(text.starts_with("line ") && text.ends_with("line 49999\n"));
    }
}
