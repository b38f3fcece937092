package kafka

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
)

// compressor is what the streaming codecs have in common.
type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

type compression struct {
	codec sarama.CompressionCodec
	level int
}

// spareCompressors holds a *sync.Pool for each compression in use.
var spareCompressors sync.Map

func (c compression) newCompressor() (compressor, error) {
	if c.codec == sarama.CompressionGZIP {
		return gzip.NewWriterLevel(nil, c.level)
	}
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(c.level)),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
}

func appendCompressed(dst, plain []byte, codec sarama.CompressionCodec, level int) (_ []byte, err error) {
	if codec == sarama.CompressionSnappy {
		return append(dst, xerial.Encode(dst[len(dst):], plain)...), nil
	}
	if codec == sarama.CompressionLZ4 {
		return appendLZ4(dst, plain), nil
	}
	kind := compression{codec, level}
	found, ok := spareCompressors.Load(kind)
	if !ok {
		found, _ = spareCompressors.LoadOrStore(kind, new(sync.Pool))
	}
	pool, _ := found.(*sync.Pool)
	writer, ok := pool.Get().(compressor)
	if !ok {
		if writer, err = kind.newCompressor(); err != nil {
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
