package main

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestABatchThatIsCompressedAgainIsNotForwarded(t *testing.T) {
	usual := map[kgo.CompressionCodecType]kgo.CompressionCodec{
		kgo.CodecGzip: kgo.GzipCompression(), kgo.CodecSnappy: kgo.SnappyCompression(),
		kgo.CodecLz4: kgo.Lz4Compression(), kgo.CodecZstd: kgo.ZstdCompression(),
	}
	for _, again := range []bool{false, true} {
		tracker, err := newBatchTracker()
		rig.Check(t, err)
		for i := range int64(200) {
			_, records := numbered(i, 1)
			batch, codec := tracker.Compress(new(bytes.Buffer), records)
			if again && codec != kgo.CodecNone {
				compressor, err := kgo.DefaultCompressor(usual[codec])
				rig.Check(t, err)
				batch, _ = compressor.Compress(new(bytes.Buffer), records)
			}
			_, err := tracker.Decompress(batch, codec)
			rig.Check(t, err)
		}
		if counts := tracker.forwarding(); (counts.tooLittle() != nil) != again {
			t.Errorf("compressed again: %v. %v", again, counts)
		}
	}
}
