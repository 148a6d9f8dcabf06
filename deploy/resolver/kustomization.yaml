apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, access.yaml]
labels:
  - pairs: {app.kubernetes.io/name: celln-authz-resolver}
    includeSelectors: true
configMapGenerator:
  - {name: resolver, files: [config.yaml]}
patches:
  - target: {name: service}
    patch: |
      - {op: replace, path: /metadata/name, value: resolver}
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/serviceAccountName, value: resolver}
      - {op: replace, path: /spec/template/spec/volumes/0/configMap/name, value: resolver}
      - {op: replace, path: /spec/template/spec/volumes/1/secret/secretName, value: resolver}
