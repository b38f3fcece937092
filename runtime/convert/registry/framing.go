package registry

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// The first byte says which kind of id follows.
const (
	magicNumber, numberLength = 0, 1 + 4
	magicGUID, guidLength     = 1, 1 + 16
	// maxIndexes is how deeply a Protobuf message may be declared in its file.
	maxIndexes = 100
)

// schemaID is an id as it is framed, with its first byte.
type schemaID [guidLength]byte

func (id schemaID) number() int { return int(int32(binary.BigEndian.Uint32(id[1:]))) }

func (id schemaID) String() string {
	if id[0] == magicNumber {
		return strconv.Itoa(id.number())
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[1:5], id[5:7], id[7:9], id[9:11], id[11:])
}

// frame says what a payload is.
type frame struct {
	id schemaID
	// indexes is Protobuf's path to the message, as it is framed.
	indexes string
}

func headerName(part connect.Part) string {
	if part == connect.PartKey {
		return "__key_schema_id"
	}
	return "__value_schema_id"
}

// unframe takes the frame from the last header that has one, or else from the start of b.
func (c *converter) unframe(from *connect.Conversion, b []byte) (f frame, payload []byte, err error) {
	indexed := c.format.Type() == format.Protobuf
	if len(from.Headers) > 0 && c.settings.of(from.Part).idReader == idInEither {
		name := headerName(from.Part)
		for _, h := range slices.Backward(from.Headers) {
			if h.Name != name || h.Value == nil {
				continue
			}
			if f, _, err = cutFrame(h.Value, indexed); err != nil {
				err = fmt.Errorf("header %s: %w", name, err)
			}
			return f, b, err
		}
	}
	return cutFrame(b, indexed)
}

func cutFrame(b []byte, indexed bool) (f frame, rest []byte, err error) {
	switch {
	case len(b) >= numberLength && b[0] == magicNumber && b[1] < 0x80: // an id is not negative
		rest = b[copy(f.id[:numberLength], b):]
	case len(b) >= guidLength && b[0] == magicGUID:
		rest = b[copy(f.id[:], b):]
	default:
		return f, nil, errors.New("the bytes do not start with a magic byte and a schema id: use the converter that they were written with")
	}
	if !indexed {
		return f, rest, nil
	}
	var space [8]int
	_, length := readIndexes(space[:0], rest)
	if length == 0 {
		return f, nil, fmt.Errorf("the schema id is not followed by a path of at most %d message indexes", maxIndexes)
	}
	f.indexes = string(rest[:length])
	return f, rest[length:], nil
}

// readIndexes appends the path at the start of b. Its length in bytes is 0 if there is none.
func readIndexes(dst []int, b []byte) (path []int, length int) {
	count, length := binary.Varint(b)
	if length <= 0 || count < 0 || count > maxIndexes {
		return nil, 0
	}
	if count == 0 {
		return append(dst, 0), length
	}
	for range count {
		index, n := binary.Varint(b[length:])
		if n <= 0 || index < 0 || index != int64(int32(index)) {
			return nil, 0
		}
		dst, length = append(dst, int(index)), length+n
	}
	return dst, length
}

func appendIndexes(dst []byte, path []int) []byte {
	if len(path) == 0 || len(path) == 1 && path[0] == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(path)))
	for _, index := range path {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

func frameNumber(id int) []byte {
	return binary.BigEndian.AppendUint32([]byte{magicNumber}, uint32(id))
}

func frameGUID(guid string) (framed []byte, ok bool) {
	framed, err := hex.AppendDecode([]byte{magicGUID}, []byte(strings.ReplaceAll(guid, "-", "")))
	return framed, err == nil && len(framed) == guidLength
}
