package authz_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	authz "celln-authz"
)

func TestItIsTheRustLibrarysComponent(t *testing.T) {
	if !bytes.Equal(component.Bytes(), must(os.ReadFile("../../host/library/component.wasm"))) {
		t.Error("the two copies differ")
	}
}

func TestOnlyAPinnedDigestLoads(t *testing.T) {
	other := "sha256:" + strings.Repeat("0", 64)
	must(0, must(authz.Load(ctx, authz.WithPins(other, component.SHA256()))).Close())
	for _, pins := range [][]string{{other}, {""}, nil} {
		if _, err := authz.Load(ctx, authz.WithPins(pins...)); !errors.Is(err, authz.ErrNotPinned) {
			t.Errorf("pins %q: %v", pins, err)
		}
	}
}

func TestOtherBytesFailAtLoad(t *testing.T) {
	wasm := component.Bytes()
	interfaceDigest := regexp.MustCompile(`sha256:[0-9a-f]{64}`).Find(wasm)
	const empty = "\x00asm\x0d\x00\x01\x00"
	for cause, other := range map[string][]byte{
		"its interface is":  bytes.Replace(wasm, interfaceDigest, []byte("sha256:"+strings.Repeat("0", 64)), 1),
		"does not export":   bytes.ReplaceAll(wasm, []byte("rules@0.1.0"), []byte("rules@0.2.0")),
		"has an import":     slices.Concat(wasm, []byte("\x0a\x01\x00")),
		"cut short":         wasm[:len(wasm)/2],
		"exactly one core":  []byte(empty),
		"not a WebAssembly": []byte("\x00asm\x01\x00\x00\x00"),
		"cannot load":       []byte(empty + "\x01\x08\x00asm\x01\x00\x00\x00"),
	} {
		if _, err := authz.Load(ctx, authz.WithBytes(other)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func denseJSON() []byte { return []byte("[" + strings.Repeat("0,", 131000) + "0]") }

func TestATrapIsAFaultAndTheNextCallWorks(t *testing.T) {
	small := must(authz.Load(ctx, authz.WithMaxMemory(4<<20)))
	verifier := must(small.NewVerifier(ctx, jwks))
	huge := make([]byte, 16<<20)
	got := []string{
		verdict(small.Canonicalize(ctx, denseJSON())),
		verdict(verifier.Verify(ctx, credential, decision, expected)),
		verdict(verifier.Verify(ctx, huge, huge, expected)),
		verdict(0, small.Close()),
		verdict(verifier.Verify(ctx, credential, decision, expected)),
	}
	if want := []string{"fault", "accept", "AUTH_CRED_SIZE_EXCEEDED", "accept", "fault"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestValuesThatTheInterfaceCannotHoldAreMistakes(t *testing.T) {
	verifier := must(component.NewVerifier(ctx, jwks))
	notUTF8 := expected
	unbound := expected
	twice := expected
	notUTF8.ClusterID = "\xff"
	unbound.Binding = authz.Binding{}
	twice.Binding.AsSigned = true
	removal := authz.StartRequest("a", "b", "c", now)
	removal.Removals = []authz.ObjectKey{{Kind: "Pod"}}
	ecdsaKey := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	for i, got := range []string{
		verdict(verifier.Verify(ctx, credential, decision, notUTF8)),
		verdict(verifier.Verify(ctx, credential, decision, unbound)),
		verdict(verifier.Verify(ctx, credential, decision, twice)),
		verdict(component.Resolve(ctx, authz.Cluster{}, removal)),
		verdict(component.Resolve(ctx, authz.CompleteCluster([][]byte{make([]byte, 40<<20)}, nil), authz.StartRequest("a", "b", "c", now))),
		verdict(component.Issue(ctx, decision, authz.Issue{KID: "k", Operation: authz.OperationStart, Now: now}, ecdsaKey)),
	} {
		if got != "error" {
			t.Errorf("call %d: %s", i, got)
		}
	}
	must(verifier.Verify(ctx, credential, decision, expected))
}

func TestAContextThatIsDoneGetsNoVerdict(t *testing.T) {
	done, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := must(component.NewVerifier(ctx, jwks)).Verify(done, credential, decision, expected); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestARequestsDigestIsTheContracts(t *testing.T) {
	const want = "sha256:2b77f21bf3700b56c497d4dc41b2c1d620408c8bc13ae68701fc614da0e223e2"
	if got := must(component.RequestDigest(ctx, "execution.start", "run-uid-1", nil, "harness-task")); got != want {
		t.Error(got)
	}
	turn := "t"
	got := must(component.RequestDigest(ctx, "execution.turn", "r", &authz.Parent{Incarnation: "i", TurnID: &turn}, "p"))
	text := `{"apiVersion":"celln.sympozium.ai/execution-request-v1","operation":"execution.turn","runUid":"r","parentIncarnation":"i","turnId":"t","payload":"p"}`
	if got != must(component.Canonicalize(ctx, []byte(text))).Digest {
		t.Error(got)
	}
}

func TestEveryRequestIsAnsweredInOrder(t *testing.T) {
	requests := slices.Repeat([]authz.Request{authz.StartRequest("a", "b", "c", now)}, 5000)
	requests[4999].Run = "last"
	results := component.ResolveEach(ctx, authz.CompleteCluster(nil, nil), requests)
	var denial *authz.Denial
	if len(results) != 5000 || !errors.As(results[4999].Err, &denial) || denial.Findings[0].At.Object.Name != "last" {
		t.Errorf("%d results", len(results))
	}
}

func TestRequestsThatTogetherPassTheLimitsAreEachAnswered(t *testing.T) {
	request := authz.StartRequest("a", "b", "c", now)
	namespace := `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}`
	request.Replacements = [][]byte{[]byte(namespace + strings.Repeat(" ", 1<<20))}
	requests := slices.Repeat([]authz.Request{request}, 34)
	requests[0].Replacements = slices.Repeat(request.Replacements, 33)
	for i, result := range component.ResolveEach(ctx, authz.CompleteCluster(nil, nil), requests) {
		var denial *authz.Denial
		if errors.As(result.Err, &denial) != (i > 0) {
			t.Errorf("request %d: %v", i, result.Err)
		}
	}
}

func TestAnAnswerMayBeLargerThanARequest(t *testing.T) {
	answer := `{"type":"message","role":"assistant","content":["` + strings.Repeat("a", 1<<20) + `"]}`
	judged := must(component.CheckModelAnswer(ctx, []byte(answer), authz.ProtocolAnthropicMessages, 10))
	if judged.Verdict != authz.AnswerVerdictAccepted {
		t.Error(judged)
	}
}
