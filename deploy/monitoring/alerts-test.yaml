# Run this with `promtool test rules`. All is well for 30 minutes, and then everything goes wrong.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: celln_authz_unreadable_policies, values: 0+0x30 1+0x90}
      - {series: 'up{job="celln-authz-gateway"}', values: 1+0x30 0+0x90}
      - {series: 'up{job="other"}', values: 0+0x120}
      - {series: 'celln_authz_requests_total{job="a", status="200"}', values: 0+100x120}
      - {series: 'celln_authz_requests_total{job="a", status="503"}', values: 0+1x30 40+10x90}
      - {series: celln_authz_trust_stale, values: 0+0x30 1+0x90}
      - {series: 'celln_authz_component_info{sha256="old"}', values: 1+0x120}
      - {series: 'celln_authz_component_info{sha256="new"}', values: _x30 1+0x90}
      - {series: 'celln_authz_provider_calls_total{outcome="accepted"}', values: 0+100x120}
      - {series: 'celln_authz_provider_calls_total{outcome="timeout"}', values: 0+5x30 200+50x90}
      - {series: 'celln_authz_quota_used_ratio{quota="monthly", namespace="team"}', values: 0.5+0x30 0.95+0x90}
      - {series: celln_authz_log_lines_dropped_total, values: 0+0x30 1+1x90}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="CellnAuthzUnreadablePolicy"}', value: 1}
          - {labels: '{alertname="CellnAuthzReplicaDown"}', value: 1}
          - {labels: '{alertname="CellnAuthzUnavailable"}', value: 1}
          - {labels: '{alertname="CellnAuthzStaleTrust"}', value: 1}
          - {labels: '{alertname="CellnAuthzMixedComponents"}', value: 1}
          - {labels: '{alertname="CellnAuthzProviderFailing"}', value: 1}
          - {labels: '{alertname="CellnAuthzQuotaNearlySpent"}', value: 1}
          - {labels: '{alertname="CellnAuthzLogLinesDropped"}', value: 1}
