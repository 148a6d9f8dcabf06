apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
labels:
  - pairs: {app.kubernetes.io/name: celln-authz-admission}
    includeSelectors: true
configMapGenerator:
  - {name: admission, files: [config.yaml]}
patches:
  - target: {name: service}
    patch: |
      - {op: replace, path: /metadata/name, value: admission}
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/serviceAccountName, value: admission}
      - {op: replace, path: /spec/template/spec/volumes/0/configMap/name, value: admission}
      - {op: replace, path: /spec/template/spec/volumes/1/secret/secretName, value: admission}
      # It reads nothing from Kubernetes.
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
