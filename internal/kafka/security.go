package kafka

import "github.com/penstock-connect/penstock/connect"

type securitySettings struct{ protocol string }

func (s *securitySettings) declare(c *connect.Config) {
	c.String(&s.protocol, "security.protocol", "How connections are secured.").Default("PLAINTEXT").OneOf("PLAINTEXT").AnyCase()
}
