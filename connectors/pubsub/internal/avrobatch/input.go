package avrobatch

import "encoding/binary"

// input reads Avro's binary encoding. Once damaged, it yields only zeros.
type input struct {
	rest    []byte
	damaged bool
}

func (in *input) fail() { in.rest, in.damaged = nil, true }

func (in *input) long() int64 {
	value, n := binary.Varint(in.rest)
	if n <= 0 {
		in.fail()
		return 0
	}
	in.rest = in.rest[n:]
	return value
}

func (in *input) fixed(n int64) (value []byte) {
	if n < 0 || n > int64(len(in.rest)) {
		in.fail()
		return nil
	}
	value, in.rest = in.rest[:n:n], in.rest[n:]
	return value
}

func (in *input) bytes() []byte { return in.fixed(in.long()) }

// pairs reads a map of strings or bytes.
func (in *input) pairs(each func(name, value []byte)) {
	total := 0
	for count := in.long(); count != 0; count = in.long() {
		if count < 0 {
			count = -count
			in.long() // the block's size in bytes
		}
		for ; count > 0 && !in.damaged; count-- {
			if total++; total > maxEntryAttributes {
				in.fail()
			}
			each(in.bytes(), in.bytes())
		}
	}
}

func (in *input) entry(fields []field, attribute func(name, value []byte)) (data []byte) {
	for _, f := range fields {
		switch {
		case in.null(f):
		case f.isData:
			data = in.bytes()
		default:
			in.pairs(attribute)
		}
	}
	return data
}

func (in *input) null(f field) bool {
	if f.isNull == nil {
		return false
	}
	branch := in.long()
	if branch < 0 || branch >= int64(len(f.isNull)) {
		in.fail()
		return true
	}
	return f.isNull[branch]
}
