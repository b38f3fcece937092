package rest

func serverInfo(c *call) (reply, error) { return found(c.worker.Info(), nil) }

func metrics(c *call) (reply, error) { return found(c.worker.Metrics(), nil) }
