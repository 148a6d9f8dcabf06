# Only the controller may call the front.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: celln-authz-front
  namespace: sympozium-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: celln-authz-front}
  ingress:
    - from:
        - podSelector:
            matchLabels: {control-plane: controller-manager}
      ports: [{port: https}]
---
# The chart lets only the gateway reach its database. This adds the front.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: celln-authz-front-to-database
  namespace: sympozium-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sympozium-model-gateway-db}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: celln-authz-front}
      ports: [{port: 5432}]
---
# The chart lets only the controller reach Celln's receiver. This adds the front.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: celln-authz-front-to-celln
  namespace: celln-system
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [celln-router, celln-node]}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: sympozium-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: celln-authz-front}
      ports: [{port: 9443}]
