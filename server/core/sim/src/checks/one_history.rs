//! The members that one `zoo.cfg` lists never serve two histories.

use quorate_zab::{Configuration, EnsembleId};

use super::{CheckResult, ensure};
use crate::plan::member_id;

/// Every file of a seed shares a member with every other, so all nodes are held to one ensemble.
#[derive(Default)]
pub struct OneHistory(Option<EnsembleId>);

impl OneHistory {
    pub fn applied(&mut self, node: usize, configuration: Option<&Configuration>) -> CheckResult {
        let Some(&Configuration { ensemble, .. }) = configuration else { return Ok(()) };
        let first = *self.0.get_or_insert(ensemble);
        ensure!(first == ensemble, "one_history", "m{} serves ensemble {ensemble} beside {first}", member_id(node));
        Ok(())
    }
}
