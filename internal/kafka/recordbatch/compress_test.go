package recordbatch

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
)

// checkLZ4 has the library's frame reader read the frame, and returns its size.
func checkLZ4(t *testing.T, plain []byte) int {
	t.Helper()
	frame, err := appendLZ4([]byte("before"), plain)
	if err != nil {
		t.Fatal(err)
	}
	frame = frame[len("before"):]
	got, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame)))
	if err != nil || !bytes.Equal(got, plain) {
		t.Fatalf("%d bytes came back as %d others: %v", len(plain), len(got), err)
	}
	// Java's decoder, unlike this one, insists on the literals that end a block.
	const lz4LastEnd = 5
	if tail := plain[max(len(plain)-lz4LastEnd, len(plain)/lz4BlockSize*lz4BlockSize):]; !bytes.HasSuffix(frame[:len(frame)-4], tail) {
		t.Fatalf("the last block of %d bytes does not end in literals", len(plain))
	}
	return len(frame)
}

func TestLZ4RoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []int{1, 2, 4, 256} {
		plain := make([]byte, 2*lz4BlockSize+40)
		for i := range plain {
			plain[i] = byte(random.IntN(alphabet))
		}
		copy(plain[5000:], plain[:1000]) // a long match after long literals
		for size := range 600 {
			checkLZ4(t, plain[:size])
		}
		for size := lz4BlockSize - 20; size < lz4BlockSize+20; size++ {
			checkLZ4(t, plain[:size])
		}
		if size := checkLZ4(t, plain); size > len(plain)+32 || alphabet <= 4 && size > len(plain)*3/4 {
			t.Errorf("%d bytes of %d kinds take %d", len(plain), alphabet, size)
		}
	}
}

func FuzzLZ4(f *testing.F) {
	f.Add([]byte("to be or not to be, that is the question: to be"), uint8(3))
	f.Add([]byte{0}, uint8(255))
	f.Fuzz(func(t *testing.T, text []byte, times uint8) {
		checkLZ4(t, append(bytes.Repeat(text[:len(text)/2], int(times)), text...))
	})
}
