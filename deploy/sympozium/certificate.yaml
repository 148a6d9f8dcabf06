# The front's certificate, from cert-manager. The controller is told to trust this very certificate,
# so it lasts ten years: a renewal would have to be added to the controller's trust too.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: celln-authz-front
  namespace: sympozium-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: celln-authz-front
  namespace: sympozium-system
spec:
  secretName: celln-authz-front-tls
  commonName: celln-authz-front
  dnsNames: [celln-authz-front.sympozium-system.svc]
  duration: 87600h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: celln-authz-front}
