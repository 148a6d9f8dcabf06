package authz_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	authz "celln-authz"
)

func Example() {
	ctx := context.Background()
	jwks, _ := os.ReadFile("testdata/jwks.json")
	credential, _ := os.ReadFile("testdata/credential.jws")
	decision, _ := os.ReadFile("testdata/decision.json")

	// Load the component and the keys once, at start-up.
	component, err := authz.Load(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer component.Close()
	verifier, err := component.NewVerifier(ctx, jwks)
	if err != nil {
		log.Fatal(err)
	}

	// Verify each request. A real receiver takes the run from its own records.
	stored, _ := component.CheckDecision(ctx, decision)
	for _, now := range []int64{1790000010, 1790000100} {
		expected := authz.NewContext(authz.OperationStart, "example-cluster", time.Unix(now, 0), stored.ExpectedRun())
		permit, err := verifier.Verify(ctx, credential, decision, expected)
		var refusal *authz.Refusal
		switch {
		case errors.As(err, &refusal):
			fmt.Println(refusal)
		case err != nil:
			log.Fatal(err) // The call was granted before, or there is no verdict.
		default:
			fmt.Println("admitted", permit.Decision.Run.Name)
		}
	}
	// Output:
	// admitted triage
	// AUTH_TIME_EXPIRED: check expiry at "/now": found "1790000100", expected at most 1790000064
}

func ExampleComponent_Issue() {
	ctx := context.Background()
	decision, _ := os.ReadFile("testdata/decision.json")
	_, key, _ := ed25519.GenerateKey(rand.Reader)

	issue := authz.Issue{KID: "2026-q4", Operation: authz.OperationModelInvoke, Now: time.Unix(1790000000, 0)}
	credential, err := component.Issue(ctx, decision, issue, key)
	if err != nil {
		log.Fatal(err)
	}
	shown, _ := component.Inspect(ctx, []byte(credential))
	fmt.Println(shown.Header, strings.Contains(shown.Claims, `"aud":"sympozium-model-gateway"`))
	// Output: {"alg":"EdDSA","kid":"2026-q4","typ":"celln-authorisation+jws"} true
}

func ExampleComponent_Resolve() {
	ctx := context.Background()
	request := authz.StartRequest("support", "triage", "example-cluster", time.Now())

	// Nothing has been read yet, so the answer is what to read.
	var cluster authz.Cluster
	_, err := component.Resolve(ctx, cluster, request)
	var incomplete *authz.Incomplete
	if errors.As(err, &incomplete) {
		for _, need := range incomplete.Needs {
			// Append what the read finds to cluster.Objects. Here it finds nothing.
			cluster.Searched = append(cluster.Searched, need.Lookup)
		}
	}

	_, err = component.Resolve(ctx, cluster, request)
	var denial *authz.Denial
	if errors.As(err, &denial) {
		fmt.Println(denial.Reason, denial.Findings[0].Code, denial.Findings[1].Code)
	}
	// Output: AUTH_POLICY_WITHDRAWN namespace-missing run-missing
}

func ExampleComponent_Canonicalize() {
	canonical, err := component.Canonicalize(context.Background(), []byte(`{"runUid": "run", "namespaceUid": "ns", "clusterId": "c"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(canonical.Text)
	fmt.Println(canonical.Digest)
	// Output:
	// {"clusterId":"c","namespaceUid":"ns","runUid":"run"}
	// sha256:8c68183f605bf0747f19f4310dc384f77f6cccc86b625210e06d0a7747d746d8
}
