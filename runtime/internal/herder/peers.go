package herder

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// longestReply bounds what is read of the leader's refusal.
const longestReply = 64 << 10

func (h *Herder) sendTasks(ctx context.Context, leader, name string, tasks []map[string]string) error {
	body, err := json.Marshal(tasks)
	if err != nil {
		return err
	}
	return h.callLeader(ctx, http.MethodPost, leader, url.PathEscape(name)+"/tasks", body)
}

func (h *Herder) sendFence(ctx context.Context, leader, name string) error {
	return h.callLeader(ctx, http.MethodPut, leader, url.PathEscape(name)+"/fence", nil)
}

// callLeader makes a signed call to a path under /connectors/.
func (h *Herder) callLeader(ctx context.Context, method, leader, path string, body []byte) error {
	key := h.opts.Configs.Snapshot().SessionKey
	if key.Secret == nil {
		return errNoSessionKey
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method,
		strings.TrimSuffix(leader, "/")+"/connectors/"+path+"?forward=false", bytes.NewReader(body))
	if err != nil {
		return err
	}
	algorithm := h.opts.Signing.algorithm
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Connect-Authorization", base64.StdEncoding.EncodeToString(sign(key, algorithm, body)))
	request.Header.Set("X-Connect-Request-Signature-Algorithm", algorithm)
	response, err := h.opts.Peers.Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach the leader at its advertised address %s (check its rest.advertised.host.name and .port): %w", leader, err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	var refusal struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, longestReply)).Decode(&refusal) // the status says enough
	return fmt.Errorf("the leader at %s answered %s: %s", leader, response.Status, refusal.Message)
}
