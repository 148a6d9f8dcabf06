# The resolver turns a run and its policies into a signed decision. `celln-authz schema resolver` describes each setting.
clusterId: local
listen: {resolver}
stateDir: state
objectsDir: objects
transportTokenFile: secrets/resolver-token
signingKeyFile: secrets/signing-key.pem
kid: key-1
gatewayUrl: http://{gateway}
gatewayTokenFile: secrets/gateway-token
