package recordbatch

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// This encoder makes the LZ4 frames that Java's producer makes: independent
// blocks of 64 KiB, and no checksum, since a batch has its own. The library's
// encoder took two thirds of a compressed copy's CPU.

const (
	// lz4Header is the magic number, the frame's flags and their checksum.
	lz4Header    = "\x04\x22\x4d\x18\x60\x40\x82"
	lz4BlockSize = 1 << 16
	lz4Stored    = 1 << 31 // marks the size of a block that is not compressed

	lz4LeastMatch = 4
	// The format wants a block's last match to start and to end this far from its end.
	lz4LastStart, lz4LastEnd = 12, 5

	lz4TableBits = 13
)

func appendLZ4(dst, plain []byte) []byte {
	dst = append(dst, lz4Header...)
	for block := range slices.Chunk(plain, lz4BlockSize) {
		// Literals cost a byte more for each 255, and short ones are copied 16 bytes at once.
		dst = slices.Grow(dst, 4+len(block)+len(block)/255+32)
		if size := compressLZ4Block(dst[len(dst)+4:cap(dst)], block); size < len(block) {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(size))[:len(dst)+4+size]
		} else {
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(block))|lz4Stored), block...)
		}
	}
	return binary.LittleEndian.AppendUint32(dst, 0)
}

// compressLZ4Block takes the first match that it finds, and returns the size written.
func compressLZ4Block(out, in []byte) (size int) {
	var lastSeen [1 << lz4TableBits]uint16
	literals := 0 // where they start
	for at := 1; at <= len(in)-lz4LastStart-4; {
		here := binary.LittleEndian.Uint64(in[at : at+8])
		slot := uint32(here) * 0x9e3779b1 >> (32 - lz4TableBits)
		earlier := int(lastSeen[slot])
		lastSeen[slot] = uint16(at)
		difference := here ^ binary.LittleEndian.Uint64(in[earlier:earlier+8])
		if uint32(difference) != 0 {
			at += 1 + (at-literals)>>5 // faster through what does not compress
			continue
		}
		length := bits.TrailingZeros64(difference) / 8
		if difference == 0 {
			length = matchLength(in[:len(in)-lz4LastEnd], earlier, at)
		}
		for at > literals && earlier > 0 && in[at-1] == in[earlier-1] {
			at, earlier, length = at-1, earlier-1, length+1
		}
		count := at - literals
		token := size
		if size++; count < 15 {
			*(*[16]byte)(out[size:]) = [16]byte(in[literals:])
		} else {
			size = putLZ4Length(out, size, count)
			copy(out[size:], in[literals:at])
		}
		size += count
		binary.LittleEndian.PutUint16(out[size:size+2], uint16(at-earlier))
		size += 2
		out[token] = byte(min(count, 15)<<4 | min(length-lz4LeastMatch, 15))
		if length-lz4LeastMatch >= 15 {
			size = putLZ4Length(out, size, length-lz4LeastMatch)
		}
		at += length
		literals = at
	}
	count := len(in) - literals
	out[size] = byte(min(count, 15) << 4)
	if size++; count >= 15 {
		size = putLZ4Length(out, size, count)
	}
	return size + copy(out[size:], in[literals:])
}

// matchLength extends a match of 8 bytes.
func matchLength(in []byte, earlier, at int) int {
	length := 8
	for ; at+length+8 <= len(in); length += 8 {
		if d := binary.LittleEndian.Uint64(in[at+length:]) ^ binary.LittleEndian.Uint64(in[earlier+length:]); d != 0 {
			return length + bits.TrailingZeros64(d)/8
		}
	}
	return length
}

// putLZ4Length writes what the token could not hold of a length of 15 or more.
func putLZ4Length(out []byte, size, length int) int {
	for length -= 15; length >= 255; length -= 255 {
		out[size] = 255
		size++
	}
	out[size] = byte(length)
	return size + 1
}
