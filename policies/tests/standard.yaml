# Each case evaluates a run from teams/, perhaps patched. The time is 1000000000.
apiVersion: celln-authz/v1
kind: PolicyTest
cases:
  - name: standard counts words without a model
    run: support/count-words
    expect: {outcome: accept, warnings: []}

  - name: standard has a small budget and runtime
    run: support/triage
    expect:
      decision: # name only the members that matter
        budget:
          runCap: {requests: 20, outputTokens: 16000}
          turnDeadlineUnix: 1000000060
      runtimeLimits: {timeoutMillis: 120000, memoryBytes: 134217728, taskBytes: 2048, outputBytes: 32768}

  - name: standard fetches only the docs, however generous the tool is
    run: support/triage
    patch: # maps merge, a list is replaced, and null removes
      ClusterCellnTool/web-fetch:
        spec:
          limits:
            memoryBytes: 268435456
            argumentBytes: 65536
            outputBytes: 65536
            https: {allowHosts: ["*"], maxResponseBytes: 65536}
    expect:
      decision:
        tools:
          - limits:
              timeoutMillis: 10000
              memoryBytes: 67108864
              argumentBytes: 8192
              outputBytes: 16384
              https: {allowHosts: [docs.example.com], maxRequests: 2, maxResponseBytes: 4096, timeoutMillis: 5000}

  - name: standard has no notes
    run: support/triage
    patch:
      run: {spec: {cellnSelection: {clusterToolRefs: [{name: save-note, revision: r1}]}}}
    expect: {reason: AUTH_TOOL_UNKNOWN, findings: [tool-not-in-policy]}

  - name: standard has no large model
    run: support/triage
    patch:
      run: {spec: {model: {model: acme-large}}}
    expect: {reason: AUTH_ROUTE_MISMATCH, findings: [route-not-in-policy]}

  - name: standard has no conversations
    run: support/triage
    patch:
      run:
        spec:
          executionLifecycle: enduring
          enduring: {leaseSeconds: 60, maxTurns: 1, maxModelRequests: 20, maxOutputTokens: 16000}
    expect: {findings: [lifecycle-not-in-policy]} # every blocker, so nothing else is in the way

  - name: nor would it have room for one
    run: support/triage
    patch:
      run:
        spec:
          executionLifecycle: enduring
          enduring: {leaseSeconds: 61, maxTurns: 2, maxModelRequests: 20, maxOutputTokens: 16000}
    expect: {findings: [lifecycle-not-in-policy, above-ceiling, above-ceiling]}

# A case is one example. An invariant is proved for every namespace that could ever have these labels.
invariants:
  - name: no standard namespace can write files or spend more than 16,000 tokens on a run
    namespaces: {matchLabels: {example.com/tier: standard}}
    never: {tool: save-note}
    atMost: {maxOutputTokens: 16000}
