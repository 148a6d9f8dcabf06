// Harness lets the Rust tests compare this module's answers with their own. Each value on standard
// input is a call of Resolve or Issue, and each line of output is its result.
package main

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	authz "celln-authz"
)

type call struct {
	Dialect authz.Dialect
	Objects []string
	Secrets []authz.Secret
	Request *authz.Request

	Decision, KID string
	Operation     authz.Operation
	Now           int64
	Seed          [ed25519.SeedSize]byte
}

func main() {
	ctx := context.Background()
	components := map[authz.Dialect]*authz.Component{}
	in := json.NewDecoder(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	for {
		next := call{Dialect: authz.DialectContractV1}
		if err := in.Decode(&next); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if components[next.Dialect] == nil {
			component, err := authz.Load(ctx, authz.WithDialect(next.Dialect))
			if err != nil {
				log.Fatal(err)
			}
			components[next.Dialect] = component
		}
		result, err := next.run(ctx, components[next.Dialect])
		if err != nil {
			result = err
		}
		if err := out.Encode(result); err != nil {
			log.Fatal(err)
		}
	}
}

func (c call) run(ctx context.Context, component *authz.Component) (any, error) {
	if c.Request == nil {
		issue := authz.Issue{KID: c.KID, Operation: c.Operation, Now: time.Unix(c.Now, 0)}
		return component.Issue(ctx, []byte(c.Decision), issue, ed25519.NewKeyFromSeed(c.Seed[:]))
	}
	var objects [][]byte
	for _, object := range c.Objects {
		objects = append(objects, []byte(object))
	}
	return component.Resolve(ctx, authz.CompleteCluster(objects, c.Secrets), *c.Request)
}
