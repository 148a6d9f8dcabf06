# More turns than either policy allows, and a setting that only a pod can honour.
# Try: cargo host eval policies examples/refused --run research/marathon
apiVersion: sympozium.ai/v1alpha1
kind: AgentRun
metadata:
  name: marathon
  namespace: research
spec:
  agentRef: assistant
  agentId: default
  sessionKey: marathon
  backend: celln
  task: Review every page of the wiki.
  model: {connectionRef: acme, model: acme-large}
  env:
    VERBOSE: "1"
  executionLifecycle: enduring
  enduring:
    leaseSeconds: 3600
    maxTurns: 100
    maxModelRequests: 200
    maxOutputTokens: 200000
  cellnSelection:
    toolRefs: []
    clusterToolRefs:
      - {name: web-fetch, revision: r1}
