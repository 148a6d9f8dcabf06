package authz

import (
	"errors"
	"fmt"
)

// ErrRecovered means that this was granted before, which the contract calls
// [AdmissionReplay] for a verifier. Return the earlier result and run nothing.
var ErrRecovered = errors.New("authz: granted before; return the earlier result and run nothing")

// AdmissionReplay is the contract's code for [ErrRecovered] from a verifier.
const AdmissionReplay = "AUTH_ADMISSION_REPLAY"

// ErrNotPinned is why [Load] refuses a component under [WithPins].
var ErrNotPinned = errors.New("authz: the component is not pinned")

// Fault means that the host failed, as with a trap or an error from a signer. It is no verdict, and
// the next call starts afresh.
type Fault struct{ Cause error }

func (f *Fault) Error() string { return "authz: fault: " + f.Cause.Error() }

func (f *Fault) Unwrap() error { return f.Cause }

// Incomplete means that a resolver has no verdict yet. Make these reads, add each to
// [Cluster.Searched] and what it found to the cluster, and ask again.
type Incomplete struct{ Needs []Need }

func (i *Incomplete) Error() string {
	return fmt.Sprintf("authz: %d more reads of the cluster are needed", len(i.Needs))
}

// Error names the check and both values. It holds no secret and is safe to log.
func (r *Refusal) Error() string {
	return fmt.Sprintf("%s: check %s%s", r.Reason, r.Check, describe(r.Path, r.Found, r.Expected))
}

// Error gives the reason and the blocker that caused it.
func (d *Denial) Error() string {
	if len(d.Findings) == 0 {
		return string(d.Reason)
	}
	first := d.Findings[0]
	return fmt.Sprintf("%s: %s in %s %q%s (1 of %d)", d.Reason, first.Code, first.At.Object.Kind,
		first.At.Object.Name, describe(first.At.Path, first.Found, first.Expected), len(d.Findings))
}

func (m *Mistake) Error() string {
	index := ""
	if m.Index != nil {
		index = fmt.Sprintf("[%d]", *m.Index)
	}
	return fmt.Sprintf("authz: mistake in %s%s%s", m.Argument, index, describe(m.Path, m.Found, m.Expected))
}

// String describes the expectation in words that can follow "expected".
func (e Expectation) String() string {
	switch {
	case e.OneOf != nil:
		return fmt.Sprintf("one of %q", *e.OneOf)
	case e.OtherThan != nil:
		return fmt.Sprintf("anything but %q", *e.OtherThan)
	case e.Between != nil:
		return e.Between.String()
	case e.AtLeast != nil:
		return fmt.Sprint("at least ", *e.AtLeast)
	case e.AtMost != nil:
		return fmt.Sprint("at most ", *e.AtMost)
	case e.Bytes != nil:
		return e.Bytes.String() + " bytes"
	case e.Characters != nil:
		return e.Characters.String() + " characters"
	case e.Items != nil:
		return e.Items.String() + " items"
	case e.Form != nil:
		return string(*e.Form)
	}
	return "nothing"
}

func (b Bounds) String() string { return fmt.Sprintf("%d to %d", b.Min, b.Max) }

func describe(path string, found *string, expected Expectation) (text string) {
	if path != "" {
		text = fmt.Sprintf(" at %q", path)
	}
	if found != nil {
		return fmt.Sprintf("%s: found %q, expected %s", text, *found, expected)
	}
	return fmt.Sprintf("%s: expected %s", text, expected)
}

func (f Failure) asError() error {
	switch {
	case f.Refused != nil:
		return f.Refused
	case f.Mistake != nil:
		return f.Mistake
	}
	return ErrRecovered
}

func (m Mistake) asError() error { return &m }
