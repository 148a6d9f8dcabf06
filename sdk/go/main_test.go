package authz_test

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"time"

	authz "celln-authz"
)

var (
	ctx        = context.Background()
	component  = must(authz.Load(ctx))
	jwks       = must(os.ReadFile("testdata/jwks.json"))
	credential = must(os.ReadFile("testdata/credential.jws"))
	decision   = must(os.ReadFile("testdata/decision.json"))
	now        = time.Unix(1790000000, 0)
	// expected is a context in which the credential is accepted.
	expected = authz.NewContext(authz.OperationStart, "example-cluster", now, must(component.CheckDecision(ctx, decision)).ExpectedRun())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func signingKey() ed25519.PrivateKey {
	var set struct{ Keys []struct{ SeedHex string } }
	must(0, json.Unmarshal(must(os.ReadFile("../../fixtures/signing/test-private-keys.json")), &set))
	return ed25519.NewKeyFromSeed(must(hex.DecodeString(set.Keys[0].SeedHex)))
}

func withoutFirstKey() []byte {
	var set map[string][]json.RawMessage
	must(0, json.Unmarshal(jwks, &set))
	set["keys"] = set["keys"][1:]
	return must(json.Marshal(set))
}

// verdict names the result of a call in the words that the conformance bundle uses for a ledger
// action.
func verdict[T any](_ T, err error) string {
	var (
		refusal *authz.Refusal
		mistake *authz.Mistake
		fault   *authz.Fault
	)
	switch {
	case err == nil:
		return "accept"
	case errors.As(err, &refusal):
		return string(refusal.Reason)
	case errors.Is(err, authz.ErrRecovered):
		return "recover"
	case errors.As(err, &mistake):
		return "error"
	case errors.As(err, &fault):
		return "fault"
	}
	return err.Error()
}
