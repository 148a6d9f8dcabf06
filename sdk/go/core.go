package authz

import (
	"bytes"
	"encoding/binary"
	"errors"
)

const (
	componentPreamble = "\x00asm\x0d\x00\x01\x00"
	coreModuleSection = 1
	importSection     = 10
)

// coreModule takes the one core module out of a component, since wazero has no component model.
func coreModule(component []byte) ([]byte, error) {
	sections, ok := bytes.CutPrefix(component, []byte(componentPreamble))
	if !ok {
		return nil, errors.New("it is not a WebAssembly component")
	}
	var modules [][]byte
	for len(sections) > 0 {
		size, width := binary.Uvarint(sections[1:])
		if width <= 0 || size > uint64(len(sections)-1-width) {
			return nil, errors.New("it is cut short")
		}
		id := sections[0]
		rest := sections[1+width:]
		switch id {
		case importSection:
			return nil, errors.New("it has an import")
		case coreModuleSection:
			modules = append(modules, rest[:size])
		}
		sections = rest[size:]
	}
	if len(modules) != 1 {
		return nil, errors.New("it does not have exactly one core module")
	}
	return modules[0], nil
}
