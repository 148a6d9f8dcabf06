apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, access.yaml]
labels:
  - pairs: {app.kubernetes.io/name: celln-authz-gateway}
    includeSelectors: true
configMapGenerator:
  - {name: gateway, files: [config.yaml]}
patches:
  - target: {name: service}
    patch: |
      - {op: replace, path: /metadata/name, value: gateway}
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/serviceAccountName, value: gateway}
      - {op: replace, path: /spec/template/spec/volumes/0/configMap/name, value: gateway}
      - {op: replace, path: /spec/template/spec/volumes/1/secret/secretName, value: gateway}
