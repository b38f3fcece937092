package discover

import (
	"encoding/binary"
	"strings"
)

// header is the start of a class file. Names have slashes, as there.
type header struct {
	name string
	// supertypes are the superclass and the interfaces, less the JDK's.
	supertypes []string
	// concrete says that it is public, and neither abstract nor an interface.
	concrete bool
}

const (
	classMagic     = 0xCAFEBABE
	accessPublic   = 0x0001
	accessAbstract = 0x0400

	constantText   = 1
	constantLong   = 5
	constantDouble = 6
	constantClass  = 7
)

// constantSizes has the length of each kind of constant, after its tag.
var constantSizes = [...]int{1: 2, 3: 4, 4: 4, 5: 8, 6: 8, 7: 2, 8: 2, 9: 4, 10: 4, 11: 4, 12: 4, 15: 3, 16: 2, 17: 4, 18: 4, 19: 2, 20: 2}

func parseHeader(file []byte) (h header, ok bool) {
	if len(file) < 10 || binary.BigEndian.Uint32(file) != classMagic {
		return h, false
	}
	short := func(at int) int {
		if at+2 > len(file) {
			return 0
		}
		return int(binary.BigEndian.Uint16(file[at:]))
	}
	constants, at := make([]int32, short(8)), 10
	for i := 1; i < len(constants); i++ {
		if at >= len(file) || int(file[at]) >= len(constantSizes) {
			return h, false
		}
		constants[i] = int32(at)
		tag := file[at]
		switch tag {
		case constantText:
			at += short(at + 1)
		case constantLong, constantDouble:
			i++
		}
		at += 1 + constantSizes[tag]
	}
	if at+8 > len(file) {
		return h, false
	}
	// content returns where a constant's content starts, or 0 if it is of another kind.
	content := func(index int, tag byte) int {
		if index >= len(constants) || file[constants[index]] != tag {
			return 0
		}
		return int(constants[index]) + 1
	}
	className := func(index int) string {
		if class := content(index, constantClass); class > 0 {
			if text := content(short(class), constantText); text > 0 {
				return string(file[text+2:][:short(text)])
			}
		}
		return ""
	}
	h.name, h.concrete = className(short(at+2)), short(at)&(accessPublic|accessAbstract) == accessPublic
	add := func(index int) {
		if name := className(index); name != "" && !strings.HasPrefix(name, "java/") {
			h.supertypes = append(h.supertypes, name)
		}
	}
	add(short(at + 4))
	for i := range short(at + 6) {
		add(short(at + 8 + 2*i))
	}
	return h, h.name != ""
}
