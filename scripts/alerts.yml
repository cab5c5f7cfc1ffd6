# Prometheus alert rules for `streamlearn consume --metrics-port`, scraped as the job "streamlearn".
# `cycling` and `stalled` raise no alert: most real streams are not separable, and predict well.
groups:
  - name: streamlearn
    rules:
      - alert: StreamlearnDown
        expr: up{job="streamlearn"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer. Read its log for a refusal, and restart it.

      - alert: StreamlearnBrokerUnreachable
        expr: streamlearn_broker_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The broker is unreachable. The daemon will go on by itself once it is back.

      - alert: StreamlearnStuck
        expr: streamlearn_healthy == 0 unless streamlearn_broker_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon is up but its loop has stopped. Check its disk and output topics.

      - alert: StreamlearnFallingBehind
        expr: streamlearn_lag_messages > 10000 and deriv(streamlearn_lag_messages[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Lag keeps growing. Try --client confluent, or more workers with --group.

      - alert: StreamlearnCheckpointStale
        expr: streamlearn_checkpoint_age_seconds > 600 and increase(streamlearn_records_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Records are being learned but not saved. Check the checkpoint's disk.

      - alert: StreamlearnRejectingRecords
        expr: rate(streamlearn_rejected_total[10m]) > 0.05 * rate(streamlearn_records_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one record is rejected for every 20 learned. The log gives the causes.

      - alert: StreamlearnLabelsTooLate
        expr: increase(streamlearn_late_labels_too_late_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Labels come after their records were given up. Raise --late-max or --late-age.

      - alert: StreamlearnWorseThanMajority
        # Where a label is rare and well ranked, accuracy says nothing.
        expr: >-
          avg_over_time(streamlearn_rolling_accuracy[15m]) < avg_over_time(streamlearn_majority_accuracy[15m])
          unless (avg_over_time(streamlearn_majority_accuracy[15m]) > 0.9 and avg_over_time(streamlearn_roc_auc[15m]) >= 0.6)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Always guessing the commonest label would do better. Check the features and labels.

      - alert: StreamlearnPoorRanking
        expr: avg_over_time(streamlearn_roc_auc[15m]) < 0.6
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The scores rank the records little better than chance. Check the features and labels.

      - alert: StreamlearnDrift
        expr: increase(streamlearn_drifts_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: The error rate has shifted. The model adapts; look for a change upstream.
