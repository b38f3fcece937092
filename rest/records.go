package rest

import (
	"net/http"
	"strconv"
)

const recordsKey = "rest.records.enable"

// showsRecords guards a route that exposes users' data.
func showsRecords(handle func(*call) (reply, error)) func(*call) (reply, error) {
	return func(c *call) (reply, error) {
		if !c.recordsEnabled {
			return reply{}, refusal(http.StatusForbidden, "This route exposes the contents of records, so it is off. Set %s=true on every worker.", recordsKey)
		}
		return handle(c)
	}
}

func listDeadLetters(c *call) (reply, error) {
	limit, err := c.count("limit", 100)
	if err != nil {
		return reply{}, err
	}
	return found(c.worker.DeadLetters(c.Context(), c.name(), c.URL.Query().Get("from"), limit))
}

func replayDeadLetters(c *call) (reply, error) {
	return found(c.worker.ReplayDeadLetters(c.Context(), c.name(), c.URL.Query().Get("until")))
}

// count reads a query parameter that holds a whole number from 0.
func (c *call) count(name string, unset int) (int, error) {
	text := c.URL.Query().Get(name)
	if text == "" {
		return unset, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, refusal(http.StatusBadRequest, "%s is %.100q: use a whole number.", name, text)
	}
	return int(n), nil
}
