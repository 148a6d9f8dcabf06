// Bench is the Go section of `cargo bench-peers`. Given a key set, and on standard input the lines
// of a batch, it prints the microseconds of ed25519.Verify and the ratios of Verify to it.
package main

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	authz "celln-authz"
)

const callsPerRound = 100

type call struct {
	credential, decision, signed, signature []byte
	expected                                authz.Context
}

func main() {
	ctx := context.Background()
	jwks := must(os.ReadFile(os.Args[1]))
	component := must(authz.Load(ctx))
	verifier := must(component.NewVerifier(ctx, jwks))
	key := must(component.CheckKeys(ctx, jwks))[0].Bytes
	verify := func(c *call) { must(verifier.Verify(ctx, c.credential, c.decision, c.expected)) }

	var bare, fresh, again []float64
	for round := range slices.Chunk(readCalls(), callsPerRound) {
		seconds := timed(round, func(c *call) {
			if !ed25519.Verify(key, c.signed, c.signature) {
				log.Fatal("a signature does not hold")
			}
		})
		bare = append(bare, seconds)
		fresh = append(fresh, timed(round, verify)/seconds)
		again = append(again, timed(round, func(*call) { verify(&round[len(round)-1]) })/seconds)
	}
	fmt.Printf("%10.1f  %5.2f  %5.2f\n", 1e6*median(bare), median(fresh), median(again))
}

func readCalls() (calls []call) {
	for lines := json.NewDecoder(os.Stdin); lines.More(); {
		var line struct {
			Credential, Decision string
			Context              json.RawMessage
		}
		must(0, lines.Decode(&line))
		dot := strings.LastIndexByte(line.Credential, '.')
		calls = append(calls, call{
			credential: []byte(line.Credential),
			decision:   []byte(line.Decision),
			signed:     []byte(line.Credential[:dot]),
			signature:  must(base64.RawURLEncoding.DecodeString(line.Credential[dot+1:])),
			expected:   must(authz.ParseContext(line.Context)),
		})
	}
	return calls
}

// timed returns the mean time of one call, in seconds.
func timed(calls []call, work func(*call)) float64 {
	start := time.Now()
	for i := range calls {
		work(&calls[i])
	}
	return time.Since(start).Seconds() / float64(len(calls))
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
