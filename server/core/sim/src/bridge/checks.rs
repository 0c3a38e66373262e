//! There is one history: what Apache commits until our `Lead` entry is committed, and what we commit from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use quorate_record::{Committed, Content};
use quorate_tree::{BridgePhase, BridgeState, Op, Tree, Txn, Zxid};
use quorate_zab::{Entry, Epoch};

use super::Takeover;
use super::admin::FenceKind;
use super::apache::{Proposal, blank_tree};
use super::state::State;
use crate::Probe;
use crate::checks::{CheckResult, Violation, ensure, fail};
use crate::world::World;

pub struct Ledger {
    /// The tree at each of Apache's zxids, and then at each of ours that changed it.
    states: BTreeMap<Zxid, Rc<State>>,
    /// The last zxid at which a node changed.
    pub last_change: Zxid,
    /// When each value was written. No two writes carry the same.
    written: BTreeMap<Vec<u8>, Zxid>,
    /// The values of writes that a client was told had failed.
    refused: BTreeSet<Vec<u8>>,
    /// The log that the administrator last chose among Apache's.
    pub read_from_disks: Vec<Rc<Proposal>>,
    /// With every entry that our ensemble has committed.
    tree: Tree,
    /// The digest of that tree's nodes and sessions when they were last listed, and the list.
    listed: (u64, Rc<State>),
    /// Apache's last zxid, once we lead.
    led_after: Option<Zxid>,
}

impl Ledger {
    pub fn new() -> Self {
        let tree = blank_tree();
        let (listed, (written, refused, read_from_disks)) =
            ((tree.digest(), Rc::new(State::of(&tree))), Default::default());
        let states = [(Zxid::ZERO, listed.1.clone())].into();
        Self { states, last_change: Zxid::ZERO, written, refused, read_from_disks, tree, listed, led_after: None }
    }

    pub fn has_led(&self) -> bool {
        self.led_after.is_some()
    }

    pub fn is_ours(&self, zxid: Zxid) -> bool {
        self.led_after.is_some_and(|last| zxid > last)
    }

    pub fn latest(&self) -> (Zxid, &Rc<State>) {
        self.states.last_key_value().map(|(zxid, state)| (*zxid, state)).expect("it begins with a blank tree")
    }

    /// Fails for a zxid that a client must not be shown.
    pub fn state_at(&self, zxid: Zxid) -> Result<&Rc<State>, Violation> {
        let (at, state) = self.states.range(..=zxid).next_back().expect("it begins with a blank tree");
        ensure!(*at == zxid || self.is_ours(zxid), "mirror", "{zxid} is not a zxid that Apache has committed");
        Ok(state)
    }

    pub fn written_at(&self, value: &[u8]) -> Option<Zxid> {
        self.written.get(value).copied()
    }

    pub fn was_refused(&mut self, value: &[u8]) -> CheckResult {
        ensure!(self.written_at(value).is_none(), "writes", "the write of {value:?} took effect, and was refused");
        self.refused.insert(value.to_vec());
        Ok(())
    }

    pub fn epoch_began(&mut self, epoch: Epoch) -> CheckResult {
        ensure!(!self.has_led(), "fence", "Apache has a leader for {epoch:?}, and we lead too");
        self.states.insert(Zxid::new(epoch, 0), self.latest().1.clone());
        Ok(())
    }

    fn our_state(&mut self) -> Rc<State> {
        if self.listed.0 != self.tree.digest() {
            self.listed = (self.tree.digest(), State::of(&self.tree).into());
        }
        self.listed.1.clone()
    }

    fn check_mirror(&mut self, bridge: &BridgeState) -> CheckResult {
        let (ours, theirs) = (self.our_state(), self.state_at(bridge.zxid)?.clone());
        if !Rc::ptr_eq(&ours, &theirs) {
            ensure!(ours == theirs, "mirror", "at Apache's {}, {}", bridge.zxid, ours.difference(&theirs));
            self.listed.1 = theirs;
        }
        Ok(())
    }
}

impl World {
    pub(super) fn check_apache_commit(&mut self, proposal: &Proposal) -> CheckResult {
        let (ledger, zxid) = (&self.takeover().ledger, proposal.zxid);
        ensure!(!ledger.is_ours(zxid), "fence", "Apache has committed {zxid}, and we lead too");
        if ledger.states.contains_key(&zxid) { Ok(()) } else { self.record(zxid, &proposal.txn(), &proposal.state) }
    }

