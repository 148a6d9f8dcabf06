# What the teams may spend, over all their runs. Name this file in the gateway's `quotasFile`.
apiVersion: celln-authz/v1
kind: ModelQuota
metadata:
  name: standard-monthly
spec:
  namespaceSelector:
    matchLabels:
      example.com/tier: standard
  per: namespace # or `run`, or `all` for one pool that they share
  period: month # or `day` or `week`, by the UTC calendar
  limits:
    requests: 100000
    cost: "250.00"
---
apiVersion: celln-authz/v1
kind: ModelPrices
metadata:
  name: list
spec:
  currency: USD
  models: # each price is for a million tokens
    - {origin: "https://llm.example.com", model: acme-small, input: "0.15", output: "0.60"}
    - {origin: "https://llm.example.com", model: acme-large, input: "2.50", output: "10.00"}
