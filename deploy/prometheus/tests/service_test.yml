# promtool test rules deploy/prometheus/tests/service_test.yml
# Each case lists every alert that fires, so its other series are the quiet cases.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [streameval-service, streameval-quality, streameval-production]

tests:
  - name: a process that stays down fires, and one that restarts does not
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="down"}', values: 0x10}
      - {series: 'up{job="streameval", instance="restarts"}', values: 1 1 1 0 0 1x5}
    alert_rule_test:
      - alertname: StreamevalDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: streameval, instance: down, severity: critical}
            exp_annotations:
              summary: streameval does not answer.
              description: Prometheus cannot scrape down.
              runbook: deploy/runbook.md#streamevaldown

  - name: having no target fires too
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: StreamevalDown
        eval_time: 2m
        exp_alerts: []
      - alertname: StreamevalDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: streameval, severity: critical}
            exp_annotations:
              summary: streameval does not answer.
              description: Prometheus cannot scrape any process.
              runbook: deploy/runbook.md#streamevaldown

  - name: a dead feed fires, as do no figures at all; a trickle and a backlog do not
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="dead", status="accepted"}', values: 0+600x5 3000x30}
      - {series: 'streameval_progress_timestamp_seconds{evaluation="dead"}', values: 0+60x60}
      - {series: 'streameval_progress_timestamp_seconds{evaluation="blank"}', values: 0+60x60}
      - {series: 'streameval_events_total{evaluation="trickle", status="accepted"}', values: 0+1x40}
      - {series: 'streameval_progress_timestamp_seconds{evaluation="trickle"}', values: 0+60x60}
      - {series: 'streameval_events_total{evaluation="behind", status="accepted"}', values: 5x40}
      - {series: 'streameval_progress_timestamp_seconds{evaluation="behind"}', values: 0+60x60}
      - {series: 'streameval_export_lane_delay_seconds{evaluation="behind", lane="0"}', values: 0+60x40}
    alert_rule_test:
      - alertname: StreamevalNoEvents
        eval_time: 4m
        exp_alerts: []
      - alertname: StreamevalNoEvents
        eval_time: 25m
        exp_alerts:
          - exp_labels: {evaluation: dead, severity: critical}
            exp_annotations:
              summary: No events arrive, so the figures stand still.
              description: dead has accepted no event for 15 minutes.
              runbook: deploy/runbook.md#streamevalnoevents
          - exp_labels: {evaluation: blank, severity: critical}
            exp_annotations:
              summary: No events arrive, so the figures stand still.
              description: blank has accepted no event for 15 minutes.
              runbook: deploy/runbook.md#streamevalnoevents

  - name: old figures or a long queue fire; a queue of seconds, or of one fetch, does not
    interval: 1m
    input_series:
      - {series: 'streameval_export_lane_delay_seconds{evaluation="stuck", lane="0"}', values: 0+60x30}
      - {series: 'streameval_export_lane_delay_seconds{evaluation="busy", lane="0"}', values: 3x30}
      - {series: 'streameval_events_total{evaluation="busy", status="accepted"}', values: 0+600000x30}
      - {series: 'streameval_ingest_lag_records{evaluation="busy", topic="t"}', values: 50000x30}
      - {series: 'streameval_events_total{evaluation="queued", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_ingest_lag_records{evaluation="queued", topic="t"}', values: 50000x30}
      - {series: 'streameval_events_total{evaluation="slow", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_ingest_lag_records{evaluation="slow", topic="t"}', values: 5000x30}
    alert_rule_test:
      - alertname: StreamevalLagging
        eval_time: 10m
        exp_alerts: []
      - alertname: StreamevalLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: {evaluation: stuck, severity: critical}
            exp_annotations:
              summary: The figures are behind the feed.
              description: stuck has been behind for 15 minutes. Its quality alerts are silent.
              runbook: deploy/runbook.md#streamevallagging
          - exp_labels: {evaluation: queued, severity: critical}
            exp_annotations:
              summary: The figures are behind the feed.
              description: queued has been behind for 15 minutes. Its quality alerts are silent.
              runbook: deploy/runbook.md#streamevallagging

  - name: lanes are counted once each, and none at all is missing too
    interval: 1m
    input_series:
      - {series: 'streameval_lanes{evaluation="whole"}', values: 2x10}
      - {series: 'streameval_lanes{evaluation="half"}', values: 2x10}
      - {series: 'streameval_lanes{evaluation="none"}', values: 2x10}
      - {series: 'streameval_evaluate_lag_records{evaluation="whole", lane="0", instance="a"}', values: 0x10}
      - {series: 'streameval_evaluate_lag_records{evaluation="whole", lane="1", instance="b"}', values: 0x10}
      - {series: 'streameval_evaluate_lag_records{evaluation="half", lane="0", instance="a"}', values: 0x10}
      - {series: 'streameval_evaluate_lag_records{evaluation="half", lane="0", instance="b"}', values: 0x10}
    alert_rule_test:
      - alertname: StreamevalLaneMissing
        eval_time: 4m
        exp_alerts: []
      - alertname: StreamevalLaneMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {evaluation: half, severity: critical}
            exp_annotations:
              summary: No worker runs one of the lanes.
              description: half lacks 1 of its lanes.
              runbook: deploy/runbook.md#streamevallanemissing
          - exp_labels: {evaluation: none, severity: critical}
            exp_annotations:
              summary: No worker runs one of the lanes.
              description: none lacks 2 of its lanes.
              runbook: deploy/runbook.md#streamevallanemissing

  - name: lane 0 saves, lane 1 has stopped, and lane 2 never has
    interval: 1m
    input_series:
      - {series: 'streameval_evaluate_lag_records{evaluation="shop", lane="0"}', values: 0x30}
      - {series: 'streameval_evaluate_lag_records{evaluation="shop", lane="1"}', values: 0x30}
      - {series: 'streameval_evaluate_lag_records{evaluation="shop", lane="2"}', values: 0x30}
      - {series: 'streameval_evaluate_checkpoint_timestamp_seconds{evaluation="shop", lane="0"}', values: 0+60x30}
      - {series: 'streameval_evaluate_checkpoint_timestamp_seconds{evaluation="shop", lane="1"}', values: 0x30}
    alert_rule_test:
      - alertname: StreamevalCheckpointStale
        eval_time: 9m
        exp_alerts: []
      - alertname: StreamevalCheckpointStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {evaluation: shop, lane: "1", severity: warning}
            exp_annotations:
              summary: A lane does not save its state.
              description: Lane 1 of shop has no recent checkpoint.
              runbook: deploy/runbook.md#streamevalcheckpointstale
          - exp_labels: {evaluation: shop, lane: "2", severity: warning}
            exp_annotations:
              summary: A lane does not save its state.
              description: Lane 2 of shop has no recent checkpoint.
              runbook: deploy/runbook.md#streamevalcheckpointstale

  - name: a quarter fires; a hundredth, or half of a handful, does not
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="broken", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_events_total{evaluation="broken", status="rejected"}', values: 0+200x60}
      - {series: 'streameval_events_total{evaluation="usual", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_events_total{evaluation="usual", status="rejected"}', values: 0+6x60}
      - {series: 'streameval_events_total{evaluation="tiny", status="accepted"}', values: 0+2x60}
      - {series: 'streameval_events_total{evaluation="tiny", status="rejected"}', values: 0+2x60}
    alert_rule_test:
      - alertname: StreamevalEventsRejected
        eval_time: 4m
        exp_alerts: []
      - alertname: StreamevalEventsRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {evaluation: broken, severity: critical}
            exp_annotations:
              summary: Many records are rejected.
              description: broken rejects 25% of its records.
              runbook: deploy/runbook.md#streamevaleventsrejected

  - name: half fires; a hundredth, or all of a handful, does not
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="late", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_events_total{evaluation="usual", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_events_total{evaluation="tiny", status="accepted"}', values: 0+2x60}
      - {series: 'streameval_late_events_total{evaluation="late"}', values: 0+300x60}
      - {series: 'streameval_late_events_total{evaluation="usual"}', values: 0+6x60}
      - {series: 'streameval_late_events_total{evaluation="tiny"}', values: 0+2x60}
    alert_rule_test:
      - alertname: StreamevalEventsLate
        eval_time: 10m
        exp_alerts: []
      - alertname: StreamevalEventsLate
        eval_time: 25m
        exp_alerts:
          - exp_labels: {evaluation: late, severity: warning}
            exp_annotations:
              summary: Many events come too late to test a model.
              description: 50% of the events of late are late.
              runbook: deploy/runbook.md#streamevaleventslate

  - name: a gap fires for a day, even if it is the first that Prometheus sees of the evaluation
    interval: 5m
    input_series:
      - {series: 'streameval_export_gap_timestamp_seconds{evaluation="outage"}', values: _x6 1800x300}
      - {series: 'streameval_export_gap_timestamp_seconds{evaluation="whole"}', values: 0x300}
    alert_rule_test:
      - alertname: StreamevalRecordsLost
        eval_time: 35m
        exp_alerts:
          - exp_labels: {evaluation: outage, severity: warning}
            exp_annotations:
              summary: Kafka deleted records before they were evaluated.
              description: A gap in outage was found 5m 0s ago.
              runbook: deploy/runbook.md#streamevalrecordslost
      - alertname: StreamevalRecordsLost
        eval_time: 24h35m
        exp_alerts: []

  - name: a lane that stays behind is named, and one that catches up is not
    interval: 1m
    input_series:
      - {series: 'streameval_export_lane_delay_seconds{evaluation="e", lane="0"}', values: 0 60 120 180 240 0x5}
      - {series: 'streameval_export_lane_delay_seconds{evaluation="e", lane="1"}', values: 0+60x10}
    alert_rule_test:
      - alertname: StreamevalLaneBehind
        eval_time: 5m
        exp_alerts: []
      - alertname: StreamevalLaneBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: {evaluation: e, lane: "1", severity: warning}
            exp_annotations:
              summary: A lane holds the figures back.
              description: Lane 1 of e is 7m 0s behind.
              runbook: deploy/runbook.md#streamevallanebehind

  - name: lanes that cannot be merged fire
    interval: 1m
    input_series:
      - {series: 'streameval_export_lanes_apart{evaluation="apart"}', values: 0 0 1x5}
      - {series: 'streameval_export_lanes_apart{evaluation="whole"}', values: 0x7}
    alert_rule_test:
      - alertname: StreamevalLanesApart
        eval_time: 1m
        exp_alerts: []
      - alertname: StreamevalLanesApart
        eval_time: 4m
        exp_alerts:
          - exp_labels: {evaluation: apart, severity: critical}
            exp_annotations:
              summary: The lanes' sums cannot be merged.
              description: The lanes of apart lack different batches of the journal.
              runbook: deploy/runbook.md#streamevallanesapart
