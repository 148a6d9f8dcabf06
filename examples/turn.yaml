# A second turn for the conversation research/survey in policies/. docs/policies.md shows how to evaluate it.
apiVersion: sympozium.ai/v1alpha1
kind: AgentRunTurn
metadata: {name: second, namespace: research}
spec:
  runName: survey
  runUID: 20e5a2b4-0710-8ed1-8b81-09bd5c78d66a # the UID that `eval` makes up for a run whose file has none
  message: Now compare the two designs.
