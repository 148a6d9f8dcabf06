# The most that any namespace may have. Every policy that selects a namespace must allow the whole
# of a run, so a tier can narrow this and can never add to it.
apiVersion: sympozium.ai/v1alpha1
kind: CellnExecutionPolicy
metadata:
  name: baseline
spec:
  # Only the tiers that have a policy. With `Exists`, a misspelt tier would get all of this.
  namespaceSelector:
    matchExpressions:
      - key: example.com/tier
        operator: In
        values: [standard, premium]
  lifecycles: [direct-one-shot, harness-one-shot, enduring]
  runtimeProfiles:
    - ref: {name: tool-loop, revision: r1}
  tools: # an entry without `limits` keeps the tool's own
    - ref: {name: word-count, revision: r1}
    - ref: {name: web-fetch, revision: r1}
    - ref: {name: save-note, revision: r1}
  routes:
    - provider: acme
      protocol: openai-chat
      models: [acme-small, acme-large]
      endpointOrigins: [https://llm.example.com]
      auth: secret
  ceilings:
    maxTurns: 50
    maxModelRequests: 400
    maxOutputTokens: 400000
    maxParentLeaseSeconds: 14400
    maxTurnSeconds: 180
