# The recommenders. No rule names a window or a k, so they suit any settings.
groups:
  - name: streameval-quality
    rules:
      # Models whose served lists are judged page, and all others warn. To have another model page, add
      # `or streameval_window_samples{model="mine"}` after the first selector.
      - record: streameval:model_severity
        expr: |
          label_replace(group by (evaluation, model) (streameval_window_samples{of="lists"}),
            "severity", "critical", "", "")
          or on (evaluation, model)
          label_replace(group by (evaluation, model) (streameval_window_samples or streameval_model_failures_total),
            "severity", "warning", "", "")

      # The windows with enough samples to judge a model on, while the figures describe the present.
      - record: streameval:judged_samples
        expr: |
          min by (evaluation, model, window) (streameval_window_samples > 0) >= 1000
          and on (evaluation) streameval:judged == 1

      # Of those the shortest, which is the first to show a fault and the first to forget it.
      - record: streameval:shortest_window
        expr: bottomk by (evaluation, model) (1, streameval:judged_samples{window!="all"})

      # A rate of exactly 0 or 1 has no interval, so it stands for both ends.
      - record: streameval:rate_without_interval
        expr: |
          max by (evaluation, model, window, k, metric) (
            label_replace({__name__=~"streameval_((sampled_)?hit_rate|list_click_rate)", slice="all"},
              "metric", "$1", "__name__", "streameval_(.*)") == 0
            or label_replace({__name__=~"streameval_((sampled_)?hit_rate|list_click_rate)", slice="all"},
              "metric", "$1", "__name__", "streameval_(.*)") == 1
          )

      # The ends of the 95% intervals, with errors negated so that higher is always better.
      - record: streameval:at_best
        expr: |
          max by (evaluation, model, window, k, metric) (
            streameval_confidence_bound{metric=~"(sampled_)?hit_rate|list_click_rate", end="upper"}
            or -streameval_confidence_bound{metric="mae", end="lower"}
            or streameval:rate_without_interval
          ) and on (evaluation, model, window) streameval:judged_samples

      - record: streameval:at_worst
        expr: |
          max by (evaluation, model, window, k, metric) (
            streameval_confidence_bound{metric=~"(sampled_)?hit_rate|list_click_rate", end="lower"}
            or -streameval_confidence_bound{metric="mae", end="upper"}
            or streameval:rate_without_interval
          ) and on (evaluation, model, window) streameval:judged_samples

      # 1 for a model that is clearly better than the reference, and -1 for one that is clearly worse.
      # A serving model is judged on its own lists, which the reference is not.
      - record: streameval:against_reference
        expr: |
          min by (evaluation, model, metric) (
            (
              (streameval:at_worst > bool on (evaluation, window, k, metric) group_left ()
                max without (model) (streameval:at_best and on (evaluation, model) streameval_reference))
              -
              (streameval:at_best < bool on (evaluation, window, k, metric) group_left ()
                max without (model) (streameval:at_worst and on (evaluation, model) streameval_reference))
            )
            and on (evaluation, model, window) streameval:shortest_window
            unless on (evaluation, model) streameval_window_samples{of="lists"}
          )

      # The detector has made sure already. A drift that began in a backlog is still active after it.
      # One cause moves many metrics at many placements, so a model has one alert, which names them.
      - alert: StreamevalQualityDrift
        expr: |
          (
            max by (evaluation, model) (streameval_drift_active{model!=""}) == 1
            and on (evaluation, model) streameval:judged_samples
          ) * on (evaluation, model) group_left (severity) streameval:model_severity
        for: 2m
        annotations:
          summary: A model has got worse.
          description: >-
            {{ $labels.model }} has drifted in
            {{- range $n, $each := printf
            "max by (placement, metric) (streameval_drift_active{evaluation=%q, model=%q}) == 1"
            $labels.evaluation $labels.model | query | sortByLabel "placement" | sortByLabel "metric" }}
            {{- if $n }},{{ end }} {{ $each.Labels.metric }}{{ with $each.Labels.placement }} on {{ . }}{{ end }}
            {{- end }}.
          runbook: deploy/runbook.md#streamevalqualitydrift

      # From the near end of one interval to that of the other, by the drift detector's default sizes.
      - alert: StreamevalWorseThanYesterday
        expr: |
          max by (evaluation, model, metric) (
            (
              1 - streameval:at_best{metric!="mae"} / streameval:at_worst offset 1d > 0.2
              or streameval:at_best{metric="mae"} / streameval:at_worst offset 1d - 1 > 0.05
            ) and on (evaluation, model, window) streameval:shortest_window
          ) * on (evaluation, model) group_left (severity) streameval:model_severity
        for: 15m
        annotations:
          summary: A model is worse than at this time yesterday.
          description: '{{ $labels.metric }} of {{ $labels.model }} is at least {{ $value | humanizePercentage }} worse.'
          runbook: deploy/runbook.md#streamevalworsethanyesterday

      # A model that never beat the reference is a finding for the report, and no incident.
      - alert: StreamevalFellBelowReference
        expr: |
          (streameval:against_reference == -1 and max_over_time(streameval:against_reference[1d]) == 1)
            * on (evaluation, model) group_left (severity) streameval:model_severity
        for: 15m
        annotations:
          summary: A model that beat the reference now loses to it.
          description: '{{ $labels.model }} has fallen below the reference in {{ $labels.metric }}.'
          runbook: deploy/runbook.md#streamevalfellbelowreference

      # Coverage grows with the number of lists, so a window that has shrunk is left alone.
      - alert: StreamevalCoverageCollapsed
        expr: |
          min by (evaluation, model) (
            streameval_item_coverage / avg_over_time(streameval_item_coverage[1d]) < 0.5
            and on (evaluation, model, window)
            streameval:shortest_window >= 0.8 * avg_over_time(streameval:judged_samples[1d])
          ) * on (evaluation, model) group_left (severity) streameval:model_severity
        for: 15m
        annotations:
          summary: A model shows far fewer items than it did.
          description: '{{ $labels.model }} has {{ $value | humanizePercentage }} of its usual coverage.'
          runbook: deploy/runbook.md#streamevalcoveragecollapsed

      # This needs no current figures: a model fails in a backlog as it would on live events.
      - alert: StreamevalModelFailing
        expr: |
          (
            max by (evaluation, model) (increase(streameval_model_failures_total[10m]))
              / on (evaluation) group_left () (streameval:accepted:increase10m >= 100) > 0.01
          ) * on (evaluation, model) group_left (severity) streameval:model_severity
        for: 5m
        annotations:
          summary: A model raises errors, or gives no score.
          description: '{{ $labels.model }} fails at {{ $value | humanizePercentage }} of the events.'
          runbook: deploy/runbook.md#streamevalmodelfailing

      # Its figures are gone, so no other rule would miss it.
      - alert: StreamevalModelSetAside
        expr: max by (evaluation, model) (streameval_model_set_aside) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A model hung, and no longer runs.
          description: '{{ $labels.evaluation }} runs without {{ $labels.model }}.'
          runbook: deploy/runbook.md#streamevalmodelsetaside

      # The default latency_target: a model this slow could not serve a page.
      - alert: StreamevalModelSlow
        expr: |
          (
            max by (evaluation, model) (
              streameval_score_p99_seconds and on (evaluation, model, window) streameval:shortest_window
            ) > 0.1
          ) * on (evaluation, model) group_left (severity) streameval:model_severity
        for: 15m
        annotations:
          summary: A model answers slowly.
          description: The 99th percentile of {{ $labels.model }} is {{ $value | humanizeDuration }}.
          runbook: deploy/runbook.md#streamevalmodelslow

      - alert: StreamevalInputDrift
        expr: |
          max by (evaluation, metric) (streameval_drift_active{model=""}) == 1
          and on (evaluation) streameval:judged_samples
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The traffic has changed.
          description: '{{ $labels.metric }} of {{ $labels.evaluation }} has drifted.'
          runbook: deploy/runbook.md#streamevalinputdrift

      # A named target, or enough users to move one. A few odd users are no attack.
      - alert: StreamevalAttackSuspected
        expr: |
          group by (evaluation) (
            increase(streameval_suspects_total{of="items"}[1h]) > 0
            or increase(streameval_suspects_total{of="users"}[1h]) >= 10
          ) and on (evaluation) streameval:judged_samples
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Fake users may be pushing or sinking an item.
          description: '{{ $labels.evaluation }} has new suspects. /report.json names them.'
          runbook: deploy/runbook.md#streamevalattacksuspected
