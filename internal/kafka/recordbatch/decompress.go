package recordbatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxDecompressedSize is the most that one batch may decompress to.
const MaxDecompressedSize = 64 << 20

// ErrTooLarge means that a batch decompresses to more than [MaxDecompressedSize].
var ErrTooLarge = fmt.Errorf("it decompresses to more than the limit of %d MiB", MaxDecompressedSize>>20)

// decompressor holds what one decompression needs, for reuse.
type decompressor struct {
	buffer []byte
	gzip   gzip.Reader
}

var spareDecompressors = sync.Pool{New: func() any { return new(decompressor) }}

// decompress returns data itself if it is not compressed.
func decompress(codec Codec, data []byte) ([]byte, error) {
	if codec == None {
		return data, nil
	}
	d, _ := spareDecompressors.Get().(*decompressor)
	defer spareDecompressors.Put(d)
	if err := d.fill(codec, data); err != nil {
		return nil, err
	}
	return slices.Clone(d.buffer), nil // the records keep this alive, so it has no spare room
}

// fill decompresses data into d's buffer.
func (d *decompressor) fill(codec Codec, data []byte) (err error) {
	switch codec {
	case Gzip:
		d.buffer, err = appendFromGzip(d.buffer[:0], data, &d.gzip)
	case Snappy:
		d.buffer, err = appendFromSnappy(d.buffer[:0], data)
	case LZ4:
		d.buffer, err = appendFromLZ4(d.buffer[:0], data)
	case Zstd:
		d.buffer, err = appendFromZstd(d.buffer[:0], data)
	default:
		return fmt.Errorf("it is compressed with %v, which is not known", codec)
	}
	switch {
	case errors.Is(err, ErrTooLarge) || len(d.buffer) > MaxDecompressedSize:
		return ErrTooLarge
	case err != nil:
		return fmt.Errorf("it does not decompress as %v: %w", codec, err)
	}
	return nil
}

func appendFromGzip(dst, data []byte, reader *gzip.Reader) ([]byte, error) {
	source := bytes.NewReader(data)
	defer source.Reset(nil) // the pooled reader must not keep the fetch reply alive
	if err := reader.Reset(source); err != nil {
		return dst, err
	}
	out := bytes.NewBuffer(dst)
	_, err := out.ReadFrom(io.LimitReader(reader, MaxDecompressedSize+1))
	return out.Bytes(), err
}

// zstdWindow is what Java's producer declares at level 22, however small the
// batch. The library has one limit for the window and for the output.
const zstdWindow = 128 << 20

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(zstdWindow))
})

func appendFromZstd(dst, data []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return dst, err
	}
	if dst, err = decoder.DecodeAll(data, dst); errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = ErrTooLarge
	}
	return dst, err
}

// Java writes snappy as streams of a header and blocks that follow their
// length. Other clients write one bare block.
const (
	snappyStreamMagic = "\x82SNAPPY\x00"
	snappyStreamStart = 16
)

func appendFromSnappy(dst, data []byte) (_ []byte, err error) {
	if !bytes.HasPrefix(data, []byte(snappyStreamMagic)) {
		return appendFromSnappyBlock(dst, data)
	}
	for in := (fields{bytes: data}); in.left() > 0 && err == nil; {
		if bytes.HasPrefix(data[in.at:], []byte(snappyStreamMagic)) {
			in.take(snappyStreamStart)
		} else if block := in.nullable32(); !in.broken {
			dst, err = appendFromSnappyBlock(dst, block)
		}
		if in.broken {
			err = io.ErrUnexpectedEOF
		}
	}
	return dst, err
}

func appendFromSnappyBlock(dst, block []byte) ([]byte, error) {
	size, err := s2.DecodedLen(block)
	if err != nil {
		return dst, err
	}
	if size > MaxDecompressedSize-len(dst) {
		return dst, ErrTooLarge
	}
	dst = slices.Grow(dst, size)[:len(dst)+size]
	_, err = s2.Decode(dst[len(dst)-size:], block)
	return dst, err
}

// The flags of an LZ4 frame that change its layout.
const (
	lz4HasContentSize    = 0x08
	lz4HasBlockChecksums = 0x10
	lz4IndependentBlocks = 0x20
)

// appendFromLZ4 reads an LZ4 frame and ignores its checksums, since the batch
// has its own. Kafka before 0.10 computed the header's checksum wrongly, so the
// library's frame reader refuses what it wrote.
func appendFromLZ4(dst, data []byte) ([]byte, error) {
	in := fields{bytes: data}
	header := in.take(int64(len(lz4Header)))
	if in.broken || string(header[:4]) != lz4Header[:4] {
		return dst, errors.New("it is not an LZ4 frame")
	}
	flags, blockLimit := header[4], 1<<(8+2*(header[5]>>4&7))
	if flags&lz4HasContentSize != 0 {
		in.take(8)
	}
	for len(dst) <= MaxDecompressedSize {
		length := in.take(4)
		if in.broken {
			return dst, io.ErrUnexpectedEOF
		}
		size := binary.LittleEndian.Uint32(length)
		if size == 0 {
			break
		}
		block := in.take(int64(size &^ lz4Stored))
		if flags&lz4HasBlockChecksums != 0 {
			in.take(4)
		}
		if size&lz4Stored != 0 {
			dst = append(dst, block...)
			continue
		}
		dst = slices.Grow(dst, blockLimit)
		var earlier []byte
		if flags&lz4IndependentBlocks == 0 {
			earlier = dst
		}
		n, err := lz4.UncompressBlockWithDict(block, dst[len(dst):len(dst)+blockLimit], earlier)
		if err != nil {
			return dst, err
		}
		dst = dst[:len(dst)+n]
	}
	return dst, nil
}
