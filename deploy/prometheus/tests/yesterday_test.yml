# promtool test rules deploy/prometheus/tests/yesterday_test.yml
# Each case lists every alert that fires, so its other series are the quiet cases.
rule_files: [../rules/*.yml]
evaluation_interval: 5m
group_eval_order: [streameval-service, streameval-quality, streameval-production]

tests:
  - name: only a clear fall in the shortest window with enough samples fires
    interval: 5m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+3000x320}
      - {series: 'streameval_window_samples{evaluation="shop", model="served", window="1h", of="lists"}', values: 5000x320}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="served", window="1h", metric="list_click_rate", end="lower"}', values: 0.2x290 0.08x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="served", window="1h", metric="list_click_rate", end="upper"}', values: 0.22x290 0.1x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="dead", window="1h", of="lists"}', values: 5000x320}
      - {series: 'streameval_list_click_rate{evaluation="shop", model="dead", window="1h", slice="all"}', values: 0.21x290 0x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="dead", window="1h", metric="list_click_rate", end="lower"}', values: 0.2x290}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="dead", window="1h", metric="list_click_rate", end="upper"}', values: 0.22x290}
      - {series: 'streameval_window_samples{evaluation="shop", model="errs", window="1h", of="requests"}', values: 5000x320}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="errs", window="1h", metric="mae", end="lower"}', values: 0.7x290 1.0x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="errs", window="1h", metric="mae", end="upper"}', values: 0.8x290 1.1x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="noisy", window="1h", of="requests"}', values: 5000x320}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="noisy", window="1h", metric="hit_rate", end="lower"}', values: 0.2x290 0.02x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="noisy", window="1h", metric="hit_rate", end="upper"}', values: 0.3x290 0.19x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="better", window="1h", of="requests"}', values: 5000x320}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="better", window="1h", metric="mae", end="lower"}', values: 1.0x290 0.5x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="better", window="1h", metric="mae", end="upper"}', values: 1.1x290 0.6x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="young", window="1h", of="requests"}', values: 50x290 5000x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="young", window="1h", metric="hit_rate", end="lower"}', values: 0.2x290 0.08x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="young", window="1h", metric="hit_rate", end="upper"}', values: 0.22x290 0.1x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="recovered", window="1h", of="requests"}', values: 5000x320}
      - {series: 'streameval_window_samples{evaluation="shop", model="recovered", window="1d", of="requests"}', values: 90000x320}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="recovered", window="1d", metric="hit_rate", end="lower"}', values: 0.2x290 0.08x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="recovered", window="1d", metric="hit_rate", end="upper"}', values: 0.22x290 0.1x30}
    alert_rule_test:
      - alertname: StreamevalWorseThanYesterday
        eval_time: 24h10m
        exp_alerts: []
      - alertname: StreamevalWorseThanYesterday
        eval_time: 25h
        exp_alerts:
          - exp_labels: {evaluation: shop, model: served, metric: list_click_rate, severity: critical}
            exp_annotations:
              summary: A model is worse than at this time yesterday.
              description: list_click_rate of served is at least 50% worse.
              runbook: deploy/runbook.md#streamevalworsethanyesterday
          - exp_labels: {evaluation: shop, model: dead, metric: list_click_rate, severity: critical}
            exp_annotations:
              summary: A model is worse than at this time yesterday.
              description: list_click_rate of dead is at least 100% worse.
              runbook: deploy/runbook.md#streamevalworsethanyesterday
          - exp_labels: {evaluation: shop, model: errs, metric: mae, severity: warning}
            exp_annotations:
              summary: A model is worse than at this time yesterday.
              description: mae of errs is at least 25% worse.
              runbook: deploy/runbook.md#streamevalworsethanyesterday
