//! A delay line for packets, since many kernels are built without netem.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, write};

const MAX_PACKET_BYTES: usize = 1 << 16;

pub fn run(delay: Duration) -> anyhow::Result<()> {
    // By default a timer may fire 50 µs late.
    std::fs::write("/proc/self/timerslack_ns", "1")?;
    let (device, mut buffer) = (std::io::stdin(), vec![0; MAX_PACKET_BYTES]);
    // TCP's windows bound this queue.
    let mut held = VecDeque::<(Instant, Vec<u8>)>::new();
    loop {
        let wait = held.front().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let wait = wait.map(Timespec::try_from).transpose()?;
        if poll(&mut [PollFd::new(&device, PollFlags::IN)], wait.as_ref())? > 0 {
            let count = read(&device, &mut buffer[..])?;
            held.push_back((Instant::now() + delay, buffer[..count].to_vec()));
        }
        while let Some((_, packet)) = held.pop_front_if(|(due, _)| *due <= Instant::now()) {
            write(&device, &packet)?;
        }
    }
}
