package cluster

func (c *Client) IsClosed() bool { return c.life.Err() != nil }
