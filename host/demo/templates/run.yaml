# Where `celln-authz run` finds the services. `celln-authz schema run` describes each setting.
resolverUrl: http://{resolver}
resolverTokenFile: secrets/resolver-token
admissionUrl: http://{admission}
admissionTokenFile: secrets/admission-token
gatewayUrl: http://{gateway}
gatewayTokenFile: secrets/gateway-token
