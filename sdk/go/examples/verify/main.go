// Verify reads lines of {credential, decision, context} on standard input, as
// `celln-authz verify --batch` does, and prints {outcome, reason?} for each.
//
// It exits 2 if any line was bad, else 1 if any was not accepted.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"

	authz "celln-authz"
)

const maxLineBytes = 4 << 20

type answer struct {
	Outcome string `json:"outcome,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Error   string `json:"error,omitempty"`
	Line    int    `json:"line,omitempty"`
}

func main() {
	jwks := flag.String("jwks", "", "the `file` of public keys to trust")
	flag.Parse()
	if *jwks == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	status, err := run(context.Background(), *jwks)
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		status = 2
	}
	os.Exit(status)
}

func run(ctx context.Context, jwksFile string) (status int, err error) {
	jwks, err := os.ReadFile(jwksFile)
	if err != nil {
		return 0, err
	}
	component, err := authz.Load(ctx)
	if err != nil {
		return 0, err
	}
	defer component.Close()
	verifier, err := component.NewVerifier(ctx, jwks)
	if err != nil {
		return 0, err
	}

	lines := bufio.NewScanner(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	lines.Buffer(make([]byte, 256<<10), maxLineBytes)
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		var refusal *authz.Refusal
		result := answer{Outcome: "accept"}
		switch err := verifyLine(ctx, verifier, line); {
		case errors.As(err, &refusal):
			result = answer{Outcome: "reject", Reason: string(refusal.Reason)}
			status = max(status, 1)
		case errors.Is(err, authz.ErrRecovered):
			result = answer{Outcome: "recover", Reason: authz.AdmissionReplay}
			status = max(status, 1)
		case err != nil:
			result = answer{Error: err.Error(), Line: number}
			status = 2
		}
		if err := out.Encode(result); err != nil {
			return 0, err
		}
	}
	return status, lines.Err()
}

func verifyLine(ctx context.Context, verifier *authz.Verifier, text []byte) error {
	var line struct {
		Credential, Decision *string
		Context              json.RawMessage
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&line); err != nil {
		return err
	}
	if decoder.InputOffset() < int64(len(text)) {
		return errors.New("a line holds one object")
	}
	if line.Credential == nil || line.Decision == nil || line.Context == nil {
		return errors.New("a line needs `credential`, `decision` and `context`")
	}
	expected, err := authz.ParseContext(line.Context)
	if err != nil {
		return err
	}
	_, err = verifier.Verify(ctx, []byte(*line.Credential), []byte(*line.Decision), expected)
	return err
}
