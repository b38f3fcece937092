package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// gzip's header names its level, so a worker that compressed a batch again at the
// usual one could not pass for having forwarded it.
var codecs = map[kgo.CompressionCodecType]kgo.CompressionCodec{
	kgo.CodecGzip:   kgo.GzipCompression().WithLevel(gzip.BestCompression),
	kgo.CodecSnappy: kgo.SnappyCompression(),
	kgo.CodecLz4:    kgo.Lz4Compression(),
	kgo.CodecZstd:   kgo.ZstdCompression(),
}

// batchTracker compresses the input's batches and decompresses the copy's. A
// batch whose compressed bytes are the same in both was forwarded.
type batchTracker struct {
	compressors  []kgo.Compressor
	decompressor kgo.Decompressor
	seed         maphash.Seed

	mu      sync.Mutex
	pending map[uint64]bool // hashes of the input's batches that the copy has not shown
	counts  forwarding
}

func newBatchTracker() (*batchTracker, error) {
	t := &batchTracker{
		decompressor: kgo.DefaultDecompressor(), seed: maphash.MakeSeed(), pending: map[uint64]bool{},
		counts: forwarding{forwarded: map[kgo.CompressionCodecType]int{}},
	}
	for _, codec := range codecs {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			return nil, err
		}
		t.compressors = append(t.compressors, compressor)
	}
	return t, nil
}

// Compress picks a codec, or none, for each batch, so that every partition holds all of them.
func (t *batchTracker) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	pick := rand.IntN(len(t.compressors) + 1)
	if pick == len(t.compressors) {
		return src, kgo.CodecNone
	}
	compressed, codec := t.compressors[pick].Compress(dst, src, flags...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending[maphash.Bytes(t.seed, compressed)] = true
	t.counts.fedBytes += len(src)
	return compressed, codec
}

func (t *batchTracker) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	records, err := t.decompressor.Decompress(src, codec)
	t.mu.Lock()
	defer t.mu.Unlock()
	if hash := maphash.Bytes(t.seed, src); t.pending[hash] {
		delete(t.pending, hash)
		t.counts.forwarded[codec]++
		t.counts.forwardedBytes += len(records)
	}
	return records, err
}

func (t *batchTracker) forwarding() forwarding {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.counts
	counts.forwarded = maps.Clone(counts.forwarded)
	return counts
}

// forwarding is how much of the compressed input reached the copy byte for byte.
type forwarding struct {
	forwarded                map[kgo.CompressionCodecType]int // batches
	fedBytes, forwardedBytes int                              // before compression
}

func (f forwarding) percent() int { return 100 * f.forwardedBytes / max(f.fedBytes, 1) }

func (f forwarding) String() string {
	return fmt.Sprintf("Of the compressed input, %d%% was forwarded: %d gzip, %d snappy, %d lz4 and %d zstd batches.", f.percent(),
		f.forwarded[kgo.CodecGzip], f.forwarded[kgo.CodecSnappy], f.forwarded[kgo.CodecLz4], f.forwarded[kgo.CodecZstd])
}

// tooLittle asks for a quarter, since half of the input comes in batches so small
// that a worker may merge them.
func (f forwarding) tooLittle() error {
	if len(f.forwarded) < len(codecs) || f.percent() < 25 {
		return fmt.Errorf("a quarter of the compressed input must be forwarded, and batches of every codec. %v", f)
	}
	return nil
}
