listen: ":8443"
tlsCertificateFile: ../secrets/tls.crt
tlsKeyFile: ../secrets/tls.key
# Sympozium 0.12's policies have no `routes`, and need `sympozium-0.12` here.
dialect: contract-v1
# With `warn`, nothing is denied.
mode: enforce
