# The research team, on the premium tier.
apiVersion: v1
kind: Namespace
metadata:
  name: research
  labels:
    example.com/tier: premium # whoever may set this label chooses the tier
---
apiVersion: sympozium.ai/v1alpha1
kind: AgentRuntime
metadata:
  name: cell
  namespace: research
spec:
  image: "" # the API server wants the field; the profile supplies the code
  cellnProfileRef: {name: tool-loop, revision: r1}
---
# The Secret is not kept here. `eval` assumes that it exists, and says so.
apiVersion: sympozium.ai/v1alpha1
kind: ModelConnection
metadata:
  name: acme
  namespace: research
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
  namespace: research
spec:
  agents:
    default: {model: acme-small}
  runtimeRef: cell
  authRefs: # a run may use only the keys that its Agent is granted
    - {provider: acme, secret: acme-key}
---
# An enduring run: a conversation of several turns under one budget.
apiVersion: sympozium.ai/v1alpha1
kind: AgentRun
metadata:
  name: survey
  namespace: research
spec:
  agentRef: assistant
  agentId: default
  sessionKey: survey
  backend: celln
  task: Read the wiki's pages on caching, and keep notes.
  model: {connectionRef: acme, model: acme-large}
  executionLifecycle: enduring
  enduring: # granted as asked or refused, never trimmed; each turn gets a tenth
    leaseSeconds: 3600
    maxTurns: 10
    maxModelRequests: 60
    maxOutputTokens: 60000
  cellnSelection:
    toolRefs: []
    clusterToolRefs:
      - {name: web-fetch, revision: r1}
      - {name: save-note, revision: r1}
