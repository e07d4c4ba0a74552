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
      - alert: FoliocastFeedStalls
        expr: >
          max by (feed) (min_over_time(foliocast_feed_lag_snapshots[5m])) > 0
          and max by (feed) (changes(foliocast_feed_lag_snapshots[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Snapshots wait for the {{ $labels.feed }}, and none is taken. Check the database and the workers' logs.
      - alert: FoliocastAlertFired
        expr: sum(increase(foliocast_alerts_fired_total[5m])) > 0
        labels: {severity: info}
        annotations:
          summary: An alert on an account has fired. The worker's log names it.
      - alert: FoliocastDeliveriesFail
        expr: sum by (to) (increase(foliocast_deliveries_total{outcome="failed"}[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Alerts or notices cannot be sent ({{ $labels.to }}). They are tried for a day. The worker's log says why.
      - alert: FoliocastDeliveryDropped
        expr: sum by (to) (increase(foliocast_deliveries_total{outcome="dropped"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: An alert or a notice was given up after a day of tries ({{ $labels.to }}). The worker's log names it.
      - alert: FoliocastApprovalsWait
        expr: max(foliocast_approvals_waiting) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Orders wait for a person. Run `foliocast approvals`.
      - alert: FoliocastOrdersRefused
        expr: sum by (outcome) (increase(foliocast_trades_total{outcome=~"not_allowed|rejected"}[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Agents keep sending orders that are {{ $labels.outcome }}. Run `foliocast audit --since 1h`.
      - alert: FoliocastAccountsFileBroken
        expr: foliocast_config_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The accounts file is broken. The last good one is in force, and a restart would fail. The log says why.
      - alert: FoliocastSecretsMissing
        expr: foliocast_config_missing_secrets > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The accounts file names tokens that are missing. The log says whose.
