package authz

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// memory is an instance's memory, and the result side of the canonical ABI. A read out of bounds
// panics, and the call becomes a fault.
type memory []byte

var errBadTag = errors.New("a result has an unknown tag")

func (m memory) slice(s span, itemSize uint32) []byte {
	end := uint64(s.at) + uint64(s.length)*uint64(itemSize)
	return m[:len(m):len(m)][s.at:end]
}

func (m memory) liftSpan(at uint32) span { return span{m.liftUint32(at), m.liftUint32(at + 4)} }

func (m memory) liftBool(at uint32) bool { return m[at] != 0 }

func (m memory) liftUint32(at uint32) uint32 { return binary.LittleEndian.Uint32(m[at:]) }

func (m memory) liftUint64(at uint32) uint64 { return binary.LittleEndian.Uint64(m[at:]) }

func (m memory) liftInt64(at uint32) int64 { return int64(m.liftUint64(at)) }

func (m memory) liftString(at uint32) string { return string(m.slice(m.liftSpan(at), 1)) }

func (m memory) liftBytes(at uint32) []byte { return bytes.Clone(m.slice(m.liftSpan(at), 1)) }

func liftList[T any](m memory, at, itemSize uint32, lift func(memory, uint32) T) []T {
	list := m.liftSpan(at)
	items := make([]T, len(m.slice(list, itemSize))/int(itemSize))
	for i := range items {
		items[i] = lift(m, list.at+uint32(i)*itemSize)
	}
	return items
}

func pointer[T any](value T) *T { return &value }
