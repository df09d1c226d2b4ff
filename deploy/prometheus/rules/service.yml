# The service and its feed. Several exports may give the same series, so rules take their maximum.
groups:
  - name: streameval-service
    rules:
      - record: streameval:records:increase10m
        expr: max by (evaluation, status) (increase(streameval_events_total[10m]))

      - record: streameval:accepted:increase10m
        expr: max by (evaluation) (streameval:records:increase10m{status="accepted"})

      - record: streameval:window_age_seconds
        expr: time() - max by (evaluation, window) (streameval_window_end_timestamp_seconds)

      # Present while the figures are two minutes behind ingest, or ingest a minute's work behind its topics.
      # A few thousand unread records are one fetch, however slow the feed.
      - record: streameval:behind
        expr: |
          group by (evaluation) (
            max by (evaluation) (streameval_export_lane_delay_seconds) > 120
            or
            max by (evaluation) (streameval_export_lanes_apart) == 1
            or
            (sum by (evaluation) (max by (evaluation, topic) (streameval_ingest_lag_records)) > 10000)
              > sum by (evaluation) (streameval:records:increase10m) / 10
          )

      # 1 while the figures describe the present, else 0. Every quality alert requires it. It goes by arrivals
      # and not by event time, so that a replay of an old log is judged too.
      - record: streameval:judged
        expr: |
          (streameval:accepted:increase10m > bool 0 unless streameval:behind)
          or 0 * group by (evaluation) (streameval_progress_timestamp_seconds)

      # Longer than a restart takes.
      - alert: StreamevalDown
        expr: up{job="streameval"} == 0 or absent(up{job="streameval"})
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: streameval does not answer.
          description: Prometheus cannot scrape {{ or $labels.instance "any process" }}.
          runbook: deploy/runbook.md#streamevaldown

      # An evaluation that has no figures at all has no accepted events either.
      - alert: StreamevalNoEvents
        expr: streameval:judged == 0 unless streameval:behind
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No events arrive, so the figures stand still.
          description: '{{ $labels.evaluation }} has accepted no event for 15 minutes.'
          runbook: deploy/runbook.md#streamevalnoevents

      # Long enough to catch up after a restart.
      - alert: StreamevalLagging
        expr: streameval:behind
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The figures are behind the feed.
          description: '{{ $labels.evaluation }} has been behind for 15 minutes. Its quality alerts are silent.'
          runbook: deploy/runbook.md#streamevallagging

      - alert: StreamevalLaneMissing
        expr: |
          max by (evaluation) (streameval_lanes) - (
            count by (evaluation) (group by (evaluation, lane) (streameval_evaluate_lag_records))
            or 0 * max by (evaluation) (streameval_lanes)
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker runs one of the lanes.
          description: '{{ $labels.evaluation }} lacks {{ $value }} of its lanes.'
          runbook: deploy/runbook.md#streamevallanemissing

      # As the export sees it, so also when the lane's worker is not scraped, or runs and cannot keep up.
      - alert: StreamevalLaneBehind
        expr: max by (evaluation, lane) (streameval_export_lane_delay_seconds) > 120
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A lane holds the figures back.
          description: Lane {{ $labels.lane }} of {{ $labels.evaluation }} is {{ $value | humanizeDuration }} behind.
          runbook: deploy/runbook.md#streamevallanebehind

      # It does not heal by itself.
      - alert: StreamevalLanesApart
        expr: max by (evaluation) (streameval_export_lanes_apart) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The lanes' sums cannot be merged.
          description: The lanes of {{ $labels.evaluation }} lack different batches of the journal.
          runbook: deploy/runbook.md#streamevallanesapart

      # Ten times the default checkpoint_every. A lane that has never saved has no such series.
      - alert: StreamevalCheckpointStale
        expr: |
          group by (evaluation, lane) (streameval_evaluate_lag_records)
          unless time() - max by (evaluation, lane) (streameval_evaluate_checkpoint_timestamp_seconds) < 600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A lane does not save its state.
          description: Lane {{ $labels.lane }} of {{ $labels.evaluation }} has no recent checkpoint.
          runbook: deploy/runbook.md#streamevalcheckpointstale

      # Any feed has a few bad records. One in twenty is a broken producer, and skews the figures.
      - alert: StreamevalEventsRejected
        expr: |
          max by (evaluation) (streameval:records:increase10m{status="rejected"})
            / (sum by (evaluation) (streameval:records:increase10m) >= 100) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Many records are rejected.
          description: '{{ $labels.evaluation }} rejects {{ $value | humanizePercentage }} of its records.'
          runbook: deploy/runbook.md#streamevaleventsrejected

      # Late events still teach the models, so nothing is lost for good.
      - alert: StreamevalEventsLate
        expr: |
          max by (evaluation) (increase(streameval_late_events_total[10m]))
            / (streameval:accepted:increase10m >= 100) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many events come too late to test a model.
          description: '{{ $value | humanizePercentage }} of the events of {{ $labels.evaluation }} are late.'
          runbook: deploy/runbook.md#streamevaleventslate

      # By its time and not by a rising count, as the outage that makes a gap also hides the count before it.
      - alert: StreamevalRecordsLost
        expr: time() - (max by (evaluation) (streameval_export_gap_timestamp_seconds) > 0) < 86400
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Kafka deleted records before they were evaluated.
          description: A gap in {{ $labels.evaluation }} was found {{ $value | humanizeDuration }} ago.
          runbook: deploy/runbook.md#streamevalrecordslost
