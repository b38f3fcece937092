package mm2

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// MaxString is the most bytes that a text field holds. Kafka's own protocol keeps
// topics, groups and offset metadata within it; the caller must check aliases.
const MaxString = math.MaxInt16

var errShort = errors.New("it ends early")

func appendString(b []byte, s string) []byte {
	s = s[:min(len(s), MaxString)] // a longer one would make the record unreadable
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

func appendInt32(b []byte, n int32) []byte { return binary.BigEndian.AppendUint32(b, uint32(n)) }

func appendInt64(b []byte, n int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(n)) }

// decoder reads fields in turn, and gives zeros after an error. Like Java, it
// ignores bytes after the last field.
type decoder struct {
	rest []byte
	err  error
}

// take returns nil after an error.
func (d *decoder) take(n int) []byte {
	if d.err == nil && len(d.rest) < n {
		d.err = errShort
	}
	if d.err != nil {
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) unsigned(size int) (n uint64) {
	for _, b := range d.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *decoder) int16() int16 { return int16(d.unsigned(2)) }
func (d *decoder) int32() int32 { return int32(d.unsigned(4)) }
func (d *decoder) int64() int64 { return int64(d.unsigned(8)) }

func (d *decoder) string() string {
	length := d.int16()
	if length < 0 {
		d.err = fmt.Errorf("a text has the length %d", length)
		return ""
	}
	return string(d.take(int(length)))
}

func (d *decoder) version() {
	if found := d.int16(); found != version {
		d.err = fmt.Errorf("its version is %d, not %d", found, version)
	}
}
