rule_files: [../../../../examples/monitoring/alerts.yml]

tests:
  - name: a stall alerts once it is five minutes old, and clears
    interval: 1m
    input_series:
      - series: penstock_task_stalled_since_timestamp_seconds{connector="a", task="0", cause="source"}
        values: _ 60x8 stale
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: []}
      - {expr: count(ALERTS), eval_time: 11m, exp_samples: []}
    alert_rule_test:
      - alertname: PenstockTaskStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, connector: a, task: "0", cause: source}
            exp_annotations: {summary: "Task 0 of a is held up by source, and keeps retrying."}

  - name: a loss alerts for a while, even one that came before the first scrape
    interval: 1m
    input_series:
      - series: penstock_kafka_source_skipped_offsets_total{connector="at-start"}
        values: 7x40
      - series: penstock_kafka_source_skipped_offsets_total{connector="later"}
        values: 0x19 3x20
      - series: penstock_kafka_source_skipped_offsets_total{connector="never"}
        values: 0x40
    promql_expr_test:
      - expr: count by (connector) (ALERTS{alertname="PenstockSourceDataLost"})
        eval_time: 2m
        exp_samples: [{labels: '{connector="at-start"}', value: 1}]
      - expr: count by (connector) (ALERTS{alertname="PenstockSourceDataLost"})
        eval_time: 22m
        exp_samples: [{labels: '{connector="later"}', value: 1}]
      - {expr: count(ALERTS), eval_time: 40m, exp_samples: []}
