package login

import "github.com/xdg-go/scram"

// Conversation is one SCRAM exchange.
type Conversation struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// SCRAM returns an exchange for a SCRAM256 or SCRAM512 login.
func (l *Login) SCRAM() *Conversation {
	if l.Mechanism == SCRAM512 {
		return &Conversation{hash: scram.SHA512}
	}
	return &Conversation{hash: scram.SHA256}
}

// Begin starts the exchange. Kafka hashes passwords as they are, without SASLprep.
func (c *Conversation) Begin(user, password, authorizationID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authorizationID)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}
