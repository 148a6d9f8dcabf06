// Package authz verifies Celln credentials and resolves Sympozium policies with the one WebAssembly
// component that every boundary runs. It holds no rule itself, and needs no cgo.
//
// [Load] a [Component] once, and share it between all goroutines. Only an accept has a nil error.
// Any other error is one of these, for [errors.As] or [errors.Is]:
//
//   - [*Refusal], or [*Denial] from a resolver: the contract says no, with its [Reason].
//   - [ErrRecovered]: this was granted before. Return the earlier result and run nothing.
//   - [*Incomplete]: a resolver needs more of the cluster.
//   - [*Mistake]: the call broke the interface's terms.
//   - [*Fault], or the context's error: there is no verdict. Never report it as a refusal.
//
// A context can end a call's wait for an instance, but not a call that is running: a busy machine
// must not change a verdict. The interface's input limits and a memory cap bound each call.
package authz

import (
	"context"
	"crypto/sha256"
	_ "embed" // The go:embed directive needs this import.
	"fmt"
	"slices"
)

// These are the largest sizes of each document. Code that reads one from a stream can stop one byte
// past its limit.
const (
	MaxCredentialBytes = 32768
	MaxDocumentBytes   = 262144
	MaxKeySetBytes     = 65536
)

//go:embed component.wasm
var bundled []byte

// Component is the compiled component and its pool of warm instances.
type Component struct {
	wasm    []byte
	digest  string
	pool    *pool
	dialect Dialect
}

// Option changes what [Load] loads.
type Option func(*settings)

type settings struct {
	wasm      []byte
	isPinned  bool
	pins      []string
	maxMemory uint64
	dialect   Dialect
}

// WithBytes loads this component in place of the one in this module.
func WithBytes(wasm []byte) Option {
	return func(s *settings) { s.wasm = slices.Clone(wasm) }
}

// WithPins refuses a component that has none of these digests, each "sha256:" and 64 hex digits.
// Give two during a rollout. Giving none refuses every component.
func WithPins(digests ...string) Option {
	return func(s *settings) {
		s.isPinned = true
		s.pins = append(s.pins, digests...)
	}
}

// WithMaxMemory sets the most memory of one instance. The default, 2 GiB, covers the largest
// cluster; a service that only verifies is safe with 64 MiB.
func WithMaxMemory(bytes uint64) Option {
	return func(s *settings) { s.maxMemory = bytes }
}

// WithDialect chooses the rules for resolving and admitting. The default is [DialectContractV1].
func WithDialect(dialect Dialect) Option {
	return func(s *settings) { s.dialect = dialect }
}

// Load checks and compiles the component. It fails if the component imports anything, or if its
// interface is not the one that this module was generated from.
func Load(ctx context.Context, options ...Option) (*Component, error) {
	s := settings{wasm: bundled, maxMemory: 2 << 30, dialect: DialectContractV1}
	for _, option := range options {
		option(&s)
	}
	if !slices.Contains(dialectCases[:], s.dialect) {
		return nil, fmt.Errorf("authz: the dialect is %q, but must be one of %q", s.dialect, dialectCases)
	}
	c := &Component{wasm: s.wasm, dialect: s.dialect, digest: fmt.Sprintf("sha256:%x", sha256.Sum256(s.wasm))}
	if s.isPinned && !slices.Contains(s.pins, c.digest) {
		return nil, fmt.Errorf("%w: it is %s, and the pins are %q", ErrNotPinned, c.digest, s.pins)
	}
	if err := c.start(ctx, s.maxMemory); err != nil {
		return nil, fmt.Errorf("authz: cannot load the component: %w", err)
	}
	return c, nil
}

func (c *Component) start(ctx context.Context, maxMemory uint64) error {
	module, err := coreModule(c.wasm)
	if err != nil {
		return err
	}
	if c.pool, err = newPool(ctx, module, maxMemory); err != nil {
		return err
	}
	digest, err := c.interfaceDigest(ctx)
	if err == nil && digest != generatedFrom {
		err = fmt.Errorf("its interface is %q, and this module speaks %q", digest, generatedFrom)
	}
	if err != nil {
		_ = c.Close() // The first error is the one to report.
	}
	return err
}

// SHA256 returns "sha256:" and the hex digest of [Component.Bytes].
func (c *Component) SHA256() string { return c.digest }

// Bytes returns a copy of the whole .wasm file.
func (c *Component) Bytes() []byte { return slices.Clone(c.wasm) }

// Close waits for the calls that are running, and frees the component. Later calls are faults.
func (c *Component) Close() error { return c.pool.close() }

// clip cuts a document to one byte past the limit, which is enough for the component to refuse its
// size.
func clip(document []byte, limit int) []byte {
	return document[:min(len(document), limit+1)]
}
