apiVersion: celln-authz/v1
kind: PolicyTest
cases:
  - name: premium has a conversation at its ceilings, with every tool
    run: research/survey
    patch:
      run:
        spec:
          enduring: {leaseSeconds: 7200, maxTurns: 20, maxModelRequests: 200, maxOutputTokens: 200000}
          cellnSelection:
            clusterToolRefs:
              - {name: word-count, revision: r1}
              - {name: web-fetch, revision: r1}
              - {name: save-note, revision: r1}
    expect: {outcome: accept, warnings: []}

  - name: premium has none above them
    run: research/survey
    patch:
      run:
        spec:
          enduring: {leaseSeconds: 7201, maxTurns: 21, maxModelRequests: 201, maxOutputTokens: 200001}
    expect:
      reason: AUTH_LIMIT_OUT_OF_RANGE
      findings: [above-ceiling, above-ceiling, above-ceiling, above-ceiling]

  - name: premium keeps notes within its quota, however generous the tool is
    run: research/survey
    patch:
      ClusterCellnTool/save-note:
        spec:
          limits: {timeoutMillis: 30000, memoryBytes: 268435456, argumentBytes: 65536, outputBytes: 65536}
    expect:
      decision:
        tools:
          - name: web-fetch
          - limits:
              timeoutMillis: 5000
              memoryBytes: 33554432
              argumentBytes: 8192
              outputBytes: 16384
              artifacts: {maxOperations: 16, maxFiles: 16, maxFileBytes: 4096, maxTotalBytes: 32768}

  - name: a premium turn has four minutes if the baseline allows
    run: research/survey
    remove: [CellnExecutionPolicy/baseline]
    expect:
      decision: {budget: {turnDeadlineUnix: 1000000240}}
