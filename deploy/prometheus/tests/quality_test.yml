# promtool test rules deploy/prometheus/tests/quality_test.yml
# Each case lists every alert that fires, so its other series are the quiet cases.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [streameval-service, streameval-quality, streameval-production]

tests:
  - name: a shadow model warns and a serving one pages, given enough samples
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="shadow", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="served", window="1h", of="lists"}', values: 5000x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="steady", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="young", window="1h", of="requests"}', values: 999x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="shadow", metric="mae"}', values: 1x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="served", placement="home", metric="list_click_rate"}', values: 1x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="served", placement="cart", metric="list_click_rate"}', values: 1x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="served", placement="home", metric="ndcg"}', values: 1x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="served", placement="cart", metric="ndcg"}', values: 0x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="young", metric="mae"}', values: 1x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="steady", metric="mae"}', values: 0x60}
    alert_rule_test:
      - alertname: StreamevalQualityDrift
        eval_time: 1m
        exp_alerts: []
      - alertname: StreamevalQualityDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: shadow, severity: warning}
            exp_annotations:
              summary: A model has got worse.
              description: shadow has drifted in mae.
              runbook: deploy/runbook.md#streamevalqualitydrift
          - exp_labels: {evaluation: shop, model: served, severity: critical}
            exp_annotations:
              summary: A model has got worse.
              description: served has drifted in list_click_rate on cart, list_click_rate on home, ndcg on home.
              runbook: deploy/runbook.md#streamevalqualitydrift

  - name: a backlog silences a drift until it is gone
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="mf", metric="mae"}', values: 1x60}
      - {series: 'streameval_ingest_lag_records{evaluation="shop", topic="t"}', values: 900000x20 0x20}
    alert_rule_test:
      - alertname: StreamevalQualityDrift
        eval_time: 20m
        exp_alerts: []
      - alertname: StreamevalQualityDrift
        eval_time: 26m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: mf, severity: warning}
            exp_annotations:
              summary: A model has got worse.
              description: mf has drifted in mae.
              runbook: deploy/runbook.md#streamevalqualitydrift

  - name: a dead feed silences a drift
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x10 6000x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="mf", metric="mae"}', values: 1x60}
    alert_rule_test:
      - alertname: StreamevalQualityDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: mf, severity: warning}
            exp_annotations:
              summary: A model has got worse.
              description: mf has drifted in mae.
              runbook: deploy/runbook.md#streamevalqualitydrift
      - alertname: StreamevalQualityDrift
        eval_time: 25m
        exp_alerts: []

  - name: a fall fires; being worse all along, a tie or a serving model does not
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_reference{evaluation="shop", model="popular", of="popularity"}', values: 1x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="popular", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="popular", window="1h", metric="hit_rate", end="lower"}', values: 0.1x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="popular", window="1h", metric="hit_rate", end="upper"}', values: 0.12x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="fell", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="fell", window="1h", metric="hit_rate", end="lower"}', values: 0.2x15 0.05x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="fell", window="1h", metric="hit_rate", end="upper"}', values: 0.22x15 0.07x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="poor", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="poor", window="1h", metric="hit_rate", end="lower"}', values: 0.05x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="poor", window="1h", metric="hit_rate", end="upper"}', values: 0.07x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="tied", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="tied", window="1h", metric="hit_rate", end="lower"}', values: 0.2x15 0.09x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="tied", window="1h", metric="hit_rate", end="upper"}', values: 0.22x15 0.11x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="served", window="1h", of="lists"}', values: 5000x60}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="served", window="1h", metric="hit_rate", end="lower"}', values: 0.2x15 0.05x30}
      - {series: 'streameval_confidence_bound{evaluation="shop", model="served", window="1h", metric="hit_rate", end="upper"}', values: 0.22x15 0.07x30}
    alert_rule_test:
      - alertname: StreamevalFellBelowReference
        eval_time: 20m
        exp_alerts: []
      - alertname: StreamevalFellBelowReference
        eval_time: 40m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: fell, metric: hit_rate, severity: warning}
            exp_annotations:
              summary: A model that beat the reference now loses to it.
              description: fell has fallen below the reference in hit_rate.
              runbook: deploy/runbook.md#streamevalfellbelowreference

  - name: a collapse fires, unless the window has shrunk with it
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x100}
      - {series: 'streameval_window_samples{evaluation="shop", model="stuck", window="1h", of="requests"}', values: 5000x100}
      - {series: 'streameval_item_coverage{evaluation="shop", model="stuck", window="1h"}', values: 0.5x59 0.125x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="night", window="1h", of="requests"}', values: 50000x59 2000x30}
      - {series: 'streameval_item_coverage{evaluation="shop", model="night", window="1h"}', values: 0.5x59 0.125x30}
      - {series: 'streameval_window_samples{evaluation="shop", model="narrow", window="1h", of="requests"}', values: 5000x100}
      - {series: 'streameval_item_coverage{evaluation="shop", model="narrow", window="1h"}', values: 0.01x100}
    alert_rule_test:
      - alertname: StreamevalCoverageCollapsed
        eval_time: 59m
        exp_alerts: []
      - alertname: StreamevalCoverageCollapsed
        eval_time: 79m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: stuck, severity: warning}
            exp_annotations:
              summary: A model shows far fewer items than it did.
              description: stuck has 30.77% of its usual coverage.
              runbook: deploy/runbook.md#streamevalcoveragecollapsed

  - name: a tenth fires; a rare failure, or all of a handful, does not
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_model_failures_total{evaluation="shop", model="broken"}', values: 0+60x60}
      - {series: 'streameval_model_failures_total{evaluation="shop", model="sound"}', values: 0+1x60}
      - {series: 'streameval_events_total{evaluation="tiny", status="accepted"}', values: 0+2x60}
      - {series: 'streameval_model_failures_total{evaluation="tiny", model="broken"}', values: 0+2x60}
    alert_rule_test:
      - alertname: StreamevalModelFailing
        eval_time: 4m
        exp_alerts: []
      - alertname: StreamevalModelFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: broken, severity: warning}
            exp_annotations:
              summary: A model raises errors, or gives no score.
              description: broken fails at 10% of the events.
              runbook: deploy/runbook.md#streamevalmodelfailing

  - name: a model that is set aside fires until it runs again
    interval: 1m
    input_series:
      - {series: 'streameval_model_set_aside{evaluation="shop", model="hung"}', values: 1x10 stale}
    alert_rule_test:
      - alertname: StreamevalModelSetAside
        eval_time: 5m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: hung, severity: warning}
            exp_annotations:
              summary: A model hung, and no longer runs.
              description: shop runs without hung.
              runbook: deploy/runbook.md#streamevalmodelsetaside
      - alertname: StreamevalModelSetAside
        eval_time: 12m
        exp_alerts: []

  - name: a slow model fires, given enough samples
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="slow", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="fast", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="young", window="1h", of="requests"}', values: 999x60}
      - {series: 'streameval_score_p99_seconds{evaluation="shop", model="slow", window="1h"}', values: 0.25x60}
      - {series: 'streameval_score_p99_seconds{evaluation="shop", model="fast", window="1h"}', values: 0.002x60}
      - {series: 'streameval_score_p99_seconds{evaluation="shop", model="young", window="1h"}', values: 0.25x60}
    alert_rule_test:
      - alertname: StreamevalModelSlow
        eval_time: 10m
        exp_alerts: []
      - alertname: StreamevalModelSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {evaluation: shop, model: slow, severity: warning}
            exp_annotations:
              summary: A model answers slowly.
              description: The 99th percentile of slow is 250ms.
              runbook: deploy/runbook.md#streamevalmodelslow

  - name: only the input's own drift fires, and only on a live feed
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="shop", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="shop", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="", metric="new_users"}', values: 1x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="", metric="item_popularity"}', values: 0x60}
      - {series: 'streameval_drift_active{evaluation="shop", model="mf", metric="mae"}', values: 1x60}
      - {series: 'streameval_events_total{evaluation="dead", status="accepted"}', values: 5x60}
      - {series: 'streameval_window_samples{evaluation="dead", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_drift_active{evaluation="dead", model="", metric="new_users"}', values: 1x60}
    alert_rule_test:
      - alertname: StreamevalInputDrift
        eval_time: 1m
        exp_alerts: []
      - alertname: StreamevalInputDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {evaluation: shop, metric: new_users, severity: warning}
            exp_annotations:
              summary: The traffic has changed.
              description: new_users of shop has drifted.
              runbook: deploy/runbook.md#streamevalinputdrift

  - name: a target or a crowd fires; a few users, or old suspects, do not
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{evaluation="target", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="target", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_suspects_total{evaluation="target", of="items"}', values: 0x9 1x20}
      - {series: 'streameval_events_total{evaluation="crowd", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="crowd", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_suspects_total{evaluation="crowd", of="users"}', values: 0x9 80x20}
      - {series: 'streameval_events_total{evaluation="few", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="few", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_suspects_total{evaluation="few", of="users"}', values: 0x9 3x20}
      - {series: 'streameval_events_total{evaluation="old", status="accepted"}', values: 0+600x60}
      - {series: 'streameval_window_samples{evaluation="old", model="mf", window="1h", of="requests"}', values: 5000x60}
      - {series: 'streameval_suspects_total{evaluation="old", of="items"}', values: 4x30}
    alert_rule_test:
      - alertname: StreamevalAttackSuspected
        eval_time: 9m
        exp_alerts: []
      - alertname: StreamevalAttackSuspected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {evaluation: target, severity: warning}
            exp_annotations:
              summary: Fake users may be pushing or sinking an item.
              description: target has new suspects. /report.json names them.
              runbook: deploy/runbook.md#streamevalattacksuspected
          - exp_labels: {evaluation: crowd, severity: warning}
            exp_annotations:
              summary: Fake users may be pushing or sinking an item.
              description: crowd has new suspects. /report.json names them.
              runbook: deploy/runbook.md#streamevalattacksuspected
