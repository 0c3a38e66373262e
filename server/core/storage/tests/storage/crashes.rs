//! One sequence of writes, interrupted at each of its disk operations in turn.

use quorate_storage::{Fault, Result, Store};
use quorate_zab::{Epochs, Write, Zxid};

use crate::support::*;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Contents {
    history: Vec<Zxid>,
    epochs: Epochs,
}

impl From<Found> for Contents {
    fn from(found: Found) -> Self {
        Self { history: found.history, epochs: found.epochs }
    }
}

/// What a disk may hold: what was last acknowledged, or that and the first few of the writes since.
struct Allowed(Vec<Contents>);

impl Allowed {
    fn latest(&self) -> &Contents {
        self.0.last().unwrap()
    }

    fn then(&mut self, change: impl FnOnce(&mut Contents)) {
        let mut contents = self.latest().clone();
        change(&mut contents);
        self.0.push(contents);
    }

    fn acknowledge(&mut self) {
        self.0.drain(..self.0.len() - 1);
    }

    fn append(&mut self, store: &mut Store, zxids: Vec<Zxid>) -> Result<()> {
        zxids.iter().for_each(|&zxid| self.then(|contents| contents.history.push(zxid)));
        append(store, &zxids)
    }

    fn truncate(&mut self, store: &mut Store, after: Zxid) -> Result<()> {
        self.then(|contents| contents.history.retain(|&zxid| zxid <= after));
        store.write(&Write::Truncate { after })
    }

    fn promise(&mut self, store: &mut Store, epoch: u32) -> Result<()> {
        self.then(|contents| contents.epochs = epochs(epoch));
        store.write(&Write::SaveEpochs(epochs(epoch)))
    }

    fn sync(&mut self, store: &mut Store) -> Result<()> {
        store.sync().map(|()| self.acknowledge())
    }
}

fn run_writes(machine: &Machine, allowed: &mut Allowed) -> Result<()> {
    let (mut store, _) = machine.open()?;
    allowed.promise(&mut store, 1)?;
    for first in [0, 3, 6, 9] {
        allowed.append(&mut store, zxids(1, first..first + 3))?;
        allowed.sync(&mut store)?;
    }
    snapshot(&store, &zxids(1, 0..2))?;
    allowed.append(&mut store, zxids(1, 12..30))?;
    allowed.truncate(&mut store, zxid(1, 4))?;
    allowed.append(&mut store, zxids(2, 0..4))?;
    allowed.promise(&mut store, 2)?;
    allowed.sync(&mut store)?;
    snapshot(&store, &allowed.latest().history)?;
    allowed.append(&mut store, zxids(2, 4..6))?;
    allowed.sync(&mut store)?;
    store.handle().purge(1)?;

    let leaders = [zxids(1, 0..5), zxids(2, 0..5), zxids(3, 0..9)].concat();
    allowed.then(|contents| contents.history.clone_from(&leaders));
    transfer(&leaders, 64).iter().try_for_each(|write| store.write(write))?;
    allowed.sync(&mut store)?;
    drop(store);

    let (mut store, _) = machine.open()?;
    allowed.append(&mut store, zxids(3, 9..11))?;
    allowed.sync(&mut store)?;
    let recovered = zxids(1003, 0..2);
    allowed.then(|contents| *contents = Contents { history: recovered.clone(), epochs: epochs(1003) });
    store.replace(&checkpoint(&recovered), epochs(1003), |writer| writer.write_all(&body(&recovered)))?;
    allowed.acknowledge();

    allowed.then(|contents| *contents = Contents::default());
    Store::quarantine(machine.shared(), &machine.options, machine.new_disk_id())?;
    allowed.acknowledge();
    machine.open().map(drop)
}

fn at_every_operation(fault: Fault, after_fault: impl Fn(&Machine, u64)) {
    let whole = Machine::new(0);
    run_writes(&whole, &mut Allowed(vec![Contents::default()])).unwrap();
    assert!(whole.disk.operations() > 100);

    for (operation, round) in (0..whole.disk.operations()).flat_map(|at| (0..6).map(move |round| (at, round))) {
        let machine = Machine::new(operation * 100 + round);
        let mut allowed = Allowed(vec![Contents::default()]);
        machine.disk.fail_after(operation, fault);
        assert!(run_writes(&machine, &mut allowed).is_err(), "operation {operation} failed unnoticed");
        machine.disk.clear_fault();
        after_fault(&machine, operation + round * 5);

        let context = format!("operation {operation}, round {round}");
        let (mut store, found) = machine.open().unwrap_or_else(|error| panic!("{context}: {error}"));
        let mut contents = Contents::from(found);
        assert!(allowed.0.contains(&contents), "{context}: {contents:?} is none of {:?}", allowed.0);

        // What opening reported must now be durable, and fit to build on.
        if round % 2 == 0 {
            log(&mut store, &[zxid(2000, 0)]);
            contents.history.push(zxid(2000, 0));
        }
        drop(store);
        machine.disk.lose_power();
        assert_eq!(Contents::from(machine.found()), contents, "{context}");
    }
}

#[test]
fn a_power_loss_at_any_operation_keeps_what_was_acknowledged() {
    at_every_operation(Fault::Halt, |machine, _| machine.disk.lose_power());
}

#[test]
fn what_a_killed_process_left_is_made_durable_before_it_is_reported() {
    at_every_operation(Fault::Halt, |_, _| {});
}

#[test]
fn a_failed_operation_is_not_trusted_after_reopening() {
    at_every_operation(Fault::Once, |_, _| {});
}

#[test]
fn a_second_power_loss_during_recovery_loses_nothing_more() {
    at_every_operation(Fault::Halt, |machine, choice| {
        if choice % 3 == 0 {
            machine.disk.lose_power();
        }
        machine.disk.fail_after(choice % 16, Fault::Halt);
        drop(machine.open());
        machine.disk.lose_power();
    });
}

#[test]
fn what_was_not_synced_is_lost_torn_or_kept_and_never_sets_maybe_stale() {
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..60 {
        let machine = Machine::new(seed);
        let mut store = machine.store();
        append(&mut store, &zxids(1, 0..3)).unwrap();
        machine.disk.fail_after(1, Fault::Halt);
        store.sync().unwrap_err();
        drop(store);
        machine.disk.lose_power();
        let log = machine.disk.files().remove(&machine.paths("log-")[0]).unwrap();
        let has_remains = log.windows(7).any(|window| window == b"payload");
        let found = machine.found();
        assert!(!found.epochs.maybe_stale, "seed {seed}");
        outcomes.insert((found.history.len(), has_remains));
    }
    assert_eq!(Vec::from_iter(outcomes), [(0, false), (0, true), (3, true)]);
}
