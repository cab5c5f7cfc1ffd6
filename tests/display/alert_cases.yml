# Cases for `promtool test rules`. Each names all the alerts that fire in the 50th minute.
rule_files: [../../scripts/alerts.yml]
tests:
  - name: a healthy daemon that cycles
    interval: 1m
    input_series:
      - {series: 'up{job="streamlearn"}', values: 1x60}
      - {series: 'streamlearn_healthy', values: 1x60}
      - {series: 'streamlearn_broker_reachable', values: 1x60}
      - {series: 'streamlearn_state{state="cycling"}', values: 1x60}
      - {series: 'streamlearn_lag_messages', values: 900000-10000x60}
      - {series: 'streamlearn_checkpoint_age_seconds', values: 5x60}
      - {series: 'streamlearn_records_total', values: 0+1000x60}
      - {series: 'streamlearn_rejected_total', values: 0+10x60}
      - {series: 'streamlearn_rolling_accuracy', values: 0.9x60}
      - {series: 'streamlearn_majority_accuracy', values: 0.6x60}
      - {series: 'streamlearn_drifts_total', values: 3x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: a quiet topic has nothing to save
    interval: 1m
    input_series:
      - {series: 'streamlearn_checkpoint_age_seconds', values: 0+60x60}
      - {series: 'streamlearn_records_total', values: 500x60}
      - {series: 'streamlearn_rejected_total', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: a dead process
    interval: 1m
    input_series:
      - {series: 'up{job="streamlearn"}', values: 1x40 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnDown"}', value: 1}]
  - name: an outage is not also a stuck loop
    interval: 1m
    input_series:
      - {series: 'streamlearn_healthy', values: 1x40 0x20}
      - {series: 'streamlearn_broker_reachable', values: 1x40 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnBrokerUnreachable"}', value: 1}]
  - name: a stuck loop
    interval: 1m
    input_series:
      - {series: 'streamlearn_healthy', values: 1x40 0x20}
      - {series: 'streamlearn_broker_reachable', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnStuck"}', value: 1}]
  - name: growing lag
    interval: 1m
    input_series:
      - {series: 'streamlearn_lag_messages', values: 0+1000x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnFallingBehind"}', value: 1}]
  - name: learning without saving
    interval: 1m
    input_series:
      - {series: 'streamlearn_checkpoint_age_seconds', values: 0+60x60}
      - {series: 'streamlearn_records_total', values: 0+1000x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnCheckpointStale"}', value: 1}]
  - name: every record is rejected
    interval: 1m
    input_series:
      - {series: 'streamlearn_records_total', values: 500x60}
      - {series: 'streamlearn_rejected_total', values: 0+100x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnRejectingRecords"}', value: 1}]
  - name: a restart resets the counters, and raises nothing
    interval: 1m
    input_series:
      - {series: 'streamlearn_records_total', values: 0+1000x35 0+1000x25}
      - {series: 'streamlearn_rejected_total', values: 0+10x35 0+10x25}
      - {series: 'streamlearn_late_labels_too_late_total', values: 7x35 0x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: one label comes too late
    interval: 1m
    input_series:
      - {series: 'streamlearn_late_labels_too_late_total', values: 0x30 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnLabelsTooLate"}', value: 1}]
  - name: a useless model
    interval: 1m
    input_series:
      - {series: 'streamlearn_rolling_accuracy', values: 0.55x60}
      - {series: 'streamlearn_majority_accuracy', values: 0.6x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnWorseThanMajority"}', value: 1}]
  - name: a rare label that is ranked well
    interval: 1m
    input_series:
      - {series: 'streamlearn_rolling_accuracy', values: 0.97x60}
      - {series: 'streamlearn_majority_accuracy', values: 0.99x60}
      - {series: 'streamlearn_roc_auc', values: 0.85x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: a rare label that is ranked by chance
    interval: 1m
    input_series:
      - {series: 'streamlearn_rolling_accuracy', values: 0.99x60}
      - {series: 'streamlearn_majority_accuracy', values: 0.99x60}
      - {series: 'streamlearn_roc_auc', values: 0.51x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnPoorRanking"}', value: 1}]
  - name: a recent drift
    interval: 1m
    input_series:
      - {series: 'streamlearn_drifts_total', values: 0x44 1x15}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="StreamlearnDrift"}', value: 1}]
