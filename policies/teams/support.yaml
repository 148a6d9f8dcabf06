# The support team, on the standard tier.
apiVersion: v1
kind: Namespace
metadata:
  name: support
  labels:
    example.com/tier: standard # whoever may set this label chooses the tier
---
apiVersion: sympozium.ai/v1alpha1
kind: AgentRuntime
metadata:
  name: cell
  namespace: support
spec:
  image: "" # the API server wants the field; the profile supplies the code
  cellnProfileRef: {name: tool-loop, revision: r1}
---
# The Secret is not kept here. `eval` assumes that it exists, and says so.
apiVersion: sympozium.ai/v1alpha1
kind: ModelConnection
metadata:
  name: acme
  namespace: support
spec:
  provider: acme
  protocol: openai-chat
  endpoint: https://llm.example.com/v1/chat/completions
  models: [acme-small, acme-large]
  secretRef: acme-key
---
apiVersion: sympozium.ai/v1alpha1
kind: Agent
metadata:
  name: assistant
  namespace: support
spec:
  agents:
    default: {model: acme-small}
  runtimeRef: cell
  authRefs: # a run may use only the keys that its Agent is granted
    - {provider: acme, secret: acme-key}
---
# A direct one-shot: no model, and exactly one tool.
apiVersion: sympozium.ai/v1alpha1
kind: AgentRun
metadata:
  name: count-words
  namespace: support
spec:
  agentRef: assistant
  agentId: default
  sessionKey: count-words
  backend: celln
  task: '{"text": "How long is this reply?"}'
  model: {model: ""}
  cellnSelection:
    toolRefs: []
    clusterToolRefs:
      - {name: word-count, revision: r1}
---
# A harness one-shot: a model works on one task, with tools.
apiVersion: sympozium.ai/v1alpha1
kind: AgentRun
metadata:
  name: triage
  namespace: support
spec:
  agentRef: assistant
  agentId: default
  sessionKey: triage
  backend: celln
  task: Find the page that explains error 4012, and summarise it.
  model: {connectionRef: acme, model: acme-small}
  cellnSelection:
    toolRefs: []
    clusterToolRefs:
      - {name: web-fetch, revision: r1}
