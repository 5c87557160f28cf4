# For `promtool test rules`. Each test lists every alert that fires, so a rule that fires wrongly fails it too.
rule_files: [alerts.yml]

tests:
  - name: a healthy hub, a quiet scanner, a blip, a draining backlog and a hub with no cloud raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="hubline-gateway",instance="a"}', values: 1x28 0 0 }
      - { series: 'up{job="hubline-cloud"}', values: 1x28 0 0 }
      - { series: 'up{job="other"}', values: 0x30 }
      - { series: 'hubline_journal_failing{instance="a"}', values: 0x30 }
      - { series: 'hubline_overflowed_reads_total{instance="a"}', values: 7x25 0x4 }
      - { series: 'hubline_disk_free_bytes{instance="a"}', values: 1100000000x30 }
      - { series: 'hubline_journal_commit_seconds_bucket{le="0.128"}', values: 0+995x30 }
      - { series: 'hubline_journal_commit_seconds_bucket{le="0.512"}', values: 0+1000x30 }
      - { series: 'hubline_journal_commit_seconds_bucket{le="+Inf"}', values: 0+1000x30 }
      - { series: 'hubline_scanner_trouble{instance="a"}', values: 0x27 1x2 }
      - { series: 'hubline_scans_total{scanner="busy",verdict="ok"}', values: 0+91x30 }
      - { series: 'hubline_scans_total{scanner="busy",verdict="no_read"}', values: 0+9x30 }
      - { series: 'hubline_scans_total{scanner="quiet",verdict="no_read"}', values: 0+5x30 }
      - { series: 'hubline_link_up{instance="a"}', values: 1x30 }
      - { series: 'hubline_backlog_events{instance="a"}', values: 90000-1000x30 }
      - { series: 'hubline_link_up{instance="b",standalone="true"}', values: 0x30 }
      - { series: 'hubline_backlog_events{instance="b",standalone="true"}', values: 5000+100x30 }
      - { series: 'hubline_clock_offset_milliseconds{instance="a"}', values: -59000x30 }
      - { series: 'hubline_reload_failed{instance="a"}', values: 0x27 1x2 }
      - { series: hubline_lost_events_total, values: 3x30 }
      - { series: hubline_set_aside_events_total, values: 3x30 }
      - { series: hubline_refused_sync_requests_total, values: 0x27 1x2 }
      - { series: hubline_hubs_silent, values: 0x25 1x4 }
      - { series: hubline_hubs_disk_failing, values: 0x30 }
      - { series: hubline_hubs_scanners_down, values: 0x25 1x4 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: [] }

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="hubline-gateway",instance="c"}', values: 1x27 0x2 }
      - { series: 'up{job="hubline-cloud"}', values: 1x27 0x2 }
      - { series: 'hubline_journal_failing{instance="a"}', values: 0x29 1 }
      - { series: 'hubline_overflowed_reads_total{instance="a"}', values: 0x29 1 }
      - { series: 'hubline_disk_free_bytes{instance="a"}', values: 1000000000x30 }
      - { series: 'hubline_journal_commit_seconds_bucket{le="0.128"}', values: 0+980x30 }
      - { series: 'hubline_journal_commit_seconds_bucket{le="0.512"}', values: 0+1000x30 }
      - { series: 'hubline_journal_commit_seconds_bucket{le="+Inf"}', values: 0+1000x30 }
      - { series: 'hubline_scanner_trouble{instance="a"}', values: 0x24 1x5 }
      - { series: 'hubline_scans_total{instance="a",scanner="busy",verdict="ok"}', values: 0+88x30 }
      - { series: 'hubline_scans_total{instance="a",scanner="busy",verdict="no_read"}', values: 0+12x30 }
      - { series: 'hubline_link_up{instance="a"}', values: 1x30 }
      - { series: 'hubline_backlog_events{instance="a"}', values: 5000+100x30 }
      - { series: 'hubline_link_up{instance="b"}', values: 0x30 }
      - { series: 'hubline_backlog_events{instance="b"}', values: 5000+100x30 }
      - { series: 'hubline_clock_offset_milliseconds{instance="a"}', values: -61000x30 }
      - { series: 'hubline_reload_failed{instance="a"}', values: 1x30 }
      - { series: hubline_lost_events_total, values: 0x29 1 }
      - { series: hubline_set_aside_events_total, values: 0x29 1 }
      - { series: hubline_refused_sync_requests_total, values: 0+2x30 }
      - { series: hubline_node_trouble, values: 1x30 }
      - { series: hubline_consumer_lag, values: 5000x30 }
      - { series: hubline_hubs_silent, values: 1x30 }
      - { series: hubline_hubs_disk_failing, values: 0x29 1 }
      - { series: hubline_hubs_scanners_down, values: 2x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HublineGatewayUnreachable"}', value: 1 }
          - { labels: '{alertname="HublineJournalFailing"}', value: 1 }
          - { labels: '{alertname="HublineReadsLost"}', value: 1 }
          - { labels: '{alertname="HublineDiskLow"}', value: 1 }
          - { labels: '{alertname="HublineDiskSlow"}', value: 1 }
          - { labels: '{alertname="HublineScannerTrouble"}', value: 1 }
          - { labels: '{alertname="HublineReadRateLow"}', value: 1 }
          - { labels: '{alertname="HublineLinkDown"}', value: 1 }
          - { labels: '{alertname="HublineBacklogNotDraining"}', value: 1 }
          - { labels: '{alertname="HublineClockWrong"}', value: 1 }
          - { labels: '{alertname="HublineReloadRefused"}', value: 1 }
          - { labels: '{alertname="HublineCloudUnreachable"}', value: 1 }
          - { labels: '{alertname="HublineNodeTrouble"}', value: 1 }
          - { labels: '{alertname="HublineConsumerBehind"}', value: 1 }
          - { labels: '{alertname="HublineEventsLost"}', value: 1 }
          - { labels: '{alertname="HublineEventsSetAside"}', value: 1 }
          - { labels: '{alertname="HublineSyncRefused"}', value: 1 }
          - { labels: '{alertname="HublineHubsSilent"}', value: 1 }
          - { labels: '{alertname="HublineHubsDiskFailing"}', value: 1 }
          - { labels: '{alertname="HublineHubsScannersDown"}', value: 1 }
