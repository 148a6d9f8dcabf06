# The API server sends no token, so whoever can reach the webhook can ask it about any namespace. This keeps pods out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: webhook
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: celln-authz-webhook}
  ingress:
    - from:
        # Put your cluster's pod range under `except`, or better, your API server's addresses in `cidr`.
        - ipBlock: {cidr: 0.0.0.0/0, except: [10.244.0.0/16]}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: https}]
