# Standard: short one-shot runs on the small model, with no notes.
apiVersion: sympozium.ai/v1alpha1
kind: CellnExecutionPolicy
metadata:
  name: tier-standard
spec:
  namespaceSelector:
    matchLabels:
      example.com/tier: standard
  lifecycles: [direct-one-shot, harness-one-shot]
  runtimeProfiles:
    - ref: {name: tool-loop, revision: r1}
      limits: # all five members are required, and none may be above the profile's
        timeoutMillis: 120000
        memoryBytes: 134217728
        taskBytes: 2048
        outputBytes: 32768
        workspace: none
  tools:
    - ref: {name: word-count, revision: r1}
    - ref: {name: web-fetch, revision: r1}
      limits: # the same blocks as the tool; each number becomes the lower of the two
        timeoutMillis: 10000
        memoryBytes: 67108864
        argumentBytes: 8192
        outputBytes: 16384
        workspace: none
        effects: external-side-effects
        https:
          allowHosts: [docs.example.com]
          maxRequests: 2
          maxResponseBytes: 4096
          timeoutMillis: 5000
  routes:
    - provider: acme
      protocol: openai-chat
      models: [acme-small]
      endpointOrigins: [https://llm.example.com]
      auth: secret
  ceilings:
    maxTurns: 1
    maxModelRequests: 20
    maxOutputTokens: 16000
    maxParentLeaseSeconds: 60
    maxTurnSeconds: 60
---
# Premium: conversations, both models, and notes within a quota.
apiVersion: sympozium.ai/v1alpha1
kind: CellnExecutionPolicy
metadata:
  name: tier-premium
spec:
  namespaceSelector:
    matchLabels:
      example.com/tier: premium
  lifecycles: [direct-one-shot, harness-one-shot, enduring]
  runtimeProfiles:
    - ref: {name: tool-loop, revision: r1}
  tools:
    - ref: {name: word-count, revision: r1}
    - ref: {name: web-fetch, revision: r1}
    - ref: {name: save-note, revision: r1}
      limits:
        timeoutMillis: 5000
        memoryBytes: 33554432
        argumentBytes: 8192
        outputBytes: 16384
        workspace: none
        effects: external-side-effects
        artifacts:
          operation: write
          maxOperations: 16
          maxFiles: 16
          maxFileBytes: 4096
          maxTotalBytes: 32768
  routes:
    - provider: acme
      protocol: openai-chat
      models: [acme-small, acme-large]
      endpointOrigins: [https://llm.example.com]
      auth: secret
  ceilings:
    maxTurns: 20
    maxModelRequests: 200
    maxOutputTokens: 200000
    maxParentLeaseSeconds: 7200
    maxTurnSeconds: 240
