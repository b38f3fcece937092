package dedup

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// identity tells messages apart. An ID alone does not, because a restarted
// emulator uses its IDs again. The publish time is no part of it, because a
// redelivery can have another.
type identity struct {
	id       string
	checksum int64 // of the data and attributes, or byAttribute
}

const (
	// byAttribute marks an id that the publisher gave in an attribute.
	byAttribute = -1
	// An ID attribute this long is replaced by its digest, which is as long.
	digestLength = 2 * sha256.Size
)

// position orders the messages of one ordering key.
type position struct {
	published int64 // epoch microseconds
	number    int64 // the message ID, or 0 if that is no number
}

func (p position) after(other position) bool {
	return cmp.Or(cmp.Compare(p.published, other.published), cmp.Compare(p.number, other.number)) > 0
}

// ref is what is remembered of a message.
type ref struct {
	identity identity
	position position
	// key is a hash of the ordering key and the record's key, or 0 for a message in no order.
	key uint64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *Settings) identify(m *message.Content, ordered bool) ref {
	r := ref{position: position{published: m.PublishTime.UnixMicro()}}
	if ordered && m.OrderingKey != "" {
		hash := fnv.New64a()
		_, _ = hash.Write(connect.Text(m.OrderingKey).Raw)
		_, _ = hash.Write([]byte{0})
		_, _ = hash.Write(connect.Text(m.Attributes.Get(s.KeyAttribute)).Raw)
		r.key, r.position.number = hash.Sum64()|1, idNumber(m.ID)
	}
	switch given := m.Attributes.Get(s.IDAttribute); {
	case given == "":
		sum := crc32.Checksum(m.Data, castagnoli)
		for _, a := range m.Attributes {
			sum = crc32.Update(sum, castagnoli, connect.Text(a.Value).Raw)
		}
		r.identity = identity{m.ID, int64(sum)}
	case len(given) >= digestLength:
		digest := sha256.Sum256([]byte(given))
		r.identity = identity{hex.EncodeToString(digest[:]), byAttribute}
	default:
		r.identity = identity{strings.Clone(given), byAttribute} // it outlives its response
	}
	return r
}

// idNumber returns an ID's value if it is a number in its shortest spelling, else 0.
func idNumber(id string) int64 {
	if id == "" || id[0] < '1' || id[0] > '9' {
		return 0
	}
	number, err := strconv.ParseUint(id, 10, 63)
	if err != nil {
		return 0
	}
	return int64(number)
}
