package login

import (
	"context"
	"maps"
	"slices"

	"github.com/xdg-go/scram"
)

// Step returns the next message of a SASL exchange, given the broker's answer to
// the last one, which is nil at first. It returns nil once the exchange is over.
type Step func(answer []byte) (message []byte, err error)

// Begin starts one SASL exchange. It may fetch a token.
func (l *Login) Begin(ctx context.Context) (Step, error) {
	switch l.Mechanism {
	case SCRAM256:
		return l.beginSCRAM(scram.SHA256)
	case SCRAM512:
		return l.beginSCRAM(scram.SHA512)
	case Bearer:
		return l.beginBearer(ctx)
	default:
		sent := false
		return func([]byte) (message []byte, _ error) {
			if !sent {
				sent, message = true, []byte("\x00"+l.User+"\x00"+l.Password)
			}
			return message, nil
		}, nil
	}
}

func (l *Login) beginSCRAM(hash scram.HashGeneratorFcn) (Step, error) {
	// Kafka hashes passwords as they are, without SASLprep.
	client, err := hash.NewClientUnprepped(l.User, l.Password, "")
	if err != nil {
		return nil, err
	}
	conversation := client.NewConversation()
	return func(answer []byte) ([]byte, error) {
		message, err := conversation.Step(string(answer))
		if err != nil || conversation.Done() {
			return nil, err
		}
		return []byte(message), nil
	}, nil
}

// beginBearer follows RFC 7628.
func (l *Login) beginBearer(ctx context.Context) (Step, error) {
	const separator = "\x01"
	token, err := l.Tokens.Get(ctx)
	if err != nil {
		return nil, err
	}
	first := "n,," + separator + "auth=Bearer " + token + separator
	for _, name := range slices.Sorted(maps.Keys(l.Tokens.Extensions)) {
		first += name + "=" + l.Tokens.Extensions[name] + separator
	}
	steps := 0
	return func(answer []byte) ([]byte, error) {
		switch steps++; {
		case steps == 1:
			return []byte(first + separator), nil
		case steps == 2 && len(answer) > 0:
			// The broker refuses the token, and gives its error code once we acknowledge that.
			return []byte(separator), nil
		default:
			return nil, nil
		}
	}, nil
}
