# What is left if a tier's policy is deleted.
apiVersion: celln-authz/v1
kind: PolicyTest
cases:
  - name: the baseline gives the catalogue's limits and its own ceilings
    run: research/survey
    remove: [CellnExecutionPolicy/tier-premium]
    patch:
      run:
        spec:
          enduring: {leaseSeconds: 14400, maxTurns: 50, maxModelRequests: 400, maxOutputTokens: 400000}
          cellnSelection:
            clusterToolRefs:
              - {name: word-count, revision: r1}
              - {name: web-fetch, revision: r1}
              - {name: save-note, revision: r1}
    expect:
      runtimeLimits: {timeoutMillis: 300000, memoryBytes: 268435456, taskBytes: 2048, outputBytes: 65536}
      decision:
        budget: {turnDeadlineUnix: 1000000180}
        tools:
          - limits: {timeoutMillis: 5000, memoryBytes: 33554432, argumentBytes: 8192, outputBytes: 16384}
          - limits:
              timeoutMillis: 20000
              memoryBytes: 67108864
              argumentBytes: 8192
              outputBytes: 16384
              https:
                allowHosts: [docs.example.com, status.example.com, wiki.example.com]
                maxRequests: 8
                maxResponseBytes: 4096
                timeoutMillis: 10000
          - limits:
              timeoutMillis: 5000
              memoryBytes: 33554432
              argumentBytes: 8192
              outputBytes: 16384
              artifacts: {maxOperations: 32, maxFiles: 64, maxFileBytes: 4096, maxTotalBytes: 131072}

  - name: the baseline has nothing above its ceilings
    run: research/survey
    remove: [CellnExecutionPolicy/tier-premium]
    patch:
      run:
        spec:
          enduring: {leaseSeconds: 14401, maxTurns: 51, maxModelRequests: 401, maxOutputTokens: 400001}
    expect:
      findings: [above-ceiling, above-ceiling, above-ceiling, above-ceiling]

  - name: a misspelt tier gets nothing
    run: research/survey
    patch:
      Namespace/research: {metadata: {labels: {example.com/tier: premuim}}}
    expect: {reason: AUTH_POLICY_WITHDRAWN, findings: [no-policy-selects]}
