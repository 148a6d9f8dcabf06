// Breadth is the Go half of `cargo bench-peers library`. Given a file of small and large documents,
// it prints each call's microseconds on both, and their ratio.
package main

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	authz "celln-authz"
)

const rounds = 9

type documents struct {
	Scale                                                                  int
	Objects, Platform, Addresses, Quotas, Hosts                            []string
	JWKS, Namespace, Connection, Start, Turn, Read, Credential, Descriptor string
	Chat, StartBody, TurnBody, ClosurePolicy, Answer, Policy               string
}

type call struct {
	name string
	run  func() error
}

func main() {
	var sizes [2]documents
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[1])), &sizes))
	component := must(authz.Load(context.Background()))
	large := calls(component, sizes[1])
	for i, small := range calls(component, sizes[0]) {
		before, after := micros(small), micros(large[i])
		fmt.Printf("%-48s  %9.1f  %9.1f  %6.1f\n", small.name, before, after, after/before)
	}
}

func calls(c *authz.Component, given documents) []call {
	ctx := context.Background()
	now := time.Unix(1_790_000_000, 0)
	start := []byte(given.Start)
	turn := []byte(given.Turn)
	chat := []byte(given.Chat)
	startBody := []byte(given.StartBody)
	namespace := []byte(given.Namespace)
	connection := []byte(given.Connection)
	secret := func(namespace string) authz.Secret {
		return authz.Secret{Namespace: namespace, Name: "key", UID: "key-uid"}
	}
	cluster := authz.CompleteCluster(asBytes(given.Objects), []authz.Secret{secret("team")})
	request := authz.StartRequest("team", "run", "c", now)
	platform := authz.CompleteCluster(asBytes(given.Platform), nil)
	var requests []authz.Request
	var scopes []authz.Scope
	for i := range 100 * given.Scale {
		team := fmt.Sprint("team-", i)
		platform.Secrets = append(platform.Secrets, secret(team))
		requests = append(requests, authz.StartRequest(team, "run", "c", now))
		scopes = append(scopes, authz.Scope{Labels: &[]authz.Label{{Key: "owner", Value: team}}})
	}

	resolution := must(c.Resolve(ctx, cluster, request))
	decision := resolution.Decision
	saved := authz.Saved{Decision: start, ReadSet: resolution.ReadSet}
	var signed struct{ Policy struct{ Digest string } }
	must(0, json.Unmarshal(start, &signed))
	livePolicy := authz.LivePolicy{PolicyDigest: &signed.Policy.Digest, Tools: resolution.Tools}
	for _, tool := range resolution.Tools {
		livePolicy.PolicyLimits = append(livePolicy.PolicyLimits, tool.Limits)
	}
	keySecret := &authz.KeySecret{UID: "key-uid", HasKey: true}
	live := authz.LiveRoute{Namespace: &namespace, Connection: &connection, Secret: keySecret}
	pin := authz.PinRequest{ConnectionSpecSHA256: decision.Route.ModelConnectionSpecSHA256, SecretName: "key", SecretKey: "OPENAI_API_KEY"}
	rules := authz.BodyRules{Protocol: "openai-chat", Model: "m", TurnTokens: 512, Connection: must(c.CheckRoute(ctx, decision, live))}
	reservation := authz.Reservation{RunCap: decision.Budget.RunCap, TurnCap: decision.Budget.RunCap, OutputTokens: 10}
	descriptor := []byte(given.Descriptor)
	contracts := []string{"celln.scoped-artifacts/v2", "celln.scoped-https/v1"}
	host := authz.Host{Now: now.Unix(), Contracts: contracts, ClosurePolicy: []byte(given.ClosurePolicy), Descriptor: &descriptor}
	verifier := must(c.NewVerifier(ctx, []byte(given.JWKS)))
	expected := authz.ContextAsSigned(authz.OperationStart, "c", now)
	issue := authz.Issue{KID: "k", Operation: authz.OperationStart, Now: now}
	key := ed25519.NewKeyFromSeed(make([]byte, 32))
	unsigned := authz.CredentialRequest{KID: "k", Operation: "execution.start", Audience: authz.OperationStart.Audience(), Now: now.Unix(), JTI: strings.Repeat("j", 32)}
	task := strings.Repeat("Sort them ", 20*given.Scale)
	var outlines [][]byte
	for _, object := range given.Platform {
		if strings.Contains(object, "CellnExecutionPolicy") {
			outlines = append(outlines, must(c.OutlinePolicy(ctx, []byte(object))))
		}
	}
	var openRoute authz.OpenRoute
	for _, host := range given.Hosts {
		openRoute.Denied = append(openRoute.Denied, authz.OriginPattern{Text: host})
	}

	return append([]call{
		{"Canonicalize", func() error { return errorOf(c.Canonicalize(ctx, chat)) }},
		{"RequestDigest", func() error { return errorOf(c.RequestDigest(ctx, "execution.start", "run", nil, task)) }},
		{"CheckDecision", func() error { return errorOf(c.CheckDecision(ctx, start)) }},
		{"CheckKeys", func() error { return errorOf(c.CheckKeys(ctx, []byte(given.JWKS))) }},
		{"Inspect", func() error { return errorOf(c.Inspect(ctx, []byte(given.Credential))) }},
		{"Issue", func() error { return errorOf(c.Issue(ctx, start, issue, key)) }},
		{"SigningInput", func() error { return errorOf(c.SigningInput(ctx, start, unsigned)) }},
		{"Recheck", func() error { return c.Recheck(ctx, start, livePolicy) }},
		{"Reserve", func() error { return errorOf(c.Reserve(ctx, reservation)) }},
		{"PinRoute", func() error { return errorOf(c.PinRoute(ctx, pin, &connection, keySecret)) }},
		{"CheckRoute", func() error { return errorOf(c.CheckRoute(ctx, decision, live)) }},
		{"CheckFollowUp", func() error { return c.CheckFollowUp(ctx, start, turn) }},
		{"CheckModelRequest", func() error { return errorOf(c.CheckModelRequest(ctx, chat, rules)) }},
		{"CheckDestination", func() error {
			return c.CheckDestination(ctx, authz.Destination{Origin: "https://a.example", Addresses: given.Addresses})
		}},
		{"Resolve", func() error { return errorOf(c.Resolve(ctx, cluster, request)) }},
		{"Revalidate", func() error { return c.Revalidate(ctx, saved, saved) }},
		{"AccessDecision", func() error { return errorOf(c.AccessDecision(ctx, start, "execution.read", now.Unix())) }},
		{"SurveyObjects", func() error { return errorOf(c.SurveyObjects(ctx, platform.Objects)) }},
		{"Effective", func() error {
			for rest := scopes; len(rest) > 0; {
				rest = rest[len(must(c.Effective(ctx, platform.Objects, rest, authz.Detail{Sources: true, Removals: true}))):]
			}
			return nil
		}},
		{"CheckPrepared", func() error { return errorOf(c.CheckPrepared(ctx, startBody, "c")) }},
		{"CheckTurn", func() error { return c.CheckTurn(ctx, startBody, []byte(given.TurnBody)) }},
		{"CheckAccess", func() error { return c.CheckAccess(ctx, start, []byte(given.Read)) }},
		{"CheckClosurePolicy", func() error { return c.CheckClosurePolicy(ctx, host.ClosurePolicy) }},
		{"CheckStart", func() error { return errorOf(c.CheckStart(ctx, startBody, host)) }},
		{"CheckWork", func() error { return errorOf(c.CheckWork(ctx, startBody, now.Unix(), nil)) }},
		{"CheckModelAnswer", func() error {
			return errorOf(c.CheckModelAnswer(ctx, []byte(given.Answer), authz.ProtocolOpenaiChat, 10))
		}},
		{"CheckSignature", func() error { return errorOf(c.CheckSignature(ctx, []byte(given.JWKS), []byte(given.Credential))) }},
		{"TakeTurn", func() error { return errorOf(c.TakeTurn(ctx, 10, 1)) }},
		{"OutlinePolicy", func() error { return errorOf(c.OutlinePolicy(ctx, []byte(given.Policy))) }},
		{"RelevantPolicies", func() error { return errorOf(c.RelevantPolicies(ctx, namespace, outlines)) }},
		{"ClassifyOrigins", func() error { return errorOf(c.ClassifyOrigins(ctx, []authz.OpenRoute{openRoute}, nil)) }},
		{"Verify", func() error { return errorOf(verifier.Verify(ctx, []byte(given.Credential), start, expected)) }},
		{"ResolveEach", func() (err error) {
			for _, result := range c.ResolveEach(ctx, platform, requests) {
				err = errors.Join(err, result.Err)
			}
			return err
		}},
	}, quotaCalls(c, given, now.Unix())...)
}

