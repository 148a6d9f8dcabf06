package authz

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"time"
)

// Issue says which credential to issue for a decision.
type Issue struct {
	// KID is the ID under which verifiers know the signing key.
	KID string
	// Operation is the decision's own operation, or [OperationModelInvoke] for a start or turn that
	// has a model.
	Operation Operation
	Now       time.Time
	// ExpiresAt is when the credential expires. The zero time means the latest that the contract
	// allows.
	ExpiresAt time.Time
	// JTI is the credential's ID. If it is empty, a random ID is used.
	JTI string
}

// Issue checks a decision and signs a credential for it. The key, which must be an Ed25519 one,
// never enters the component.
func (c *Component) Issue(ctx context.Context, decision []byte, issue Issue, key crypto.Signer) (string, error) {
	if _, ok := key.Public().(ed25519.PublicKey); !ok {
		found := fmt.Sprintf("%T", key.Public())
		return "", &Mistake{Argument: "key", Expected: Expectation{OneOf: &[]string{"ed25519.PublicKey"}}, Found: &found}
	}
	request := CredentialRequest{
		KID:       issue.KID,
		Operation: string(issue.Operation),
		Audience:  issue.Operation.Audience(),
		Now:       issue.Now.Unix(),
		JTI:       issue.JTI,
	}
	if !issue.ExpiresAt.IsZero() {
		request.ExpiresAt = pointer(issue.ExpiresAt.Unix())
	}
	if issue.JTI == "" {
		var random [24]byte
		rand.Read(random[:]) // rand.Read never returns an error.
		request.JTI = base64.RawURLEncoding.EncodeToString(random[:])
	}
	text, err := c.SigningInput(ctx, decision, request)
	if err != nil {
		return "", err
	}
	signature, err := key.Sign(rand.Reader, []byte(text), crypto.Hash(0))
	if err != nil {
		return "", &Fault{Cause: err}
	}
	return text + "." + base64.RawURLEncoding.EncodeToString(signature), nil
}
