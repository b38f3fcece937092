package rest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-connect/penstock/internal/conffile"
)

// Decoding multiplies a body's size, so only a few large ones are held at once.
const (
	smallBody      = 64 << 10
	maxLargeBodies = 2
	largeBodyWait  = 5 * time.Second
)

// call is a request whose body has been read.
type call struct {
	*api
	*http.Request
	body    []byte
	isLarge bool
}

func (c *call) readBody(w http.ResponseWriter, takesJSON bool) error {
	if !takesJSON {
		return nil
	}
	if given := c.Header.Get("Content-Type"); given != "" {
		if kind, _, _ := mime.ParseMediaType(given); kind != "application/json" {
			return refusal(http.StatusUnsupportedMediaType, "HTTP 415 Unsupported Media Type: send Content-Type: application/json")
		}
	}
	err := c.fillBody(http.MaxBytesReader(w, c.Body, c.maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refusal(http.StatusRequestEntityTooLarge, "The request body is larger than rest.max.request.bytes, %d.", c.maxBody)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errBusy):
		return refusal(http.StatusTooManyRequests, "Other large requests are under way. Try again.")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusal(http.StatusRequestTimeout, "The request took longer to arrive than rest.client.timeout.ms, %d.", c.clientTimeout.Milliseconds())
	}
	return refusal(http.StatusBadRequest, "The request body could not be read: %v", err)
}

var errBusy = errors.New("too many large bodies")

func (c *call) fillBody(body io.Reader) (err error) {
	if c.ContentLength > c.maxBody {
		return &http.MaxBytesError{Limit: c.maxBody}
	}
	if c.body, err = io.ReadAll(io.LimitReader(body, smallBody)); err != nil || len(c.body) < smallBody {
		return err
	}
	select {
	case c.largeBodies <- struct{}{}:
		c.isLarge = true
	case <-time.After(largeBodyWait):
		return errBusy
	}
	rest, err := io.ReadAll(body)
	c.body = append(c.body, rest...)
	return err
}

func (c *call) releaseBody() {
	if c.isLarge {
		<-c.largeBodies
	}
}

func (c *call) decode(v any) error { return badBody(conffile.DecodeJSON(c.body, v)) }

func (c *call) object() (conffile.Object, error) {
	var object conffile.Object
	if err := c.decode(&object); err != nil {
		return nil, err
	}
	if object == nil {
		return nil, badBody(errors.New("null, where an object is expected"))
	}
	return object, nil
}

// flatObject is object for a body of settings, which people often wrap as for a POST.
func (c *call) flatObject() (conffile.Object, error) {
	object, err := c.object()
	if _, isWrapped := object["config"].(map[string]any); isWrapped {
		return nil, badBody(errors.New(`send the settings alone, with no "config" around them`))
	}
	return object, err
}

// onlyMembers refuses an object that has any other member; fix says what to send.
func onlyMembers(object map[string]any, fix string, known ...string) error {
	for _, member := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(known, member) {
			return badBody(fmt.Errorf("unknown member %.200q: %s", member, fix))
		}
	}
	return nil
}

func badBody(err error) error {
	if err == nil {
		return nil
	}
	return refusal(http.StatusBadRequest, "Invalid request body: %v", err)
}

func (c *call) param(name string) string { return unescapeSegment(chi.URLParam(c.Request, name)) }

func (c *call) name() string { return c.param("name") }

func (c *call) task() (int, error) {
	id, err := strconv.ParseInt(c.param("task"), 10, 32)
	if err != nil {
		return 0, refusal(http.StatusNotFound, "There is no task %.200q: tasks go by number.", c.param("task"))
	}
	return int(id), nil
}

// flag reads a query parameter as Java does: all but "true" is false.
func (c *call) flag(name string, unset bool) bool {
	if text := c.URL.Query().Get(name); text != "" {
		return strings.EqualFold(text, "true")
	}
	return unset
}
