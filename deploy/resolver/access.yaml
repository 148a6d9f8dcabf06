apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: celln-authz-resolver
rules:
  # No Secrets: the gateway's pin call gives the one UID that a decision needs.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [sympozium.ai]
    resources: [agentruns, agentrunturns, agents, agentruntimes, cellnruntimeprofiles, clustercellntools, modelconnections]
    verbs: [get]
  - apiGroups: [sympozium.ai]
    resources: [cellnexecutionpolicies]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: celln-authz-resolver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: celln-authz-resolver}
subjects:
  - {kind: ServiceAccount, name: resolver, namespace: celln-authz}
