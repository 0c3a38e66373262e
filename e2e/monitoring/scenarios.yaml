# For each alert, series under which it must fire and series under which it must not. Values are promtool's, one a
# minute, and the alert is read at minute `at` (30 by default). Every series also gets the labels of member 1.
QuorateNoLeader:
  fires: {up: 1x30, quorate_leader: 1x30, quorate_serving: 1x20 0x10}
  quiet: {up: 1x30, quorate_leader: 1x29 0, quorate_serving: 1x30}
  says: shop/orders has no leader, and accepts no writes
QuorateVoterMissing:
  fires: {synced_followers: 3x30, quorum_size: 5x30}
  quiet: {synced_followers: 3x5 4x20 3x5, quorum_size: 5x30}
  says: A voter of shop/orders is not following the leader
QuorateMemberDown:
  fires: {up: 0x22 1x8, quorate_serving: _x23 0x8}
  quiet: {up: 1x30, quorate_serving: 1x25 0x5}
  says: shop/orders-1-0 serves no clients
QuorateFrequentElections:
  fires: {quorate_applied_epoch: 1x26 2 3 4 5}
  quiet: {quorate_applied_epoch: 1x28 2 1000}
  says: shop/orders changed its leader 4 times in 15 minutes
QuorateFollowerLagging:
  fires: {'quorate_follower_caught_up{follower="2"}': 0x30}
  quiet: {'quorate_follower_caught_up{follower="2"}': 0x26 1 0x3}
  says: Member 2 of shop/orders lags behind the leader
QuorateTreeDiverged:
  fires: {digest_mismatches_count: 0x10 1x20}
  quiet: {digest_mismatches_count: 1x30}
  says: The tree of shop/orders-1-0 differed from the majority's
QuorateSlowWrites:
  fires: {updatelatency_sum: 0+3000x30, updatelatency_count: 0+10x30}
  quiet: {updatelatency_sum: 9000x30, updatelatency_count: 1x30}
  says: Writes through shop/orders-1-0 take 300 ms on average
QuorateDiskFailing:
  fires: {quorate_disk_failing: 0x25 1x5}
  quiet: {quorate_disk_failing: 1x25 0x5}
  says: shop/orders-1-0 cannot use its disk
QuorateDiskFilling:
  fires: {quorate_disk_headroom_bytes: 15x30, quorate_disk_available_bytes: 30x30, quorate_disk_size_bytes: 100x30}
  quiet: {quorate_disk_headroom_bytes: 21x30, quorate_disk_available_bytes: 10x30, quorate_disk_size_bytes: 100x30}
  says: shop/orders-1-0 has 15% of its disk left
QuorateDiskAlmostFull:
  fires: {quorate_disk_available_bytes: 4x30, quorate_disk_size_bytes: 100x30}
  quiet: {quorate_disk_headroom_bytes: 6x30, quorate_disk_available_bytes: 1x30, quorate_disk_size_bytes: 100x30}
  says: shop/orders-1-0 has 4% of its disk left
QuorateSlowFsync:
  fires:
    'quorate_fsync_duration_seconds_bucket{le="0.25"}': 0+98x30
    'quorate_fsync_duration_seconds_bucket{le="0.5"}': 0+100x30
    'quorate_fsync_duration_seconds_bucket{le="+Inf"}': 0+100x30
  quiet:
    'quorate_fsync_duration_seconds_bucket{le="0.25"}': 0+999x30
    'quorate_fsync_duration_seconds_bucket{le="0.5"}': 0+1000x30
    'quorate_fsync_duration_seconds_bucket{le="+Inf"}': 0+1000x30
  says: One in a hundred log syncs of shop/orders-1-0 takes 375ms
QuorateMemoryLow:
  fires: {quorate_memory_available_bytes: 19x30, quorate_memory_limit_bytes: 100x30}
  quiet: {quorate_memory_available_bytes: 21x30, quorate_memory_limit_bytes: 100x30}
  says: shop/orders-1-0 has 19% of its memory left
QuorateGrowthRefused:
  fires: {quorate_growth_refused_total: 0x28 1 2}
  quiet: {quorate_growth_refused_total: 0x10 9x20}
  says: The tree of shop/orders is at its ceiling, and writes are refused
QuorateWatchesRefused:
  fires: {quorate_watches_refused_total: 0x28 1 2}
  quiet: {quorate_watches_refused_total: 0x10 9x20}
  says: shop/orders-1-0 has no memory for more watches
QuorateDescriptorsLow:
  fires: {open_file_descriptor_count: 60x30, max_file_descriptor_count: 100x30}
  quiet:
    'open_file_descriptor_count{job="apache"}': 60x30
    'max_file_descriptor_count{job="apache"}': 100x30
  says: shop/orders-1-0 uses 60% of its file descriptors
