//! Classifies opcodes, which decides where and when a request is answered.

use quorate_wire::OpCode;

/// Whether a request needs the leader.
pub fn is_update(opcode: i32) -> bool {
    use OpCode::*;
    let Some(op) = OpCode::from_code(opcode) else { return false };
    matches!(op, Create | Create2 | CreateContainer | CreateTtl | Delete | SetData | SetAcl | Multi)
        || matches!(op, Reconfig | Sync | CloseSession)
        || matches!(op, CheckNotExists | CreateIfNotExists | RemoveRecursive | CheckStat | TryRemove)
}

/// Whether a read or a login can take far more work than the size of its reply shows. Only one such is done at a time.
pub fn is_costly(opcode: i32) -> bool {
    use OpCode::*;
    matches!(
        OpCode::from_code(opcode),
        Some(GetEphemerals | MultiRead | SetWatches | SetWatches2 | ListRecursive | Sasl)
    )
}

/// Whether a read's reply may be large, and cannot be shared with the tree.
pub fn is_listing(op: Option<OpCode>) -> bool {
    use OpCode::*;
    matches!(op, Some(GetChildren | GetChildren2 | GetAcl | GetEphemerals | MultiRead))
        || matches!(op, Some(FilteredList | FilteredListWithStatsAndData | ListRecursive))
}
