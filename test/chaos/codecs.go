package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

var codecs = map[kgo.CompressionCodecType]kgo.CompressionCodec{
	kgo.CodecNone:   kgo.NoCompression(),
	kgo.CodecGzip:   kgo.GzipCompression(),
	kgo.CodecSnappy: kgo.SnappyCompression(),
	kgo.CodecLz4:    kgo.Lz4Compression(),
	kgo.CodecZstd:   kgo.ZstdCompression(),
}

// mixedCompressor picks a codec for each batch, so that every partition holds all
// of them. A nil element leaves the batch uncompressed.
type mixedCompressor []kgo.Compressor

func newMixedCompressor() (m mixedCompressor, err error) {
	for _, codec := range codecs {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			return nil, err
		}
		m = append(m, compressor)
	}
	return m, nil
}

func (m mixedCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if compressor := m[rand.IntN(len(m))]; compressor != nil {
		return compressor.Compress(dst, src, flags...)
	}
	return src, kgo.CodecNone
}

// requireEveryCodec checks what the brokers stored, since a producer sends a batch
// uncompressed if that is smaller.
func requireEveryCodec(kafka *rig.Kafka, topic string) error {
	records := map[kgo.CompressionCodecType]int{}
	err := kafka.Scan(topic, rig.ReadUncommitted, func(r *kgo.Record) {
		records[kgo.CompressionCodecType(r.Attrs.CompressionType())]++
	})
	if err == nil && len(records) != len(codecs) {
		err = fmt.Errorf("the input lacks a codec: its records by codec are %v", records)
	}
	return err
}
