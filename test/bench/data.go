package main

import (
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	firstKey   = 1_000_000_000_000_000 // keys are 16 digits
	corpusSize = 4 << 20
)

var itoa = strconv.Itoa

// dataset is numbered records, each of which can be worked out from its number.
// They are dealt to the partitions in turn.
type dataset struct {
	records, partitions, valueSize int
	codec                          string // a key of codecs
	// tinyBatches hold two or three records, where the others hold up to 64 KiB.
	tinyBatches bool
	// zeros is how many records at the end are 900 KB of zeros, in a batch each.
	// The values before them are then random bytes.
	zeros int
}

// codecs are keyed by their compression.type, and have their ID in a batch's attributes.
var codecs = map[string]struct {
	compression kgo.CompressionCodec
	id          uint8
}{"": {kgo.NoCompression(), 0}, "lz4": {kgo.Lz4Compression(), 3}, "zstd": {kgo.ZstdCompression(), 4}}

var (
	zeroValue = make([]byte, 900_000)
	noise     = sync.OnceValue(func() []byte {
		bytes := make([]byte, corpusSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // it never fails
		return bytes
	})
)

// corpus is random words, so that values compress about as text does.
var corpus = sync.OnceValue(func() (text []byte) {
	random := rand.New(rand.NewPCG(1, 2))
	words := make([][]byte, 1000)
	for i := range words {
		for range 3 + random.IntN(9) {
			words[i] = append(words[i], byte('a'+random.IntN(26)))
		}
	}
	for len(text) < corpusSize {
		text = append(append(text, words[random.IntN(len(words))]...), ' ')
	}
	return text
})

func keyOf(number int) []byte { return strconv.AppendInt(nil, firstKey+int64(number), 10) }

// numberOf undoes keyOf. It is negative for what is no key.
func numberOf(key []byte) int {
	n, _ := strconv.ParseInt(string(key), 10, 64)
	return int(n - firstKey)
}

func timeOf(number int) time.Time { return time.UnixMilli(1_700_000_000_000 + int64(number/100)) }

func (d dataset) value(number int) []byte {
	values := corpus
	if d.zeros > 0 {
		if values = noise; number >= d.records-d.zeros {
			return zeroValue
		}
	}
	return values()[number*104_729%(corpusSize-d.valueSize):][:d.valueSize]
}

func (d dataset) record(topic string, number int) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(number % d.partitions), Key: keyOf(number), Value: d.value(number), Timestamp: timeOf(number)}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// digest is what a reader that writes nothing sums over its records.
func digest(key, value []byte, offset int64) int64 {
	return int64(crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)) * (offset + 1)
}

func (d dataset) digest() (sum int64) {
	for n := range d.records {
		sum += digest(keyOf(n), d.value(n), int64(n/d.partitions))
	}
	return sum
}

func (b *bench) sized(d dataset) dataset {
	d.records = b.scaled(d.records, d.partitions)
	return d
}
