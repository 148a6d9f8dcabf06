apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: celln-authz-gateway
rules:
  - apiGroups: [""]
    resources: [namespaces]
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
---
# Bind this in each tenant's namespace. Bound everywhere, it would reach the resolver's signing key.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: celln-authz-provider-keys
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
