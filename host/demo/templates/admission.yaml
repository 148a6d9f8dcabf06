# Admission checks each start and hands it to the executor once. `celln-authz schema admission` describes each setting.
clusterId: local
listen: {admission}
stateDir: state
transportTokenFile: secrets/admission-token
verificationKeysFile: jwks.json
closurePolicyFile: closure-policy.json
executorUrl: http://{executor}
executorTokenFile: secrets/executor-token
