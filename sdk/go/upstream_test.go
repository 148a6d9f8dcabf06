//go:build outside

package authz_test

import (
	"os"
	"testing"
)

// Upstream's data is not in this repository: see CONTRIBUTING.md.
func TestUpstreamsBundleAndTheExtraVectors(t *testing.T) {
	const upstream = "../../../shared/upstream/"
	jwks := must(os.ReadFile(upstream + "celln-authorisation/v1/signing/test-jwks.json"))
	runCases(t, upstream+"celln-authorisation/v1/cases.json.gz", jwks, 30)
	runCases(t, upstream+"extra-vectors.json.gz", jwks, 292)
}
