# Prometheus alert rules. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
# Scrape with `honor_labels: true`, so that `namespace` stays the team's and does not become the pod's.
groups:
  - name: celln-authz
    rules:
      - alert: CellnAuthzUnreadablePolicy
        expr: >-
          max(celln_authz_unreadable_policies) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A policy cannot be read, so every run in the cluster is refused.
          description: "The log event `unreadable-policies` names it, and `celln-authz lint` gives the fix."
      - alert: CellnAuthzReplicaDown
        expr: >-
          up{job=~".*celln-authz.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica does not answer Prometheus.
          description: "Look at the pod and its last log lines. Exit status 70 means a panic."
      - alert: CellnAuthzUnavailable
        expr: >-
          sum by (job) (rate(celln_authz_requests_total{status="503"}[5m]))
          / sum by (job) (rate(celln_authz_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of requests get no verdict.
          description: "The log event `unavailable` has the cause."
      - alert: CellnAuthzStaleTrust
        expr: >-
          celln_authz_trust_stale > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A changed key, token, certificate, database URL or quota file is not in force.
          description: "The log event `cannot-reread` names the file."
      - alert: CellnAuthzMixedComponents
        expr: >-
          count(count by (sha256) (celln_authz_component_info)) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The services have run different rules for an hour.
          description: "Finish the rollout, or roll it back."
      - alert: CellnAuthzProviderFailing
        expr: >-
          sum(rate(celln_authz_provider_calls_total{outcome!="accepted"}[10m]))
          / sum(rate(celln_authz_provider_calls_total[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of model calls fail after they are charged.
          description: "The log event `provider-failed` has the cause."
      - alert: CellnAuthzQuotaNearlySpent
        expr: >-
          max by (quota, namespace) (celln_authz_quota_used_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A quota is more than 90% spent.
          description: "`celln-authz ledger quotas` shows when it resets."
      - alert: CellnAuthzLogLinesDropped
        expr: >-
          increase(celln_authz_log_lines_dropped_total[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Verdicts are missing from the log.
          description: "Whatever reads standard error is too slow."
