use crate::codec::numbered;

numbered! {
    /// The operations that a client may send. ZooKeeper's internal ones are unknown here, and so refused.
    OpCode {
        Create = 1,
        Delete = 2,
        Exists = 3,
        GetData = 4,
        SetData = 5,
        GetAcl = 6,
        SetAcl = 7,
        GetChildren = 8,
        Sync = 9,
        Ping = 11,
        GetChildren2 = 12,
        Check = 13,
        Multi = 14,
        Create2 = 15,
        Reconfig = 16,
        CheckWatches = 17,
        RemoveWatches = 18,
        CreateContainer = 19,
        CreateTtl = 21,
        MultiRead = 22,
        Auth = 100,
        SetWatches = 101,
        Sasl = 102,
        GetEphemerals = 103,
        GetAllChildrenNumber = 104,
        SetWatches2 = 105,
        AddWatch = 106,
        WhoAmI = 107,
        CloseSession = -11,
        FilteredList = 500,
        CheckNotExists = 501,
        CreateIfNotExists = 502,
        RemoveRecursive = 503,
        CheckStat = 504,
        TryRemove = 505,
        FilteredListWithStatsAndData = 506,
        ListRecursive = 507,
    }
}

impl OpCode {
    /// Whether it is one of ClickHouse Keeper's extensions, which Apache does not know.
    pub const fn is_keepers(self) -> bool {
        self.code() >= Self::FilteredList.code()
    }
}

/// Request ids with a fixed meaning. Any other is opaque to the server.
pub mod xid {
    pub const NOTIFICATION: i32 = -1;
    pub const PING: i32 = -2;
    pub const AUTH: i32 = -4;
    pub const SET_WATCHES: i32 = -8;
}
