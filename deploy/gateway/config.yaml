clusterId: my-cluster
listen: ":8443"
tlsCertificateFile: ../secrets/tls.crt
tlsKeyFile: ../secrets/tls.key
databaseUrlFile: ../secrets/database-url
registrationTokenFile: ../secrets/token
verificationKeysFile: ../secrets/jwks.json
readinessNamespaces: [my-team]
