package herder

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

var hashes = map[string]func() hash.Hash{
	"HmacSHA1": sha1.New, "HmacSHA256": sha256.New, "HmacSHA384": sha512.New384, "HmacSHA512": sha512.New,
}

// Why a call from another worker is refused.
var (
	ErrUnsigned     = errors.New("the call between workers is not properly signed")
	ErrBadSignature = errors.New("the call between workers has a wrong signature")
	errNoSessionKey = errors.New("this worker has not read a session key yet")
)

// Signing is how calls between workers are signed.
type Signing struct {
	keyAlgorithm string
	keyBits      int
	keyLife      time.Duration
	algorithm    string
	accepted     []string
}

// Declare declares the inter.worker settings.
func (s *Signing) Declare(c *connect.Config) {
	names := slices.Sorted(maps.Keys(hashes))
	c.String(&s.keyAlgorithm, "inter.worker.key.generation.algorithm", "Algorithm recorded with the session key.").
		Default("HmacSHA256").OneOf(names...)
	c.Int(&s.keyBits, "inter.worker.key.size", "Size of the session key in bits.").Default("256").AtLeast(40).AtMost(4096)
	c.Millis(&s.keyLife, "inter.worker.key.ttl.ms", "Age at which the leader replaces the session key; 0 keeps it.").
		Default("3600000").AtLeast(0)
	c.String(&s.algorithm, "inter.worker.signature.algorithm", "Algorithm that signs calls to the leader.").
		Default("HmacSHA256").OneOf(names...)
	c.List(&s.accepted, "inter.worker.verification.algorithms", "Signature algorithms that the leader accepts.").Default("HmacSHA256")
	c.Check(func() error {
		if !slices.Contains(s.accepted, s.algorithm) {
			return fmt.Errorf("inter.worker.verification.algorithms lacks %s, which this worker signs with: add it", s.algorithm)
		}
		return nil
	}, "inter.worker.verification.algorithms", "inter.worker.signature.algorithm")
}

func (s Signing) isDue(key wire.SessionKey, now time.Time) bool {
	expired := s.keyLife > 0 && now.Sub(time.UnixMilli(key.Created)) >= s.keyLife
	return expired || key.Algorithm != s.keyAlgorithm || len(key.Secret) != s.keyBits/8
}

func (s Signing) newKey(now time.Time) wire.SessionKey {
	secret := make([]byte, s.keyBits/8)
	_, _ = rand.Read(secret) // it never fails
	return wire.SessionKey{Secret: secret, Algorithm: s.keyAlgorithm, Created: now.UnixMilli()}
}

func sign(key wire.SessionKey, algorithm string, body []byte) []byte {
	mac := hmac.New(hashes[algorithm], key.Secret)
	mac.Write(body)
	return mac.Sum(nil)
}

// Verify checks the signature of a call from another worker.
func (h *Herder) Verify(body []byte, signature, algorithm string) error {
	given, err := base64.StdEncoding.DecodeString(signature)
	if err != nil || len(given) == 0 {
		return fmt.Errorf("%w: X-Connect-Authorization must hold a base64 signature", ErrUnsigned)
	}
	if accepted := h.opts.Signing.accepted; hashes[algorithm] == nil || !slices.Contains(accepted, algorithm) {
		return fmt.Errorf("%w: X-Connect-Request-Signature-Algorithm must be one of %v", ErrUnsigned, accepted)
	}
	key := h.opts.Configs.Snapshot().SessionKey
	if key.Secret == nil {
		return errNoSessionKey
	}
	if !hmac.Equal(given, sign(key, algorithm, body)) {
		return ErrBadSignature
	}
	return nil
}
