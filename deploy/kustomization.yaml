# The three services and the webhook. docs/deploying.md lists the Secrets to create and the settings to change.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: celln-authz
resources:
  - namespace.yaml
  - resolver
  - admission
  - gateway
  - webhook
  - network.yaml
images:
  # Set `newName` to where you have pushed the image that the Containerfile builds.
  - name: celln-authz
    newTag: 0.2.0
