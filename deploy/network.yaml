# Only those who have business with a service can connect to it. Change the names of the namespaces to yours:
# the controller is in sympozium-system, Celln in celln-system, and Prometheus in monitoring.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: resolver-and-admission
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [celln-authz-resolver, celln-authz-admission]}
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [sympozium-system, monitoring]}
      ports: [{port: https}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: celln-authz-gateway}
  ingress:
    - from:
        # The resolver, and an executor if you run it here, are in this namespace.
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: [celln-authz, sympozium-system, celln-system, monitoring]
      ports: [{port: https}]
