package avrobatch

import (
	"bytes"
	"compress/bzip2"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

func decompress(codec string, block []byte, room int) ([]byte, error) {
	var source io.Reader = bytes.NewReader(block)
	switch codec {
	case "", "null":
	case "deflate":
		source = flate.NewReader(source)
	case "bzip2":
		source = bzip2.NewReader(source)
	case "zstandard":
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		source = decoder
	case "snappy":
		return decodeSnappy(block, room)
	default:
		return nil, fmt.Errorf("its codec is %.40q: use null, deflate, snappy, bzip2 or zstandard", codec)
	}
	plain, err := io.ReadAll(io.LimitReader(source, int64(room)+1))
	if len(plain) > room {
		return nil, ErrTooLarge
	}
	return plain, err
}

// decodeSnappy decodes a Snappy block, which in Avro is followed by a checksum.
func decodeSnappy(block []byte, room int) ([]byte, error) {
	if len(block) < crc32.Size {
		return nil, errDamaged
	}
	block, sum := block[:len(block)-crc32.Size], block[len(block)-crc32.Size:]
	if size, err := snappy.DecodedLen(block); err == nil && size > room {
		return nil, ErrTooLarge
	}
	plain, err := snappy.Decode(nil, block)
	if err != nil || crc32.ChecksumIEEE(plain) != binary.BigEndian.Uint32(sum) {
		return nil, errDamaged
	}
	return plain, nil
}
