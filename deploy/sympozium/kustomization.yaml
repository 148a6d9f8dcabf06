# Admission in front of the Celln of a Sympozium 0.12 install. docs/upstream.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [front.yaml, network.yaml]
configMapGenerator:
  - {name: celln-authz-front, namespace: sympozium-system, files: [config.yaml]}
images:
  # Set `newName` to where you have pushed the image that the Containerfile builds.
  - name: celln-authz
    newTag: 0.2.0
