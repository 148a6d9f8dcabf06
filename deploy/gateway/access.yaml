apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: celln-authz-gateway
rules:
  # By name only. To confine it to some namespaces, bind this role in each of them instead, and set
  # `readinessNamespaces`.
  - apiGroups: [""]
    resources: [namespaces, secrets]
    verbs: [get]
  - apiGroups: [sympozium.ai]
    resources: [agents, modelconnections]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: celln-authz-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: celln-authz-gateway}
subjects:
  - {kind: ServiceAccount, name: gateway, namespace: celln-authz}
