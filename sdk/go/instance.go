package authz

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// instance is one copy of the core module, and the argument side of the canonical ABI.
type instance struct {
	module  api.Module
	linear  api.Memory
	realloc api.Function
	exports [len(exportNames)]api.Function
	// cleanups holds the function that frees each export's result.
	cleanups      [len(exportNames)]api.Function
	arguments     [16]uint64
	scratch       [4]uint64
	forgoesCaches bool
}

func newInstance(engine wazero.Runtime, compiled wazero.CompiledModule) (*instance, error) {
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions()
	module, err := engine.InstantiateModule(context.Background(), compiled, config)
	if err != nil {
		return nil, err
	}
	return &instance{module: module, linear: module.ExportedMemory("memory")}, nil
}

func (in *instance) close() {
	_ = in.module.Close(context.Background()) // The module holds no file that could fail to close.
}

func (in *instance) memory() memory {
	all, _ := in.linear.Read(0, in.linear.Size())
	return all
}

// invoke calls a function of the module. It looks the function up only on first use, because wazero
// gives each lookup a stack of its own.
func (in *instance) invoke(function *api.Function, prefix, name string, stack []uint64) {
	if *function == nil {
		if *function = in.module.ExportedFunction(prefix + name); *function == nil {
			panic(fmt.Errorf("it does not export %s%s", prefix, name))
		}
	}
	if err := (*function).CallWithStack(context.Background(), stack); err != nil {
		panic(err)
	}
}

// run calls an export with the arguments that were pushed, and returns its result's address.
func (in *instance) run(export int) uint32 {
	in.invoke(&in.exports[export], "", exportNames[export], in.arguments[:])
	return uint32(in.arguments[0])
}

func (in *instance) free(export int, result uint32) {
	in.scratch[0] = uint64(result)
	in.invoke(&in.cleanups[export], "cabi_post_", exportNames[export], in.scratch[:])
}

// forgoCaches calls set-caching with false, which cannot fail.
func (in *instance) forgoCaches() {
	export := slices.IndexFunc(exportNames[:], func(name string) bool { return strings.HasSuffix(name, "#set-caching") })
	in.arguments[0] = 0
	in.free(export, in.run(export))
	in.forgoesCaches = true
}

// pushFlat passes arguments directly. Each takes 8 bytes of b.
func (in *instance) pushFlat(b []byte) {
	for i := range len(b) / 8 {
		in.arguments[i] = binary.LittleEndian.Uint64(b[8*i:])
	}
}

// pushPlaced copies arguments that are too many to pass directly into the instance's memory, and
// passes their address.
func (in *instance) pushPlaced(b []byte, align uint32) {
	in.arguments[0] = uint64(in.place(b, align).at)
}

// span is a string or a list in the instance's memory, which the instance frees.
type span struct{ at, length uint32 }

func (s span) put(b []byte, step int) {
	binary.LittleEndian.PutUint32(b, s.at)
	binary.LittleEndian.PutUint32(b[step:], s.length)
}

func (in *instance) allocate(size int, align uint32) (span, []byte) {
	if size > math.MaxInt32 {
		panic(&Mistake{Argument: "a list or string", Expected: Expectation{Bytes: &Bounds{Max: math.MaxInt32}}})
	}
	in.scratch = [4]uint64{0, 0, uint64(align), uint64(size)}
	in.invoke(&in.realloc, "", "cabi_realloc", in.scratch[:])
	placed := span{uint32(in.scratch[0]), uint32(size)}
	return placed, in.memory().slice(placed, 1)
}

func (in *instance) place(b []byte, align uint32) span {
	placed, room := in.allocate(len(b), align)
	copy(room, b)
	return placed
}

func (in *instance) placeString(s string) span {
	// The ABI promises the component valid UTF-8, which a Go string need not be.
	if !utf8.ValidString(s) {
		panic(&Mistake{Argument: "a string", Expected: Expectation{Form: pointer(FormUTF8)}})
	}
	placed, room := in.allocate(len(s), 1)
	copy(room, s)
	return placed
}

// placeList builds the items outside the instance, whose memory may move while they are lowered.
func placeList[T any](in *instance, items []T, size int, align uint32, lower func(*instance, []byte, *T)) span {
	b := make([]byte, size*len(items))
	for i := range items {
		lower(in, b[size*i:], &items[i])
	}
	return span{in.place(b, align).at, uint32(len(items))}
}

func (*instance) lowerBool(b []byte, v *bool) {
	if *v {
		b[0] = 1
	}
}

func (*instance) lowerUint64(b []byte, v *uint64) { binary.LittleEndian.PutUint64(b, *v) }

func (*instance) lowerInt64(b []byte, v *int64) { binary.LittleEndian.PutUint64(b, uint64(*v)) }

func enumTag[T ~string](cases []T, value T) byte {
	tag := slices.Index(cases, value)
	if tag < 0 {
		panic(&Mistake{Argument: fmt.Sprintf("%T", value), Expected: Expectation{Form: pointer(FormKnownName)}, Found: pointer(string(value))})
	}
	return byte(tag)
}

func variantTag(name string, isSet ...bool) byte {
	tag := slices.Index(isSet, true)
	if tag < 0 || slices.Contains(isSet[tag+1:], true) {
		panic(&Mistake{Argument: "the fields set in " + name, Expected: Expectation{Items: &Bounds{Min: 1, Max: 1}}})
	}
	return byte(tag)
}
