package transport

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPiecesAreTheBytesThatKmsgEncodes(t *testing.T) {
	random, content := rand.New(rand.NewPCG(1, 2)), rand.NewChaCha8([32]byte{})
	sizes := []int{0, 1, largeBatch - 1, largeBatch, largeBatch + 1, 100_000, 1<<21 - 2, 1<<21 - 1}
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	var e encoder
	for i := range int32(60) {
		request, large := &kmsg.ProduceRequest{Version: int16(3 + i%7), Acks: -1}, 0
		for topic := range random.IntN(3) {
			own := kmsg.ProduceRequestTopic{Topic: strconv.Itoa(topic)}
			for partition := range random.Int32N(4) {
				batch := make([]byte, sizes[random.IntN(len(sizes))])
				_, _ = content.Read(batch)
				if len(batch) >= largeBatch {
					large++
				}
				own.Partitions = append(own.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
			}
			request.Topics = append(request.Topics, own)
		}
		pieces := e.encode(formatter, request, i, largeBatch)
		if !bytes.Equal(bytes.Join(pieces, nil), formatter.AppendRequest(nil, request, i)) {
			t.Fatalf("request %d, of version %d, differs", i, request.Version)
		}
		if len(pieces) != 1+3*large {
			t.Fatalf("request %d has %d large batches, and %d pieces", i, large, len(pieces))
		}
		e.release()
	}
}
