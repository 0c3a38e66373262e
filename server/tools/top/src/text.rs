//! The report, for a person.

use quorate_admin::{Bottleneck, Load, NamedLoad, WriteTime};
use quorate_shell::output::{line, or_dash, table};

use crate::Report;

pub fn print(report: &Report) -> anyhow::Result<()> {
    let (Load { reads_per_second, writes_per_second, .. }, busiest) = (report.top.total, &report.top.busiest);
    let (reads, writes) = (number(reads_per_second), number(writes_per_second));
    line(format!("{reads} reads and {writes} writes a second, over {} s.", report.seconds))?;
    line(report.top.write.as_ref().map_or_else(|| "No write was under way.".to_owned(), verdict))?;

    let answered = report.members.iter().map(|member| {
        let ([reads, writes, _, latency], waits) = (cells(&member.load), member.waits);
        let state = if member.serving { member.role } else { "not serving" };
        let (disk, busy) = (or_dash(waits.disk_ms.map(millis)), format!("{:.0}%", 100.0 * waits.busy));
        [member.id.to_string(), state.into(), reads, writes, latency, disk, waits.outstanding_writes.to_string(), busy]
    });
    let missing = report.missing.iter().map(|id| {
        let id = id.to_string();
        [&id, "no answer", "-", "-", "-", "-", "-", "-"].map(String::from)
    });
    section(["MEMBER", "STATE", "READS/S", "WRITES/S", "LATENCY", "DISK", "PENDING", "BUSY"], answered.chain(missing))?;

    let sessions = busiest.sessions.iter().map(|row| {
        let ([reads, writes, bytes, latency], identity) = (cells(&row.load), or_dash(row.identity.as_ref()));
        [row.session.clone(), row.member.to_string(), row.address.clone(), identity, reads, writes, bytes, latency]
    });
    section(["SESSION", "MEMBER", "ADDRESS", "IDENTITY", "READS/S", "WRITES/S", "KIB/S", "LATENCY"], sessions)?;
    let tenants = busiest.tenants.iter().map(|row| {
        let [reads, writes, bytes, latency] = cells(&row.load);
        [row.name.clone(), reads, writes, bytes, latency]
    });
    section(["TENANT", "READS/S", "WRITES/S", "KIB/S", "LATENCY"], tenants)?;
    let path =
        |row: &NamedLoad| [row.name.clone(), number(row.load.reads_per_second), number(row.load.writes_per_second)];
    section(["PATH", "READS/S", "WRITES/S"], busiest.paths.iter().map(path))?;
    section(["CHILDREN OF", "READS/S", "WRITES/S"], busiest.parents.iter().map(path))
}

fn verdict(write: &WriteTime) -> String {
    let [total, disk, quorum, queue] = [write.total_ms, write.disk_ms, write.quorum_ms, write.queue_ms].map(millis);
    let cause = match write.bottleneck {
        Bottleneck::Disk => format!("the disk, on {}", members(&write.slowest_disks)),
        Bottleneck::Quorum => "the quorum: the network between members, or voters that answer late".into(),
        Bottleneck::Queue => "a queue: a rate limit, or more requests than the members can take".into(),
    };
    format!("A write takes {total}: disk {disk}, quorum {quorum}, queue {queue}.\nThe largest part is {cause}.")
}

pub fn members<'a>(ids: impl IntoIterator<Item = &'a u64>) -> String {
    let ids: Vec<_> = ids.into_iter().map(u64::to_string).collect();
    format!("member{} {}", if ids.len() == 1 { "" } else { "s" }, ids.join(", "))
}

fn section<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> anyhow::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    line("")?;
    table([headings.map(String::from)].into_iter().chain(rows))
}

fn cells(load: &Load) -> [String; 4] {
    let kib = or_dash(load.bytes_per_second.map(|bytes| number(bytes / 1024.0)));
    [number(load.reads_per_second), number(load.writes_per_second), kib, or_dash(load.latency_ms.map(millis))]
}

fn number(value: f64) -> String {
    format!("{value:.*}", usize::from(value > 0.0 && value < 10.0))
}

fn millis(value: f64) -> String {
    format!("{} ms", number(value))
}
