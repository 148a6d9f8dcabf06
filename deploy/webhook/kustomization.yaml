# The webhook. It also works alone, in the namespace celln-authz, beside an unmodified controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: celln-authz
resources: [../base, access.yaml, network.yaml, registration.yaml]
labels:
  - pairs: {app.kubernetes.io/name: celln-authz-webhook}
    includeSelectors: true
configMapGenerator:
  - {name: webhook, files: [config.yaml]}
patches:
  - target: {name: service}
    patch: |
      - {op: replace, path: /metadata/name, value: webhook}
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/serviceAccountName, value: webhook}
      - {op: replace, path: /spec/template/spec/volumes/0/configMap/name, value: webhook}
      - {op: replace, path: /spec/template/spec/volumes/1/secret/secretName, value: webhook}
