package authz_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"os"
	"testing"
	"time"

	authz "celln-authz"
)

type vector struct {
	Name, Evaluator, DecisionRef, Credential string
	Expect                                   struct{ Outcome, Reason string }
	Verify                                   json.RawMessage
	Resolver                                 struct {
		PolicyPresent bool
		PolicyDigest  string
		ToolOrder     []authz.Tool
		PolicyLimits  []authz.ToolLimits
	}
	Issue struct {
		Operation authz.Operation
		Now, Exp  int64
	}
}

type sequence struct {
	Name            string
	RunCap, TurnCap authz.Amount
	Actions         []struct {
		TurnID, ID, Digest, Expect string
		ReserveOutput              int64
	}
}

func TestOurBundle(t *testing.T) {
	runCases(t, "../../fixtures/cases.json.gz", jwks, 30)
	runCases(t, "../../fixtures/extra/cases.json.gz", jwks, 700)
}

func runCases(t *testing.T, file string, jwks []byte, atLeast int) {
	var cases struct {
		Decisions map[string]struct{ Canonical string }
		Vectors   []vector
		Sequences []sequence
	}
	must(0, json.NewDecoder(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(file)))))).Decode(&cases))
	if count := len(cases.Vectors) + len(cases.Sequences); count < atLeast {
		t.Fatalf("%s has only %d cases", file, count)
	}
	verifier := must(component.NewVerifier(ctx, jwks))
	for _, v := range cases.Vectors {
		want := cmp.Or(v.Expect.Reason, "accept")
		if v.Expect.Outcome == "recover" {
			want = "recover"
		}
		// Each vector runs twice, because the second answer may come from the instance's cache.
		for range 2 {
			if got := v.run(verifier, []byte(cases.Decisions[v.DecisionRef].Canonical)); got != want {
				t.Errorf("%s: got %s, want %s", v.Name, got, want)
			}
		}
	}
	for _, s := range cases.Sequences {
		s.run(t)
	}
}

func (v vector) run(verifier *authz.Verifier, decision []byte) string {
	switch v.Evaluator {
	case "verify":
		return verdict(verifier.Verify(ctx, []byte(v.Credential), decision, must(authz.ParseContext(v.Verify))))
	case "resolver":
		live := authz.LivePolicy{Tools: v.Resolver.ToolOrder, PolicyLimits: v.Resolver.PolicyLimits}
		if v.Resolver.PolicyPresent {
			live.PolicyDigest = &v.Resolver.PolicyDigest
		}
		return verdict(0, component.Recheck(ctx, decision, live))
	}
	issue := authz.Issue{KID: "conformance", Operation: v.Issue.Operation, Now: time.Unix(v.Issue.Now, 0)}
	if v.Issue.Exp != 0 {
		issue.ExpiresAt = time.Unix(v.Issue.Exp, 0)
	}
	return verdict(component.Issue(ctx, decision, issue, signingKey()))
}

func (s sequence) run(t *testing.T) {
	var run authz.Amount
	turns := map[string]authz.Amount{}
	digests := map[[2]string]*string{}
	for i, action := range s.Actions {
		pair := [2]string{action.TurnID, action.ID}
		charge, err := component.Reserve(ctx, authz.Reservation{
			RunCap: s.RunCap, TurnCap: s.TurnCap, RunReserved: run, TurnReserved: turns[action.TurnID],
			KnownDigest: digests[pair], Digest: action.Digest, OutputTokens: action.ReserveOutput,
		})
		if err == nil {
			run = charge.Run
			turns[action.TurnID] = charge.Turn
			digests[pair] = &action.Digest
		}
		if got := verdict(charge, err); got != action.Expect {
			t.Errorf("%s, action %d: got %s, want %s", s.Name, i+1, got, action.Expect)
		}
	}
}
