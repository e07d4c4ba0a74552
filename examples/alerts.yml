# Prometheus alert rules for foliocast's workers and gateways. Add an alert on `up` for their scrape jobs.
groups:
  - name: foliocast
    rules:
      - alert: FoliocastReadsFail
        expr: sum by (code) (rate(foliocast_failed_reads_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Agents are getting {{ $labels.code }} instead of their portfolio. Run `foliocast doctor`.
      - alert: FoliocastTradeOutcomeUnknown
        expr: increase(foliocast_trades_total{outcome="outcome_unknown"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A trade got no clear answer. Check the account's history at the backend.
      - alert: FoliocastNatsDown
        expr: foliocast_nats_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: NATS cannot be reached. Reads call the backend directly, and subscribers get nothing.
      - alert: FoliocastReadsBypassTheBucket
        expr: sum by (source) (rate(foliocast_reads_total{source!="snapshot"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Reads are {{ $labels.source }}. Check the workers, the backend and NATS's max_payload.
      - alert: FoliocastAccountsFail
        expr: foliocast_failing_accounts > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some accounts cannot be rebuilt. The worker's log names them.
      - alert: FoliocastSnapshotsLag
        expr: histogram_quantile(0.9, sum by (le) (rate(foliocast_event_to_snapshot_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Subscribers see trades over 10 s late. Check the budget and the backend's speed.
      - alert: FoliocastConsumerLag
        expr: max(foliocast_consumer_lag_events) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events are piling up. Add a worker, or look for a frozen one.
      - alert: FoliocastSnapshotsUnverified
        expr: >
          sum(rate(foliocast_unverified_snapshots_total[10m]))
          > 0.5 * sum(rate(foliocast_rebuilds_total{outcome="written"}[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most snapshots cannot be verified, because trading never pauses or the budget is short.
      - alert: FoliocastBudgetSpent
        expr: max_over_time(foliocast_budget_left_ratio[10m]) < 0.2
        labels: {severity: warning}
        annotations:
          summary: An account's request budget stays spent. Raise CACHE_TTL_PORTFOLIO, or FOLIOCAST_RATE_LIMIT if you may.
      - alert: FoliocastDatabaseFails
        expr: foliocast_database_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker cannot use the database, so it records no history and checks no alert. Its log says why.
      - alert: FoliocastDatabasesDiffer
        expr: foliocast_database_mismatch == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The workers use different databases. Give them the same FOLIOCAST_DATABASE_URL.
      - alert: FoliocastFeedLags
        expr: max by (feed) (min_over_time(foliocast_feed_lag_snapshots[5m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Snapshots are piling up for the {{ $labels.feed }}. Check the database, and the room on its disk.
