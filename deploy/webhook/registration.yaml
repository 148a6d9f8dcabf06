apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: celln-authz
  annotations:
    # cert-manager fills in `caBundle` from the Certificate named `webhook`. Without cert-manager, set it yourself.
    cert-manager.io/inject-ca-from: celln-authz/webhook
webhooks:
  - name: validate.celln-authz.sympozium.ai
    admissionReviewVersions: [v1]
    sideEffects: None
    # If the webhook is down or slow, the apply goes through. The resolver still judges every run.
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, celln-authz]}
    clientConfig:
      service: {name: webhook, namespace: celln-authz, path: /v1/validate}
    rules:
      - apiGroups: [sympozium.ai]
        apiVersions: [v1alpha1]
        resources: [agentruns, cellnruntimeprofiles, clustercellntools, modelconnections]
        operations: [CREATE, UPDATE]
      # Deleting a policy can widen access. It gets a warning, and is never denied.
      - apiGroups: [sympozium.ai]
        apiVersions: [v1alpha1]
        resources: [cellnexecutionpolicies]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [UPDATE]
