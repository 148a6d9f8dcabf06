# A stand-in for a model provider. It gives every question the same answer.
listen: {provider}