    /// Called when the first member applies this entry.
    pub fn check_bridged_commit(&mut self, entry: &Entry) -> CheckResult {
        let ledger = &mut self.takeover().ledger;
        let Ok(committed) = Committed::decode(entry) else { fail!("model", "entry {} cannot be decoded", entry.zxid) };
        let inconsistency = committed.apply(&mut ledger.tree, |_| {}).inconsistency;
        ensure!(inconsistency.is_none(), "mirror", "entry {} does not fit the tree", entry.zxid);
        let (Content::Record(record), Some(&bridge)) = (&committed.content, ledger.tree.bridge()) else {
            return Ok(());
        };
        ensure!(
            bridge.mismatches == 0 && bridge.differs_since_ms.is_none(),
            "mirror",
            "the bridge has found that it differs from Apache at {}",
            bridge.zxid
        );
        match bridge.phase {
            BridgePhase::Loading | BridgePhase::Adopting => Ok(()),
            BridgePhase::Detached | BridgePhase::Following => ledger.check_mirror(&bridge),
            BridgePhase::Leading { .. } if !ledger.has_led() => self.check_lead(&bridge),
            BridgePhase::Leading { .. } => {
                let state = ledger.our_state();
                if state == *ledger.latest().1 { Ok(()) } else { self.record(entry.zxid, &record.txn, &state) }
            }
        }
    }

    fn check_lead(&mut self, bridge: &BridgeState) -> CheckResult {
        let Takeover { apache, admin, ledger, .. } = self.takeover();
        let (running, fence, last) = (apache.running(), admin.fence, ledger.latest().0);
        ensure!(running < apache.quorum() || apache.is_fenced(), "fence", "we lead, and {running} voters still run");
        // An epoch's first zxid stands for no transaction.
        let lacked = ledger.states.range(bridge.zxid.next()..).map(|(zxid, _)| *zxid).find(|it| it.counter() > 0);
        ensure!(lacked.is_none(), "fence", "we lead from {}, and Apache has committed {lacked:?}", bridge.zxid);
        let log = std::mem::take(&mut ledger.read_from_disks);
        for proposal in log.iter().filter(|it| it.zxid > last && it.zxid <= bridge.zxid) {
            self.check_apache_commit(proposal)?;
        }
        self.coverage.hit(match fence {
            FenceKind::Stop => Probe::LedByStop,
            FenceKind::Reconfig => Probe::LedByReconfig,
            FenceKind::Disks => Probe::LedByDisks,
        });
        let ledger = &mut self.takeover().ledger;
        ledger.check_mirror(bridge)?;
        ledger.led_after = Some(last.max(bridge.zxid));
        Ok(())
    }

    /// Adds a transaction of either side to the history.
    fn record(&mut self, zxid: Zxid, txn: &Txn<'_>, state: &Rc<State>) -> CheckResult {
        let now = self.now;
        let Takeover { ledger, clients, .. } = self.takeover();
        let (last, before) = ledger.latest();
        ensure!(zxid > last, "order", "{zxid} is committed after {last}");
        for session in before.sessions.keys().filter(|session| !state.sessions.contains_key(session)) {
            let is_unaware = clients.iter().any(|it| it.session() == *session && it.believes_itself_connected(now));
            ensure!(!is_unaware, "locks", "session {session} ended at {zxid}, while its client was being answered");
        }
        if !Rc::ptr_eq(before, state) && before.nodes != state.nodes {
            ledger.last_change = zxid;
        }
        ledger.states.insert(zxid, state.clone());
        for op in txn.change.ops() {
            if let Op::Create { data: Some(value), .. } | Op::SetData { data: Some(value), .. } = op {
                let earlier = ledger.written.insert(value.to_vec(), zxid);
                ensure!(earlier.is_none(), "writes", "the write of {value:?} took effect at {earlier:?} and at {zxid}");
                ensure!(!ledger.refused.contains(*value), "writes", "the write of {value:?} was refused before {zxid}");
            }
        }
        Ok(())
    }
}
