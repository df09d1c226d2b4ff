# Critical alerts page someone, and warnings wait for office hours. Put your own pager and chat in the receivers.
route:
  receiver: warnings
  group_by: [evaluation, alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity="critical"]
      receiver: pages
      repeat_interval: 4h

receivers:
  - name: pages
    webhook_configs:
      - url: http://alerts:8080/pages
  - name: warnings
    webhook_configs:
      - url: http://alerts:8080/warnings

# One fault should page once.
inhibit_rules:
  - source_matchers: [alertname="StreamevalLaneMissing"]
    target_matchers: [alertname=~"StreamevalLagging|StreamevalNoEvents"]
    equal: [evaluation]
  - source_matchers: [alertname="StreamevalEventsRejected"]
    target_matchers: [alertname="StreamevalNoEvents"]
    equal: [evaluation]
  - source_matchers: [alertname="StreamevalQualityDrift", severity="critical"]
    target_matchers: [alertname=~"StreamevalWorseThanYesterday|StreamevalServingSlow|StreamevalEmptyLists"]
    equal: [evaluation, model]
