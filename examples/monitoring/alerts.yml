# PenstockWorkerDown assumes the job name in prometheus.yml. Set the lag
# thresholds to what your consumers can bear.
groups:
  - name: penstock
    rules:
      - alert: PenstockWorkerDown
        expr: up{job="penstock"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} does not answer."

      - alert: PenstockWorkerCutOff
        expr: penstock_worker_kafka_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} cannot use Kafka. GET /health has the cause."

      - alert: PenstockConnectorFailed
        expr: kafka_connect_connector_status{status="failed"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Connector {{ $labels.connector }} has failed. Fix the cause in its status, then restart it."

      - alert: PenstockTaskFailed
        expr: kafka_connect_worker_connector_failed_task_count > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A task of {{ $labels.connector }} has failed. Fix the cause in its status, then restart it."

      - alert: PenstockTaskStalled
        expr: time() - penstock_task_stalled_since_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} of {{ $labels.connector }} is held up by {{ $labels.cause }}, and keeps retrying."

      - alert: PenstockConnectorStalled
        expr: time() - penstock_connector_stalled_since_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "Connector {{ $labels.connector }} cannot plan its tasks, and keeps retrying."

      # In the next four, the second half catches a series that is above 0 when first scraped.
      - alert: PenstockRecordsDropped
        expr: >
          increase(penstock_task_dropped_records_total[15m]) > 0
          or (penstock_task_dropped_records_total > 0 unless penstock_task_dropped_records_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has dropped faulty records. A dead letter topic would keep them."

      - alert: PenstockDeadLetters
        expr: >
          increase(penstock_task_dead_letters_total[15m]) > 0
          or (penstock_task_dead_letters_total > 0 unless penstock_task_dead_letters_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has written records to its dead letter topic."

      - alert: PenstockSourceDataLost
        expr: >
          increase(penstock_kafka_source_skipped_offsets_total[15m]) > 0
          or (penstock_kafka_source_skipped_offsets_total > 0 unless penstock_kafka_source_skipped_offsets_total offset 15m)
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.topic }} were deleted before {{ $labels.connector }} read them."

      - alert: PenstockDamagedState
        expr: >
          increase(penstock_worker_damaged_records_total[15m]) > 0
          or (penstock_worker_damaged_records_total > 0 unless penstock_worker_damaged_records_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} holds an unreadable record. The worker's log has its position."

      - alert: PenstockKafkaSourceLag
        expr: sum by (job, connector) (penstock_kafka_source_lag_records) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is {{ $value | humanize }} records behind its source."

      - alert: PenstockSinkLag
        expr: sum by (job, connector) (penstock_sink_lag_records) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is {{ $value | humanize }} records behind its topics."

      - alert: PenstockPubSubMessagesHeld
        expr: max by (job, connector) (penstock_pubsub_oldest_unacked_message_age_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} holds messages for over a minute before Kafka confirms them."

      - alert: PenstockPubSubAcksFailing
        expr: sum by (job, connector) (rate(penstock_pubsub_failed_acks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Acks of {{ $labels.connector }} keep failing, so Pub/Sub delivers messages again."

      - alert: PenstockRebalancingOften
        expr: increase(kafka_connect_worker_rebalance_completed_rebalances_total[5m]) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} keeps rebalancing. Look for a worker that comes and goes."
