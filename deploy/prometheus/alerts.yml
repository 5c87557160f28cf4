# critical: scans are at risk, or a service is gone. warning: the belts still run, and nothing is being lost.
groups:
  - name: hubline-gateway
    rules:
      - alert: HublineGatewayUnreachable
        expr: up{job="hubline-gateway"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. If only its network is down, it is still sorting."

      - alert: HublineJournalFailing
        expr: hubline_journal_failing == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} holds scans only in memory. Mend its disk, and do not restart it."

      - alert: HublineReadsLost
        expr: increase(hubline_overflowed_reads_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} did not record reads of {{ $labels.scanner }}: the disk's queue was full."

      - alert: HublineDiskLow
        expr: hubline_disk_free_bytes < 1024 ^ 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left."

      - alert: HublineDiskSlow
        expr: histogram_quantile(0.99, rate(hubline_journal_commit_seconds_bucket[5m])) > 0.128
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has slow commits, which hold up the replies to its scanners."

      - alert: HublineScannerTrouble
        expr: hubline_scanner_trouble == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.scanner }} at {{ $labels.instance }} is degraded or down; see hubline gateway status."

      # A few bad labels at a quiet scanner are no trend.
      - alert: HublineReadRateLow
        expr: |
          sum without (verdict) (increase(hubline_scans_total{verdict="no_read"}[15m]))
            / (sum without (verdict) (increase(hubline_scans_total[15m])) >= 200) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.scanner }} at {{ $labels.instance }} misses {{ $value | humanizePercentage }} of labels."

      - alert: HublineLinkDown
        expr: hubline_link_up{standalone!="true"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot sync. It sorts with the parcels that it knows, and keeps its events."

      # A backlog that is draining after an outage is as it should be.
      - alert: HublineBacklogNotDraining
        expr: hubline_backlog_events > 1000 and deriv(hubline_backlog_events[10m]) >= 0 and hubline_link_up == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} reaches the cloud, yet its backlog does not shrink."

      - alert: HublineClockWrong
        expr: abs(hubline_clock_offset_milliseconds) > 60000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The clocks of {{ $labels.instance }} and the cloud differ by more than a minute."

      - alert: HublineReloadRefused
        expr: hubline_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its hub.toml, and may not start again with it."

  - name: hubline-cloud
    rules:
      - alert: HublineCloudUnreachable
        expr: up{job="hubline-cloud"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. With no other node, tracking is down; the hubs keep their events."

      - alert: HublineNodeTrouble
        expr: hubline_node_trouble == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "On {{ $labels.instance }}, {{ $labels.part }} keeps failing; see hubline cloud status."

      - alert: HublineConsumerBehind
        expr: min_over_time(hubline_consumer_lag[5m]) > 1000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.consumer }} consumer is paused, or does not keep up."

      - alert: HublineEventsLost
        expr: increase(hubline_lost_events_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A stream has a hole that its hub cannot fill; see the cloud's log."

      - alert: HublineEventsSetAside
        expr: increase(hubline_set_aside_events_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Events could not be accepted; see hubline cloud events --set-aside."

      - alert: HublineSyncRefused
        expr: rate(hubline_refused_sync_requests_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The cloud keeps refusing sync requests, as it does those of a revoked hub."

      # These three serve where Prometheus cannot reach the hubs.
      - alert: HublineHubsSilent
        expr: hubline_hubs_silent > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Hubs that the cloud has not heard from: {{ $value }}."

      - alert: HublineHubsDiskFailing
        expr: hubline_hubs_disk_failing > 0
        labels: { severity: critical }
        annotations:
          summary: "Hubs that hold scans only in memory: {{ $value }}. Mend their disks, and do not restart them."

      - alert: HublineHubsScannersDown
        expr: hubline_hubs_scanners_down > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Scanners that the hubs report as down: {{ $value }}."