// quotaCalls returns the calls that a gateway makes for a namespace that has 3 quotas, times the scale.
func quotaCalls(c *authz.Component, given documents, now int64) []call {
	ctx := context.Background()
	all := asBytes(given.Quotas)
	var quotas []authz.Quota
	for _, entry := range must(c.ReadQuotas(ctx, all)).Quotas[:3*given.Scale] {
		quotas = append(quotas, entry.Quota)
	}
	size := authz.CallSize{BodyBytes: 1000, OutputTokens: 10}
	worst := must(c.WorstCase(ctx, size, nil, quotas))
	empty := authz.Accounts{Shared: make([]authz.QuotaPool, len(quotas))}
	held := must(c.HoldQuotas(ctx, quotas, empty, worst, now)).Accounts
	labels := [][]authz.Label{{{Key: "owner", Value: "team-0"}}}

	return []call{
		{"ReadQuotas", func() error { return errorOf(c.ReadQuotas(ctx, all)) }},
		{"SelectQuotas", func() error { return errorOf(c.SelectQuotas(ctx, all, labels)) }},
		{"WorstCase", func() error { return errorOf(c.WorstCase(ctx, size, nil, quotas)) }},
		{"HoldQuotas", func() error { return errorOf(c.HoldQuotas(ctx, quotas, empty, worst, now)) }},
		{"PriceUsage", func() error { return errorOf(c.PriceUsage(ctx, worst, nil, authz.Usage{})) }},
		{"SettleQuotas", func() error { return errorOf(c.SettleQuotas(ctx, held, worst, worst, now)) }},
		{"QuotaStates", func() error { return errorOf(c.QuotaStates(ctx, quotas, held, now)) }},
	}
}

// micros returns the median time of a call that succeeds.
func micros(c call) float64 {
	var times [rounds]time.Duration
	for i := range times {
		start := time.Now()
		must(0, c.run())
		times[i] = time.Since(start)
	}
	slices.Sort(times[:])
	return float64(times[rounds/2]) / float64(time.Microsecond)
}

func asBytes(texts []string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

func errorOf[T any](_ T, err error) error { return err }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
