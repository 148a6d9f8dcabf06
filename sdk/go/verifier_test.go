package authz_test

import (
	"bytes"
	"runtime"
	"sync"
	"testing"

	authz "celln-authz"
)

func TestAReloadCountsFromTheVeryNextCall(t *testing.T) {
	keys := bytes.Clone(jwks)
	verifier := must(component.NewVerifier(ctx, keys))
	clear(keys)
	if got := verdict(0, verifier.Reload(ctx, keys)); got != "AUTH_CRED_KEY_UNAVAILABLE" {
		t.Fatal(got)
	}
	must(verifier.Verify(ctx, credential, decision, expected))

	// Other goroutines keep every instance busy, and keep this same credential in its cache.
	var others sync.WaitGroup
	stop := make(chan struct{})
	for range 64 {
		others.Go(func() {
			for {
				if got := verdict(verifier.Verify(ctx, credential, decision, expected)); got != "accept" && got != "AUTH_CRED_KID_UNKNOWN" {
					t.Error(got)
				}
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}
	for range 50 {
		for want, keys := range map[string][]byte{"AUTH_CRED_KID_UNKNOWN": withoutFirstKey(), "accept": jwks} {
			must(0, verifier.Reload(ctx, keys))
			if got := verdict(verifier.Verify(ctx, credential, decision, expected)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
	close(stop)
	others.Wait()
}

// The test measures Go's heap, because wazero keeps an instance's memory there.
func TestMemoryIsFlatOverAMillionCalls(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	small := must(authz.Load(ctx, authz.WithMaxMemory(16<<20)))
	defer small.Close()
	verifier := must(small.NewVerifier(ctx, jwks))
	key := signingKey()
	late := expected
	tooMuch := authz.CompleteCluster([][]byte{make([]byte, 17<<20)}, nil)
	late.Now += 999
	heapAfter := func(rounds int) uint64 {
		for round := range rounds {
			// The traps come first, so that one instance then lives through most of the calls.
			if round < rounds/100 && verdict(small.Resolve(ctx, tooMuch, authz.StartRequest("a", "b", "c", now))) != "fault" {
				t.Fatal("no trap")
			}
			fresh := []byte(must(small.Issue(ctx, decision, authz.Issue{KID: "fixture-key-1", Operation: authz.OperationStart, Now: now}, key)))
			for range 33 {
				must(verifier.Verify(ctx, fresh, decision, expected))
				if verdict(verifier.Verify(ctx, fresh, decision, late)) != "AUTH_TIME_EXPIRED" || verdict(verifier.Verify(ctx, fresh[:99], decision, expected)) != "AUTH_CRED_MALFORMED" {
					t.Fatal("not refused")
				}
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if warm, after := heapAfter(2000), heapAfter(10000); after > warm+2<<20 {
		t.Errorf("the heap grew from %d to %d bytes", warm, after)
	}
}

func TestAContextThatCouldBeReadTwoWaysIsAnError(t *testing.T) {
	const members = `"now":1,"seenAdmissionJti":true`
	if !must(authz.ParseContext([]byte(`{` + members + `,"parent":{"turnId":"a"}}`))).AdmittedBefore {
		t.Error("the replay was lost")
	}
	for _, rest := range []string{`,"seenadmissionjti":false}`, `,"now":2}`, `,"parent":{"turnId":"a","turnId":"b"}}`, `}{}`} {
		if _, err := authz.ParseContext([]byte(`{` + members + rest)); err == nil {
			t.Errorf("%s was read", rest)
		}
	}
}

func TestASmallMemoryLimitNeverFailsAValidCredential(t *testing.T) {
	small := must(authz.Load(ctx, authz.WithMaxMemory(3<<20)))
	defer small.Close()
	verifier := must(small.NewVerifier(ctx, jwks))
	for spaces := range 100 {
		// A decision that is spaced differently is never found among the recent ones.
		if _, err := verifier.Verify(ctx, credential, append(bytes.Repeat([]byte(" "), spaces), decision...), expected); err != nil {
			t.Fatal(err)
		}
	}
}
