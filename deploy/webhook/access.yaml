apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: celln-authz-webhook
rules:
  # It reads no Secret.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  - apiGroups: [sympozium.ai]
    resources:
      [agentruns, agents, agentruntimes, cellnexecutionpolicies, cellnruntimeprofiles, clustercellntools, modelconnections]
    verbs: [get, list]
  - apiGroups: [sympozium.ai]
    resources: [cellnexecutionpolicies]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: celln-authz-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: celln-authz-webhook}
subjects:
  - {kind: ServiceAccount, name: webhook, namespace: celln-authz}
