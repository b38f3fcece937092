package recordbatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a way to compress a batch, by Kafka's number for it.
type Codec uint8

// The codecs that Kafka has.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

// String returns the name that compression.type has for c.
func (c Codec) String() string {
	if int(c) < len(codecNames) {
		return codecNames[c]
	}
	return "codec " + strconv.Itoa(int(c))
}

// Compression is a codec and its level, which only Gzip and Zstd have.
type Compression struct {
	Codec Codec
	Level int
}

// compressor is what the streaming codecs have in common.
type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// spareCompressors holds a *sync.Pool for each Compression in use.
var spareCompressors sync.Map

func newCompressor(c Compression) (compressor, error) {
	if c.Codec == Gzip {
		return gzip.NewWriterLevel(nil, c.Level)
	}
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(c.Level)),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
}

func appendCompressed(dst, plain []byte, c Compression) (_ []byte, err error) {
	switch c.Codec {
	case Snappy:
		return append(dst, xerial.Encode(dst[len(dst):], plain)...), nil
	case LZ4:
		return appendLZ4(dst, plain)
	}
	found, ok := spareCompressors.Load(c)
	if !ok {
		found, _ = spareCompressors.LoadOrStore(c, new(sync.Pool))
	}
	pool, _ := found.(*sync.Pool)
	writer, ok := pool.Get().(compressor)
	if !ok {
		if writer, err = newCompressor(c); err != nil {
			return dst, err
		}
	}
	defer pool.Put(writer)
	out := bytes.NewBuffer(dst)
	writer.Reset(out)
	_, err = writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return out.Bytes(), err
}

const (
	// lz4Header is the magic number, the frame's flags and their checksum.
	lz4Header    = "\x04\x22\x4d\x18\x60\x40\x82"
	lz4BlockSize = 1 << 16
	lz4Stored    = 1 << 31 // marks the size of a block that is not compressed
)

var spareLZ4 = sync.Pool{New: func() any { return new(lz4.CompressorCCompat) }}

// appendLZ4 makes the frame that Java's producer makes: independent blocks of
// 64 KiB, and no checksum, since a batch has its own.
func appendLZ4(dst, plain []byte) ([]byte, error) {
	compressor, _ := spareLZ4.Get().(*lz4.CompressorCCompat)
	defer spareLZ4.Put(compressor)
	dst = append(dst, lz4Header...)
	for block := range slices.Chunk(plain, lz4BlockSize) {
		dst = slices.Grow(dst, 4+lz4.CompressBlockBound(len(block)))
		// Large blocks mean a backlog. Skipping ahead then saves a third of the time, for a sixth more bytes.
		compressor.Acceleration = 1 + 3*len(block)/lz4BlockSize
		size, err := compressor.CompressBlock(block, dst[len(dst)+4:cap(dst)])
		switch {
		case err != nil:
			return dst, err
		case size < len(block):
			dst = binary.LittleEndian.AppendUint32(dst, uint32(size))[:len(dst)+4+size]
		default:
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(block))|lz4Stored), block...)
		}
	}
	return binary.LittleEndian.AppendUint32(dst, 0), nil
}
