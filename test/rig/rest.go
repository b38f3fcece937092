package rig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// defaultClient keeps no connections, which a restarted worker would have broken.
var defaultClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// REST is a client of the Connect REST API.
type REST struct {
	URL    string       // with no final slash
	Client *http.Client // optional
}

// Response is a reply, read to its end.
type Response struct {
	Code   int
	Header http.Header
	Body   []byte
}

// JSON decodes the body into v.
func (r Response) JSON(v any) error {
	if err := json.Unmarshal(r.Body, v); err != nil {
		return fmt.Errorf("decode %v: %w", r, err)
	}
	return nil
}

// String gives the code and the body.
func (r Response) String() string { return fmt.Sprintf("%d %s", r.Code, r.Body) }

// Status is the reply to GET /connectors/{name}/status.
type Status struct {
	Name      string
	Connector State
	Tasks     []State
}

// State is the state of a connector or of one task.
type State struct {
	ID       int
	State    string
	WorkerID string `json:"worker_id"`
	Trace    string
}

// Do sends a request. A string or []byte body goes as it is, nil is no body, and
// anything else is encoded as JSON. No status code is an error.
func (c REST) Do(method, path string, body any) (Response, error) {
	content, err := encodeBody(body)
	if err != nil {
		return Response{}, err
	}
	request, err := http.NewRequest(method, c.URL+path, bytes.NewReader(content))
	if err != nil {
		return Response{}, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err := cmp.Or(c.Client, defaultClient).Do(request)
	if err != nil {
		return Response{}, err
	}
	defer reply.Body.Close()
	content, err = io.ReadAll(reply.Body)
	return Response{reply.StatusCode, reply.Header, content}, err
}

func encodeBody(body any) ([]byte, error) {
	switch body := body.(type) {
	case nil:
		return nil, nil
	case string:
		return []byte(body), nil
	case []byte:
		return body, nil
	default:
		return json.Marshal(body)
	}
}

// Expect is Do, with an error for any status code but the given one.
func (c REST) Expect(code int, method, path string, body any) error {
	_, err := c.expect(code, method, path, body)
	return err
}

func (c REST) expect(code int, method, path string, body any) (Response, error) {
	reply, err := c.Do(method, path, body)
	if err == nil && reply.Code != code {
		err = fmt.Errorf("%s %s: got %v, want %d", method, path, reply, code)
	}
	return reply, err
}

// Get decodes the reply to a GET into v. Any status code but 200 is an error.
func (c REST) Get(path string, v any) error {
	reply, err := c.expect(http.StatusOK, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	return reply.JSON(v)
}

// Healthy returns nil if GET /health answers 200.
func (c REST) Healthy() error { return c.Expect(http.StatusOK, http.MethodGet, "/health", nil) }

// CreateConnector posts a connector, once, and expects 201.
func (c REST) CreateConnector(name string, config map[string]string) error {
	return c.Expect(http.StatusCreated, http.MethodPost, "/connectors", map[string]any{"name": name, "config": config})
}

// DeleteConnector deletes a connector and expects 204.
func (c REST) DeleteConnector(name string) error {
	return c.Expect(http.StatusNoContent, http.MethodDelete, connectorPath(name), nil)
}

// Status fetches a connector's status.
func (c REST) Status(name string) (Status, error) {
	var status Status
	err := c.Get(connectorPath(name)+"/status", &status)
	return status, err
}

// WaitState waits until a connector has the given number of tasks, and it and
// all of them are in the given state.
func (c REST) WaitState(name, state string, tasks int) error {
	_, err := c.WaitStatus(name, func(s Status) bool {
		for _, task := range s.Tasks {
			if task.State != state {
				return false
			}
		}
		return s.Connector.State == state && len(s.Tasks) == tasks
	})
	return err
}

// WaitStatus waits for a status that satisfies accept, and returns it.
func (c REST) WaitStatus(name string, accept func(Status) bool) (Status, error) {
	var status Status
	err := Wait(Patience, func() (err error) {
		if status, err = c.Status(name); err == nil && !accept(status) {
			return fmt.Errorf("the status is %+v", status)
		}
		return err
	})
	return status, err
}

func connectorPath(name string) string { return "/connectors/" + url.PathEscape(name) }
