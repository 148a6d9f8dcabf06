package authz

import (
	"bytes"
	"context"
	"sync/atomic"
)

// Verifier is a component and the keys that it trusts. All goroutines can share one.
type Verifier struct {
	component *Component
	jwks      atomic.Pointer[[]byte]
}

// NewVerifier returns a verifier that trusts the keys of this public key set (JWKS), and no others.
func (c *Component) NewVerifier(ctx context.Context, jwks []byte) (*Verifier, error) {
	v := &Verifier{component: c}
	if err := v.Reload(ctx, jwks); err != nil {
		return nil, err
	}
	return v, nil
}

// Verify verifies a credential and the JSON text of the decision that came with it.
func (v *Verifier) Verify(ctx context.Context, credential, decision []byte, expected Context) (Permit, error) {
	return v.component.verify(ctx, *v.jwks.Load(), credential, decision, expected)
}

// Reload replaces the trusted keys for every call that starts after it returns. A bad set is
// refused, and the old keys stay in force.
//
// To rotate, keep the old key in the set until 5 seconds after its last credential expires.
func (v *Verifier) Reload(ctx context.Context, jwks []byte) error {
	jwks = bytes.Clone(clip(jwks, MaxKeySetBytes))
	if _, err := v.component.CheckKeys(ctx, jwks); err != nil {
		return err
	}
	v.jwks.Store(&jwks)
	return nil
}