QuorateCertificateExpiring:
  fires: {'quorate_certificate_expiry_timestamp_seconds{key="peers"}': 600000x30}
  quiet: {'quorate_certificate_expiry_timestamp_seconds{key="peers"}': 700000x30}
  says: A certificate of shop/orders for peers expires within a week
QuorateSessionsExpiring:
  fires: {stale_sessions_expired: 0+5x30}
  quiet: {stale_sessions_expired: 0x10 500x20}
  says: Sessions of shop/orders keep expiring
QuorateTreeGrowing:
  at: 1600
  fires: {znode_count: 100000+100x1600}
  quiet: {znode_count: 900000+100x1600}
  says: The tree of shop/orders grew by more than half in a day
QuorateSequenceNumbersLow:
  fires: {quorate_sequence_numbers_used_ratio: 0x29 0.5}
  quiet: {quorate_sequence_numbers_used_ratio: 0.6x29 0}
  says: A parent in shop/orders has used 50% of its sequence numbers
QuorateSequenceNumbersAlmostGone:
  fires: {quorate_sequence_numbers_used_ratio: 0.96x30}
  quiet: {quorate_sequence_numbers_used_ratio: 0.94x30}
  says: A parent in shop/orders has used 96% of its sequence numbers
QuorateManyWatches:
  fires: {watch_count: 2000000x30}
  quiet: {watch_count: 900000x30}
  says: shop/orders-1-0 holds 2M watches
QuorateTenantNearLimit:
  fires:
    'quorate_tenant_usage{tenant="a", measure="nodes"}': 95x30
    'quorate_tenant_limit{tenant="a", measure="nodes"}': 100x30
    quorate_tenants_near_limit: 1x30
  quiet:
    'quorate_tenant_usage{tenant="a", measure="bytes"}': 95x30
    'quorate_tenant_limit{tenant="a", measure="nodes"}': 100x30
  says: Tenant a of shop/orders is near its limit on nodes
  without the token:
    fires: {quorate_tenants_near_limit: 1x30}
    quiet: {quorate_tenants_near_limit: 0x30}
    says: A tenant of shop/orders is near its limit
QuorateTenantOverLimit:
  fires: {'quorate_tenant_over_limit_total{tenant="a", measure="depth", action="refuse"}': 0+1x30, quorate_tenants_over_limit_total: 0+1x30}
  quiet: {'quorate_tenant_over_limit_total{tenant="a", measure="depth", action="refuse"}': 0x20 9x10}
  says: Tenant a of shop/orders keeps exceeding its limit on depth
  without the token:
    fires: {quorate_tenants_over_limit_total: 0+1x30}
    quiet: {quorate_tenants_over_limit_total: 0x20 9x10}
    says: A tenant of shop/orders keeps exceeding its limit
QuorateArchiveStalled:
  fires: {'up{job="quorate-archiver"}': 0x30}
  quiet: {'up{job="quorate-archiver"}': 1x30, quorate_backup_archiving: 1x25 0x5}
  says: The log of shop/orders is not being archived
QuorateUnarchivedLogPurged:
  fires: {quorate_unarchived_purges_total: 0x10 1x20}
  quiet: {quorate_unarchived_purges_total: 1x30}
  says: shop/orders-1-0 purged log that was not yet archived
QuorateBackupOld:
  at: 1620
  fires: {quorate_backup_last_timestamp_seconds: 0x1620}
  quiet: {quorate_backup_last_timestamp_seconds: 0x1440 86400x180}
  says: The newest backup of shop/orders is 1d 3h 0m 0s old
QuorateBackupUnproven:
  fires: {quorate_backup_proven_timestamp_seconds: -775800x30}
  quiet: {quorate_backup_proven_timestamp_seconds: -600000x30}
  says: No drill has restored a backup of shop/orders for 9d 0h 0m 0s
QuorateOperatorDown:
  fires: {quorate_operator_leader: 0x30}
  quiet: {quorate_operator_leader: 0x30, 'quorate_operator_leader{pod="other"}': 1x30}
  says: No replica of the quorate operator is active
QuorateClusterUnavailable:
  fires: {quorate_operator_cluster_available: 0x30}
  quiet: {quorate_operator_cluster_available: 1x27 0x3}
  says: The operator finds shop/orders unavailable
QuorateClusterNotReady:
  at: 70
  fires: {quorate_operator_cluster_ready: 0x70}
  quiet: {quorate_operator_cluster_ready: 1x30 0x40}
  says: shop/orders has differed from its spec for an hour
