# The model gateway checks and charges every model call. `celln-authz schema gateway` describes each setting.
clusterId: local
listen: {gateway}
stateDir: state
objectsDir: objects
verificationKeysFile: jwks.json
registrationTokenFile: secrets/gateway-token
quotasFile: quotas.json
# A provider at a private address is refused unless it is listed here.
privateOrigins: ["http://{provider}"]
