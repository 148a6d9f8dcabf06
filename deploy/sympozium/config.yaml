# This must be the chart's `celln.mediation.clusterId`.
clusterId: my-cluster
dialect: sympozium-0.12
listen: ":8443"
tlsCertificateFile: ../tls/tls.crt
tlsKeyFile: ../tls/tls.key
databaseUrlFile: ../database/database-url
verificationKeysFile: ../trust/jwks.json
# The controller, the front and Celln all use the one token that Sympozium made.
transportTokenFile: ../token/receiver-token
cellnUrl: https://celln-scoped-receiver.celln-system.svc:9443
cellnTokenFile: ../token/receiver-token
cellnCaFile: ../trust/ca.crt
