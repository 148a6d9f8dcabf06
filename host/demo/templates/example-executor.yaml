# A stand-in for Celln. It runs no guest code, and sends each task to the gateway as one model call.
listen: {executor}
stateDir: state
transportTokenFile: secrets/executor-token
closuresDir: closures
gatewayUrl: http://{gateway}
