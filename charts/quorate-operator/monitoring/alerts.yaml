# A Prometheus rule file, which the chart wraps in a PrometheusRule. docs/alerts.md has an entry for each alert, and
# docs/monitoring.md names the target labels that the rules expect.
groups:
  - name: quorate-ensemble
    rules:
      - alert: QuorateNoLeader
        expr: |-
          count by (namespace, ensemble) (up{job="quorate-member"})
          unless on (namespace, ensemble) (quorate_leader == 1 and quorate_serving == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} has no leader, and accepts no writes"
      - alert: QuorateVoterMissing
        expr: synced_followers{job="quorate-member"} + 1 < quorum_size{job="quorate-member"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A voter of {{ $labels.namespace }}/{{ $labels.ensemble }} is not following the leader"
      - alert: QuorateMemberDown
        expr: up{job="quorate-member"} == 0 or quorate_serving == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} serves no clients"
      - alert: QuorateFrequentElections
        expr: max by (namespace, ensemble) (changes(quorate_applied_epoch[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} changed its leader {{ $value }} times in 15 minutes"
      - alert: QuorateFollowerLagging
        expr: quorate_follower_caught_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.follower }} of {{ $labels.namespace }}/{{ $labels.ensemble }} lags behind the leader"
      - alert: QuorateTreeDiverged
        expr: increase(digest_mismatches_count{job="quorate-member"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The tree of {{ $labels.namespace }}/{{ $labels.pod }} differed from the majority's"
      - alert: QuorateSlowWrites
        expr: rate(updatelatency_sum{job="quorate-member"}[5m]) / rate(updatelatency_count{job="quorate-member"}[5m]) > 200
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes through {{ $labels.namespace }}/{{ $labels.pod }} take {{ $value | humanize }} ms on average"
  - name: quorate-hosts
    rules:
      - alert: QuorateDiskFailing
        expr: quorate_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot use its disk"
      - alert: QuorateDiskFilling
        expr: (quorate_disk_headroom_bytes or quorate_disk_available_bytes) / quorate_disk_size_bytes < 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has {{ $value | humanizePercentage }} of its disk left"
      - alert: QuorateDiskAlmostFull
        expr: (quorate_disk_headroom_bytes or quorate_disk_available_bytes) / quorate_disk_size_bytes < 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has {{ $value | humanizePercentage }} of its disk left"
      - alert: QuorateSlowFsync
        expr: histogram_quantile(0.99, rate(quorate_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred log syncs of {{ $labels.namespace }}/{{ $labels.pod }} takes {{ $value | humanizeDuration }}"
      - alert: QuorateMemoryLow
        expr: quorate_memory_available_bytes / quorate_memory_limit_bytes < 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has {{ $value | humanizePercentage }} of its memory left"
      - alert: QuorateGrowthRefused
        expr: sum by (namespace, ensemble) (increase(quorate_growth_refused_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The tree of {{ $labels.namespace }}/{{ $labels.ensemble }} is at its ceiling, and writes are refused"
      - alert: QuorateWatchesRefused
        expr: increase(quorate_watches_refused_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has no memory for more watches"
      - alert: QuorateDescriptorsLow
        expr: open_file_descriptor_count{job="quorate-member"} / max_file_descriptor_count{job="quorate-member"} > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} uses {{ $value | humanizePercentage }} of its file descriptors"
      - alert: QuorateCertificateExpiring
        expr: min by (namespace, ensemble, key) (quorate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.namespace }}/{{ $labels.ensemble }} for {{ $labels.key }} expires within a week"
  - name: quorate-clients
    rules:
      - alert: QuorateSessionsExpiring
        expr: sum by (namespace, ensemble) (increase(stale_sessions_expired{job="quorate-member"}[15m])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sessions of {{ $labels.namespace }}/{{ $labels.ensemble }} keep expiring"
      - alert: QuorateTreeGrowing
        expr: |-
          max by (namespace, ensemble) (znode_count{job="quorate-member"}) > 100000
          and max by (namespace, ensemble) (znode_count{job="quorate-member"})
            > 1.5 * max by (namespace, ensemble) (znode_count{job="quorate-member"} offset 1d)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The tree of {{ $labels.namespace }}/{{ $labels.ensemble }} grew by more than half in a day"
      - alert: QuorateSequenceNumbersLow
        expr: max by (namespace, ensemble) (quorate_sequence_numbers_used_ratio) >= 0.5
        labels: {severity: warning}
        annotations:
          summary: "A parent in {{ $labels.namespace }}/{{ $labels.ensemble }} has used {{ $value | humanizePercentage }} of its sequence numbers"
      - alert: QuorateSequenceNumbersAlmostGone
        expr: max by (namespace, ensemble) (quorate_sequence_numbers_used_ratio) >= 0.95
        labels: {severity: critical}
        annotations:
          summary: "A parent in {{ $labels.namespace }}/{{ $labels.ensemble }} has used {{ $value | humanizePercentage }} of its sequence numbers"
      - alert: QuorateManyWatches
        expr: watch_count{job="quorate-member"} > 1000000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} holds {{ $value | humanize }} watches"
      # Only a scrape with the metrics token has each tenant's series. Without it, these two use the totals.
      - alert: QuorateTenantNearLimit
        expr: |-
          max by (namespace, ensemble, tenant, measure) (quorate_tenant_usage / quorate_tenant_limit) > 0.9
          or on (namespace, ensemble) max by (namespace, ensemble) (quorate_tenants_near_limit) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.tenant }}Tenant {{ . }}{{ else }}A tenant{{ end }} of {{ $labels.namespace }}/{{ $labels.ensemble }} is near its limit{{ with $labels.measure }} on {{ . }}{{ end }}"
      - alert: QuorateTenantOverLimit
        expr: |-
          sum by (namespace, ensemble, tenant, measure) (rate(quorate_tenant_over_limit_total[5m])) > 0
          or on (namespace, ensemble) sum by (namespace, ensemble) (rate(quorate_tenants_over_limit_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.tenant }}Tenant {{ . }}{{ else }}A tenant{{ end }} of {{ $labels.namespace }}/{{ $labels.ensemble }} keeps exceeding its limit{{ with $labels.measure }} on {{ . }}{{ end }}"
  - name: quorate-backups
    rules:
      - alert: QuorateArchiveStalled
        expr: |-
          count by (namespace, ensemble) (up{job="quorate-archiver"})
          unless on (namespace, ensemble) quorate_backup_archiving == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.namespace }}/{{ $labels.ensemble }} is not being archived"
      - alert: QuorateUnarchivedLogPurged
        expr: increase(quorate_unarchived_purges_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} purged log that was not yet archived"
      - alert: QuorateBackupOld
        expr: time() - max by (namespace, ensemble) (quorate_backup_last_timestamp_seconds) > 26 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The newest backup of {{ $labels.namespace }}/{{ $labels.ensemble }} is {{ $value | humanizeDuration }} old"
      - alert: QuorateBackupUnproven
        expr: time() - max by (namespace, ensemble) (quorate_backup_proven_timestamp_seconds) > 8 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No drill has restored a backup of {{ $labels.namespace }}/{{ $labels.ensemble }} for {{ $value | humanizeDuration }}"
  - name: quorate-operator
    rules:
      - alert: QuorateOperatorDown
        expr: absent(quorate_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No replica of the quorate operator is active"
      - alert: QuorateClusterUnavailable
        expr: max by (namespace, ensemble) (quorate_operator_cluster_available) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The operator finds {{ $labels.namespace }}/{{ $labels.ensemble }} unavailable"
      - alert: QuorateClusterNotReady
        expr: max by (namespace, ensemble) (quorate_operator_cluster_ready) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} has differed from its spec for an hour"
