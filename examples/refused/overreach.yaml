# The standard tier has neither the large model nor notes.
# Try: cargo host eval policies examples/refused --run support/overreach
apiVersion: sympozium.ai/v1alpha1
kind: AgentRun
metadata:
  name: overreach
  namespace: support
spec:
  agentRef: assistant
  agentId: default
  sessionKey: overreach
  backend: celln
  task: Write up the incident.
  model: {connectionRef: acme, model: acme-large}
  cellnSelection:
    toolRefs: []
    clusterToolRefs:
      - {name: save-note, revision: r1}
