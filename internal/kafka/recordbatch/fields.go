package recordbatch

import "encoding/binary"

// fields reads one field after another. A read past the end sets broken and
// returns zero, so that callers check only once.
type fields struct {
	bytes  []byte
	at     int
	broken bool
}

func (f *fields) left() int { return len(f.bytes) - f.at }

func (f *fields) varint() int64 {
	// Nearly all of a record's numbers take one byte or two.
	if next := f.bytes[f.at:]; len(next) >= 2 {
		if first := int64(next[0]); first < 0x80 {
			f.at++
			return first>>1 ^ -(first & 1)
		} else if next[1] < 0x80 {
			f.at += 2
			return (first&0x7f|int64(next[1])<<7)>>1 ^ -(first & 1)
		}
	}
	value, size := binary.Varint(f.bytes[f.at:])
	if size <= 0 {
		f.broken = true
		return 0
	}
	f.at += size
	return value
}

func (f *fields) take(size int64) []byte {
	if size < 0 || size > int64(f.left()) {
		f.broken = true
		return nil
	}
	start := f.at
	f.at += int(size)
	return f.bytes[start:f.at:f.at]
}

// nullable reads bytes that follow their length, which is negative for null.
func (f *fields) nullable() []byte {
	if size := f.varint(); size >= 0 {
		return f.take(size)
	}
	return nil
}

// nullable32 is nullable for a length of four bytes.
func (f *fields) nullable32() []byte {
	if length := f.take(4); length != nil && int32At(length, 0) >= 0 {
		return f.take(int64(int32At(length, 0)))
	}
	return nil
}
