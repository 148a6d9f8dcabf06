package authz

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/tetratelabs/wazero"
)

const (
	pageBytes = 64 << 10
	// WebAssembly memory never shrinks, so an instance that a large call has grown is not kept.
	maxIdleMemory = 64 << 20
)

// pool holds at most one instance for each processor, however many goroutines call.
type pool struct {
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	running  chan struct{}
	closing  sync.Mutex
	// forgoesCaches is set when memory is tight. The component fills its caches inside whichever
	// call comes next, and that call must not run out of memory because of them.
	forgoesCaches bool

	mu   sync.Mutex
	idle []*instance
}

func newPool(ctx context.Context, module []byte, maxMemory uint64) (*pool, error) {
	pages := uint32(min(maxMemory/pageBytes, 1<<15))
	engine := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithMemoryLimitPages(pages))
	compiled, err := engine.CompileModule(ctx, module)
	if err != nil {
		return nil, errors.Join(err, engine.Close(ctx))
	}
	return &pool{runtime: engine, compiled: compiled, running: make(chan struct{}, runtime.GOMAXPROCS(0)), forgoesCaches: maxMemory < maxIdleMemory}, nil
}

// call runs one export. lower pushes its arguments, and lift reads its result.
func (p *pool) call(ctx context.Context, export int, lower func(*instance), lift func(memory, uint32) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case p.running <- struct{}{}:
		defer func() { <-p.running }()
	case <-ctx.Done():
		return ctx.Err()
	}
	in, err := p.take()
	if err != nil {
		return &Fault{Cause: err}
	}
	// The generated code panics on a trap, a bad argument or a bad result. The instance's state is
	// then unknown, so it is dropped.
	defer func() {
		switch cause := recover().(type) {
		case nil:
			p.release(in)
			return
		case *Mistake:
			err = cause
		case error:
			err = &Fault{Cause: cause}
		default:
			err = &Fault{Cause: fmt.Errorf("%v", cause)}
		}
		in.close()
	}()
	if p.forgoesCaches && !in.forgoesCaches {
		in.forgoCaches()
	}
	lower(in)
	at := in.run(export)
	err = lift(in.memory(), at)
	in.free(export, at)
	return err
}

func (p *pool) take() (*instance, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		in := p.idle[last]
		p.idle[last] = nil
		p.idle = p.idle[:last]
		return in, nil
	}
	p.mu.Unlock()
	return newInstance(p.runtime, p.compiled)
}

func (p *pool) release(in *instance) {
	if len(in.memory()) > maxIdleMemory {
		in.close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, in)
}

func (p *pool) close() error {
	p.closing.Lock()
	defer p.closing.Unlock()
	for range cap(p.running) {
		p.running <- struct{}{}
		defer func() { <-p.running }()
	}
	p.idle = nil
	return p.runtime.Close(context.Background())
}
