package authz

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// Audience returns who receives a credential for the operation.
func (o Operation) Audience() string {
	if o == OperationModelInvoke {
		return "sympozium-model-gateway"
	}
	return "celln-execution"
}

// NewContext returns the context for an endpoint that knows, from its own records, which run it is
// acting on. If that start or turn was admitted before, also set AdmittedBefore.
func NewContext(operation Operation, clusterID string, now time.Time, run ExpectedRun) Context {
	expected := ContextAsSigned(operation, clusterID, now)
	expected.Binding = Binding{Expected: &run}
	return expected
}

// ContextAsSigned takes the run, request and route from the signed decision. The caller must then
// compare the permit's decision with its own records and the live route, as a model gateway does.
func ContextAsSigned(operation Operation, clusterID string, now time.Time) Context {
	return Context{
		Now:               now.Unix(),
		ExpectedAudience:  operation.Audience(),
		ExpectedOperation: string(operation),
		ClusterID:         clusterID,
		Binding:           Binding{AsSigned: true},
	}
}

// ExpectedRun returns the run that a decision names. Call it only on a decision that the receiver
// stored or verified earlier: the decision that came with the credential would only be compared
// with itself.
func (d Decision) ExpectedRun() ExpectedRun {
	return ExpectedRun{
		Namespace:     d.Run.Namespace,
		NamespaceUID:  d.Run.NamespaceUID,
		RunUID:        d.Run.UID,
		RunSpecSHA256: d.Run.SpecSHA256,
		BudgetID:      d.Budget.BudgetID,
		Parent:        d.Parent,
		RequestDigest: d.RequestDigest,
		Route:         &d.Route,
	}
}

// ParseContext reads a context as the contract's vectors and `celln-authz context` write it. An
// unknown or repeated member is an error, and so is a missing seenAdmissionJti, which would let a
// replay through.
func ParseContext(text []byte) (Context, error) {
	var wire struct {
		Now                                            *int64
		ExpectedAudience, ExpectedOperation, ClusterID string
		SeenAdmissionJTI                               *bool
		ExpectedRun
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&wire); err != nil {
		return Context{}, err
	}
	if !json.Valid(text) || repeatsAName(json.NewDecoder(bytes.NewReader(text))) {
		return Context{}, errors.New("a context is one object, which names each member once")
	}
	if wire.Now == nil || wire.SeenAdmissionJTI == nil {
		return Context{}, errors.New("a context needs `now` and `seenAdmissionJti`")
	}
	return Context{
		Now:               *wire.Now,
		ExpectedAudience:  wire.ExpectedAudience,
		ExpectedOperation: wire.ExpectedOperation,
		ClusterID:         wire.ClusterID,
		Binding:           Binding{Expected: &wire.ExpectedRun},
		AdmittedBefore:    *wire.SeenAdmissionJTI,
	}, nil
}

// repeatsAName reads one valid JSON value, and reports whether an object in it repeats a name. It
// ignores case, because encoding/json keeps only the last of names that differ only in case.
func repeatsAName(decoder *json.Decoder) bool {
	opening, _ := decoder.Token()
	if _, isCollection := opening.(json.Delim); !isCollection {
		return false
	}
	var names []string
	for decoder.More() {
		if opening == json.Delim('{') {
			token, _ := decoder.Token()
			name, _ := token.(string)
			if slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) }) {
				return true
			}
			names = append(names, name)
		}
		if repeatsAName(decoder) {
			return true
		}
	}
	_, _ = decoder.Token()
	return false
}
